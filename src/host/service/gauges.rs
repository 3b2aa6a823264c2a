//! The metrics that are read when they are asked for: the engines' state, and the machine's.

use super::core::Service;
use crate::{
    host::{scheduler::State, supervisor::EngineStatus, telemetry::Gauges},
    shared::{device::Heat, os},
};

const OF_AN_ENGINE: &[&str] = &["model_name", "device"];

impl Service {
    /// Every metric, in Prometheus's text format.
    pub(crate) async fn scrape(&self) -> String {
        let engines = self.supervisor.engines().await;
        let heat = self.sensors.heat().await;
        self.metrics.render(|gauges| {
            read_engines(gauges, &engines);
            read_machine(gauges, self.config.memory_budget(), &heat);
        })
    }
}

/// A model may have several engines on one device, and they count together.
fn read_engines(gauges: &Gauges, engines: &[EngineStatus]) {
    let sum = |name, help, figure: &dyn Fn(&EngineStatus) -> f64| {
        let gauge = gauges.add(name, help, OF_AN_ENGINE);
        for engine in engines {
            gauge.with_label_values(&[&engine.model, &engine.device]).add(figure(engine));
        }
    };
    let is_loaded = |engine: &EngineStatus| engine.status.state != State::Unloaded;
    let loaded = |engine: &EngineStatus| f64::from(u8::from(is_loaded(engine)));
    let cells = |engine: &EngineStatus| {
        let alike =
            engines.iter().filter(|other| (&other.model, &other.device) == (&engine.model, &engine.device));
        alike.filter(|other| is_loaded(other)).map(|other| other.spec.context).sum::<usize>().max(1) as f64
    };
    sum("num_requests_running", "Requests that an engine has started.", &|engine| {
        engine.status.running as f64
    });
    sum("num_requests_waiting", "Requests that wait to start.", &|engine| engine.status.waiting as f64);
    sum("kv_cache_usage_perc", "The share of cells that running requests hold, from 0 to 1.", &|engine| {
        engine.occupancy.cells as f64 / cells(engine)
    });
    sum("prefix_cache_memory_bytes", "Saved sequences in host memory.", &|engine| {
        engine.occupancy.bytes as f64
    });
    sum("engines_loaded", "Engines that have a process.", &loaded);
    sum("engine_memory_bytes", "What they count for in the budget.", &|engine| {
        loaded(engine) * engine.memory as f64
    });
    sum("engine_resident_memory_bytes", "What their processes have in memory.", &|engine| {
        engine.pid.and_then(os::resident_bytes).unwrap_or(0) as f64
    });
}

fn read_machine(gauges: &Gauges, budget: u64, heat: &Heat) {
    let single = |name, help, value| gauges.add(name, help, &[]).with_label_values::<&str>(&[]).set(value);
    single("memory_budget_bytes", "The memory that all engines may use.", budget as f64);
    let own = os::resident_bytes(std::process::id()).unwrap_or(0);
    single("server_resident_memory_bytes", "What the server's own process has in memory.", own as f64);
    let temperatures = gauges.add("temperature_celsius", "Each thermal zone's temperature.", &["zone"]);
    for zone in &heat.zones {
        temperatures.with_label_values(&[&zone.name]).set(zone.celsius);
    }
    if !heat.zones.is_empty() {
        single("throttled", "1 while heat slows a processor.", u8::from(heat.is_throttling()).into());
    }
}
