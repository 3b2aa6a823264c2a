//! Prometheus series. Where vLLM has the same measure, the suffix and the meaning are vLLM's.

mod engine;
mod recent;
mod series;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use prometheus::{GaugeVec, IntCounterVec, TextEncoder};

use self::series::Series;
pub(crate) use self::{engine::EngineMetrics, recent::Traffic};

/// The usual ones start at 0, so that a rate sees the first of each.
const REFUSALS: [&str; 4] = ["queue_full", "context_length_exceeded", "model_not_found", "invalid_request"];

pub(crate) struct Metrics {
    prefix: String,
    series: Series,
    /// By route and status.
    pub responses: IntCounterVec,
    /// By reason.
    pub refusals: IntCounterVec,
    engines: Mutex<BTreeMap<(String, String), Arc<EngineMetrics>>>,
}

/// Series that are read afresh for one scrape.
pub(crate) struct Gauges(Series);

impl Gauges {
    pub(crate) fn add(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.0.gauges(name, help, labels)
    }
}

impl Metrics {
    pub(crate) fn new(prefix: &str) -> Self {
        let series = Series::new(prefix);
        let responses =
            series.counters("http_requests_total", "HTTP requests answered.", &["route", "status"]);
        let refusals = series.counters("request_refusals_total", "Requests refused with a 4xx.", &["reason"]);
        for reason in REFUSALS {
            refusals.with_label_values(&[reason]).inc_by(0);
        }
        Self { prefix: prefix.into(), series, responses, refusals, engines: Mutex::default() }
    }

    pub(crate) fn engine(&self, model: &str, device: &str) -> Arc<EngineMetrics> {
        let mut engines = self.engines.lock().expect("no panic under this lock");
        let new = || EngineMetrics::new(&self.series.with("model_name", model).with("device", device)).into();
        engines.entry((model.into(), device.into())).or_insert_with(new).clone()
    }

    /// Of each model and device that has answered a request.
    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        let engines = self.engines.lock().expect("no panic under this lock");
        engines.iter().filter_map(|((model, device), engine)| engine.recent.traffic(model, device)).collect()
    }

    /// Prometheus's text format, with the gauges that `read` adds.
    pub(crate) fn render(&self, read: impl FnOnce(&Gauges)) -> String {
        let gauges = Gauges(Series::new(&self.prefix));
        read(&gauges);
        let families = [gauges.0.registry.gather(), self.series.registry.gather()].concat();
        TextEncoder::new().encode_to_string(&families).expect("the series are well formed")
    }
}
