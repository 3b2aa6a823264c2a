//! The driver's record of one engine: its process if it has one, its metrics and its log lines.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    engine_process::{self, EngineProcess, ProcessEvent},
    launcher::Launcher,
};
use crate::{
    host::{
        scheduler::{EngineDescription, EngineId, ExitKind, Scheduler, Status},
        telemetry::{EngineMetrics, Metrics},
    },
    shared::{
        device::{Class, Costs, Lane, Setup},
        ipc::{Check, Command, EngineSpec, Loaded},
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

/// All that is needed to start an engine: a model on a lane.
pub(crate) struct Registration {
    pub model: String,
    /// The device's name in replies, reports and metrics.
    pub device: String,
    pub spec: EngineSpec,
    /// The bytes that it counts for in the budget.
    pub memory: u64,
    /// The bytes of the model's files.
    pub size: u64,
    /// Where its costs are kept, if it is to be measured.
    pub calibration: Option<Calibration>,
}

impl Registration {
    pub(super) fn description(&self) -> EngineDescription {
        let mut accelerators = [self.spec.units(), self.spec.encoder.units()].concat();
        accelerators.retain(|unit| unit != Class::Cpu.name());
        EngineDescription {
            model: self.model.clone(),
            device: self.device.clone(),
            memory: self.memory,
            slots: self.spec.slots,
            units: self.spec.units(),
            accelerators,
            exclusive: self.spec.lanes().map(Lane::servers).concat(),
        }
    }
}

/// An engine at one moment, for `/v1/engines`, the metrics and benchmarks.
#[derive(Debug)]
pub(crate) struct EngineStatus {
    pub id: EngineId,
    pub model: String,
    pub device: String,
    pub pid: Option<u32>,
    pub spec: EngineSpec,
    pub memory: u64,
    pub status: Status,
    pub is_pinned: bool,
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

pub(super) struct EngineRecord {
    pub registration: Registration,
    pub metrics: Arc<EngineMetrics>,
    pub pid: Option<u32>,
    pub occupancy: Occupancy,
    process: Option<EngineProcess>,
    check: Option<Check>,
    setup: Setup,
    /// When a finished job last had its costs written.
    stored: Option<Instant>,
    is_hot: bool,
}

impl EngineRecord {
    pub(super) fn new(registration: Registration, metrics: &Metrics) -> Self {
        Self {
            metrics: metrics.engine(&registration.model, &registration.device),
            registration,
            process: None,
            pid: None,
            check: None,
            setup: Setup::default(),
            occupancy: Occupancy::default(),
            stored: None,
            is_hot: false,
        }
    }

    /// Logs a change, since it explains why requests move to another device.
    pub(super) fn handle_heat(&mut self, is_hot: bool) {
        if is_hot != self.is_hot {
            tracing::info!(
                "{}: its device {}",
                self.name(),
                if is_hot { "is hot" } else { "is no longer hot" }
            );
        }
        self.is_hot = is_hot;
    }

    /// Its name in the log.
    pub(super) fn name(&self) -> String {
        format!("{} on {}", self.registration.model, self.registration.device)
    }

    pub(super) fn spawn(
        &mut self,
        launcher: Launcher,
        is_measured: bool,
        step_timeout: Option<Duration>,
        tell: impl Fn(ProcessEvent) + Send + Sync + 'static,
    ) {
        let Registration { spec, size, calibration, .. } = &self.registration;
        // The CPU also times some steps as it loads, however slow they are.
        let steps =
            if spec.lanes().into_iter().all(Lane::is_cpu) { step_timeout } else { Some(Duration::ZERO) };
        let limit =
            steps.map(|steps| steps.saturating_add(LOAD_LIMIT + Duration::from_secs(size / SLOWEST_READ)));
        let spec = EngineSpec { calibrate: calibration.is_some() && !is_measured, ..spec.clone() };
        self.process = Some(EngineProcess::spawn(launcher, spec, limit, calibration.clone(), tell));
    }

    /// A process that is being ended gets nothing. The scheduler hears of its exit, and takes its jobs back.
    pub(super) fn send(&self, command: Command) {
        if let Some(process) = &self.process {
            process.send(command);
        }
    }

    pub(super) fn flush(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.process.as_ref().map(EngineProcess::flush)
    }

    pub(super) fn unload(&mut self) {
        if let Some(process) = self.process.take() {
            process.unload();
        }
    }

    pub(super) fn kill(&mut self, cause: String) {
        if let Some(process) = self.process.take() {
            process.kill(cause);
        }
    }

    pub(super) fn handle_loaded(&mut self, Loaded { time, costs, check, setup }: Loaded) {
        let name = self.name();
        let canary =
            check.as_ref().map(|check| format!(", and within {:.1}% of the CPU", check.deviation * 100.0));
        tracing::info!("{name}: loaded{}", canary.unwrap_or_default());
        if let Some(check) = check.as_ref().filter(|check| !check.fallbacks.is_empty()) {
            let fallbacks = check.fallbacks.join(", ");
            tracing::warn!(
                "{name}: these fall back to the CPU: {fallbacks}. Q4_0 and Q8_0 suit every device"
            );
        }
        if let Some(costs) = costs {
            tracing::info!(
                "{name}: prefills {:.0} and decodes {:.1} tokens a second",
                costs.token.recip(),
                costs.step.recip()
            );
        }
        self.check = check;
        self.setup = setup;
        self.metrics.load_time.observe(time.as_secs_f64());
    }

    pub(super) fn handle_exit(&mut self, kind: ExitKind, cause: &str) {
        self.process = None;
        self.pid = None;
        self.occupancy = Occupancy::default();
        let name = self.name();
        match kind {
            ExitKind::Unloaded => tracing::info!("{name}: unloaded"),
            ExitKind::CrowdedOut => {
                tracing::warn!("{name}: the device is full, so its idle engines are unloaded first: {cause}");
            }
            ExitKind::Failed => {
                tracing::error!("{name}: the engine ended: {cause}");
                self.metrics.engine_failures.inc();
            }
        }
    }

    /// Has its costs written on another thread, if it keeps any.
    pub(super) fn store(&mut self, costs: Option<Costs>) {
        self.stored = None;
        if let Some((calibration, costs)) = self.registration.calibration.clone().zip(costs) {
            tokio::task::spawn_blocking(move || engine_process::store(&calibration, costs));
        }
    }

    /// Writes its costs after a job, unless it has lately done so.
    pub(super) fn store_now_and_then(&mut self, costs: Option<Costs>) {
        if self.stored.is_none_or(|stored| stored.elapsed() >= STORE_INTERVAL) {
            self.store(costs);
            self.stored = Some(Instant::now());
        }
    }

    pub(super) fn status(&self, id: EngineId, scheduler: &Scheduler) -> EngineStatus {
        let Registration { model, device, spec, memory, .. } = &self.registration;
        EngineStatus {
            id,
            model: model.clone(),
            device: device.clone(),
            pid: self.pid,
            spec: spec.clone(),
            memory: *memory,
            status: scheduler.status(id),
            is_pinned: scheduler.is_pinned(id),
            costs: scheduler.costs(id),
            check: self.check.clone(),
            setup: self.setup.clone(),
            occupancy: self.occupancy,
        }
    }
}
