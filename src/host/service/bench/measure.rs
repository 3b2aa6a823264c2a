//! Runs a cell as often as it asks, and stores its report.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{cell::Cell, report::BenchReport, run::BenchRun};
use crate::{
    host::{
        error::Error,
        registry::Plan,
        scheduler::EngineId,
        service::core::Service,
        supervisor::{EngineStatus, Placement},
    },
    shared::{ipc::Assignment, store::Reports},
};

const HEAT_INTERVAL: Duration = Duration::from_millis(500);

/// What a benchmark is doing.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BenchActivity {
    /// It waits for the machine to cool.
    Cooling {
        /// The temperature of the hottest zone.
        temperature_c: Option<f64>,
    },
    /// It begins a run.
    Run {
        /// Counted from 1, warm-ups included.
        run: usize,
        /// All the runs of the cell.
        runs: usize,
    },
}

impl Service {
    /// Measures a cell, and stores its report. Each run has the machine to itself, and other requests are
    /// served between two runs.
    ///
    /// # Errors
    ///
    /// If the cell does not suit its model, or the model cannot be run.
    pub async fn bench(
        &self,
        cell: &Cell,
        on_activity: impl FnMut(BenchActivity),
    ) -> Result<BenchReport, Error> {
        let plan = self.plan_cell(cell).await?;
        let (placement, runs) = self.measure(&plan, cell, on_activity).await?;
        let engine = self.engine(placement.route.decode).await;
        let bandwidth = if engine.spec.reads_host_memory() { self.bandwidth().await? } else { None };
        let mut report = BenchReport::new(self, &plan, cell, (placement, &engine), bandwidth, runs).await;
        if let Err(error) = Reports::new(&self.config.data_dir).add(&report) {
            report.warnings.push(format!("the report could not be stored: {error}"));
        }
        Ok(report)
    }

    /// Every run computes the whole of the same jobs, and goes where the first did.
    pub(super) async fn measure(
        &self,
        plan: &Plan,
        cell: &Cell,
        mut on_activity: impl FnMut(BenchActivity),
    ) -> Result<(Placement, Vec<BenchRun>), Error> {
        let jobs = self.cell_jobs(cell, plan).await?;
        // Under a lease, no engine can be calibrated.
        self.warm_up(plan).await?;
        let count = cell.warmup + cell.repetitions;
        let mut plan = plan.clone();
        let mut first = None;
        let mut runs = Vec::new();
        for index in 0..count {
            let cool_down_ms = self.cool_down(cell.cool_down, &mut on_activity).await.as_millis() as u64;
            on_activity(BenchActivity::Run { run: index + 1, runs: count });
            let (placement, run) = BenchRun::measure(self, &plan, &jobs).await?;
            plan = plan.pinned(first.get_or_insert(placement).route);
            if let Some(run_idx) = index.checked_sub(cell.warmup) {
                runs.push(BenchRun { run_idx, cool_down_ms, ..run });
            }
        }
        Ok((first.expect("a cell has a run"), runs))
    }

    /// The engine must be one of a plan that the caller holds.
    pub(super) async fn engine(&self, id: EngineId) -> EngineStatus {
        let engines = self.supervisor.engines().await;
        engines.into_iter().find(|engine| engine.id == id).expect("a plan keeps its engines registered")
    }

    /// The bytes a second at which the CPU reads memory. A child measures it, the first time.
    async fn bandwidth(&self) -> Result<Option<f64>, Error> {
        let _lease = self.supervisor.lease().await?;
        let measure = async || {
            let measured = self.launcher.run(&Assignment::ProbeMemory).await;
            measured.inspect_err(|cause| tracing::warn!("cannot measure the memory's speed: {cause}")).ok()
        };
        Ok(*self.bandwidth.get_or_init(measure).await)
    }

    /// Waits while the machine is hot, up to the limit. Gives the time that it waited.
    async fn cool_down(&self, limit: Duration, mut on_activity: impl FnMut(BenchActivity)) -> Duration {
        let began = Instant::now();
        let mut waited = Duration::ZERO;
        while waited < limit {
            let heat = self.sensors.heat().await;
            if !heat.is_hot() {
                break;
            }
            if waited.is_zero() {
                on_activity(BenchActivity::Cooling { temperature_c: heat.hottest() });
            }
            tokio::time::sleep(HEAT_INTERVAL).await;
            waited = began.elapsed();
        }
        waited
    }
}
