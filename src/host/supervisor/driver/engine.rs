//! The driver's record of one engine: a model on a lane, loaded or not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    host::{
        scheduler::{EngineId, Status},
        supervisor::{
            engine_process::{EngineProcess, News},
            launcher::Launcher,
        },
        telemetry::{EngineMetrics, Metrics},
    },
    shared::{
        device::{Costs, Lane, Setup},
        ipc::{Check, Command, EngineSpec},
        job::Occupancy,
        store::Calibration,
    },
};

/// A load may hang, and engines load one at a time. It gets this long, which must cover compiling an
/// accelerator's kernels, and a second more for so many bytes of the model.
const LOAD_LIMIT: Duration = Duration::from_secs(180);
const SLOWEST_READ: u64 = 10 << 20;
/// The least time between two writes of a calibration that traffic is changing.
const STORE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Registration {
    pub model: String,
    /// As replies, reports and metrics name it.
    pub device: String,
    pub spec: EngineSpec,
    pub memory: u64,
    /// Of the model's files.
    pub size: u64,
    /// Where its costs are kept, if it is to be measured.
    pub calibration: Option<Calibration>,
}

#[derive(Debug)]
pub(crate) struct EngineStatus {
    pub id: EngineId,
    pub model: String,
    pub device: String,
    pub pid: Option<u32>,
    pub spec: EngineSpec,
    pub memory: u64,
    pub status: Status,
    pub costs: Option<Costs>,
    pub check: Option<Check>,
    pub setup: Setup,
    pub occupancy: Occupancy,
}

impl EngineStatus {
    /// The threads of a step that has one token.
    pub(crate) fn decode_threads(&self) -> usize {
        self.setup.tuning.map_or(self.spec.threads, |tuning| tuning.decode_threads)
    }
}

pub(super) struct Engine {
    pub registration: Registration,
    pub metrics: Arc<EngineMetrics>,
    pub process: Option<EngineProcess>,
    pub pid: Option<u32>,
    pub check: Option<Check>,
    pub setup: Setup,
    /// Why it last failed.
    pub failure: String,
    /// Whether its last process did.
    pub has_failed: bool,
    pub occupancy: Occupancy,
    stored: Option<Instant>,
}

impl Engine {
    pub(super) fn new(registration: Registration, metrics: &Metrics) -> Self {
        Self {
            metrics: metrics.engine(&registration.model, &registration.device),
            registration,
            process: None,
            pid: None,
            check: None,
            setup: Setup::default(),
            failure: String::new(),
            has_failed: false,
            occupancy: Occupancy::default(),
            stored: None,
        }
    }

    /// For the log.
    pub(super) fn name(&self) -> String {
        format!("{} on {}", self.registration.model, self.registration.device)
    }

    pub(super) fn spawn(
        &mut self,
        launcher: Launcher,
        is_measured: bool,
        step_timeout: Option<Duration>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) {
        let Registration { spec, size, calibration, .. } = &self.registration;
        // The CPU also times some steps as it loads, however slow they are.
        let steps =
            if spec.lanes().into_iter().all(Lane::is_cpu) { step_timeout } else { Some(Duration::ZERO) };
        let limit =
            steps.map(|steps| steps.saturating_add(LOAD_LIMIT + Duration::from_secs(size / SLOWEST_READ)));
        let spec = EngineSpec { calibrate: calibration.is_some() && !is_measured, ..spec.clone() };
        self.metrics.restarts.inc_by(std::mem::take(&mut self.has_failed).into());
        self.process = Some(EngineProcess::spawn(launcher, spec, limit, tell));
    }

    pub(super) fn command(&self, command: Command) {
        if let Some(process) = &self.process {
            process.send(command);
        }
    }

    /// Writes its costs, unless it has just done so and this can wait.
    pub(super) fn store(&mut self, costs: Option<Costs>, can_wait: bool) {
        if let Some((calibration, costs)) = self.registration.calibration.as_ref().zip(costs)
            && !(can_wait && self.stored.is_some_and(|stored| stored.elapsed() < STORE_INTERVAL))
        {
            self.stored = can_wait.then(Instant::now);
            _ = calibration
                .write(costs)
                .inspect_err(|error| tracing::warn!("cannot store a calibration: {error}"));
        }
    }

    pub(super) fn status(&self, id: EngineId, status: Status, costs: Option<Costs>) -> EngineStatus {
        let Registration { model, device, spec, memory, .. } = &self.registration;
        let (model, device, spec) = (model.clone(), device.clone(), spec.clone());
        EngineStatus {
            id,
            model,
            device,
            pid: self.pid,
            spec,
            memory: *memory,
            status,
            costs,
            check: self.check.clone(),
            setup: self.setup.clone(),
            occupancy: self.occupancy,
        }
    }
}
