//! All that an engine does before it serves: it loads, is checked against the CPU, and is measured.

use std::time::Instant;

use anyhow::Result;

use super::{
    calibration, canary::Canary, device_lock::DeviceLock, loaded_engine::LoadedEngine, model::LoadedModel,
    tuning,
};
use crate::{
    shared::{
        device::{Lane, Runtime, Setup},
        ipc::{Check, EngineSpec, Loaded},
    },
    worker::{channel::Reporter, llama},
};

pub(crate) struct Startup {
    /// It is leaked, because the engine and its grammars borrow it until the process ends.
    pub model: &'static LoadedModel,
    pub engine: LoadedEngine<'static>,
    /// What the server is told.
    pub loaded: Loaded,
}

/// Loads the engine. One on an accelerator must agree with the CPU.
pub(crate) fn load(spec: &EngineSpec, reporter: &Reporter) -> Result<Startup> {
    let began = Instant::now();
    let reference = if spec.lane.is_cpu() { None } else { Some(reference(spec)?) };
    let kernels = match spec.runtime {
        Runtime::LlamaCpp => llama::choose_kernels(&spec.settings.kernels)?,
        Runtime::Qairt => Vec::new(),
    };
    let model = &*Box::leak(Box::new(LoadedModel::for_engine(spec)?));
    let mut engine = model.engine(spec)?;
    if let (LoadedEngine::LlamaCpp(decoder), Some(projection)) = (&mut engine, &spec.projection) {
        decoder.load_projector(model.gguf(), projection, spec, reporter)?;
    }
    let mut check = None;
    if let Some(reference) = reference {
        // Of layers that were left to the CPU on purpose, a device may say that it cannot reach them.
        let fallbacks = if spec.lane.layers.is_none() { engine.fallbacks()? } else { Vec::new() };
        let deviation = Canary::run(engine.trial(&model.sample_text()))?.compare(&reference)?;
        check = Some(Check { deviation, fallbacks });
    }
    let loaded = Loaded { time: began.elapsed(), costs: None, check, setup: Setup { kernels, tuning: None } };
    Ok(Startup { model, engine, loaded })
}

/// Runs the canary on the CPU. The model is closed again, so that it is never resident twice.
fn reference(spec: &EngineSpec) -> Result<Canary> {
    let lock = DeviceLock::open(&spec.lock_dir, &Lane::default().units())?;
    let _guard = lock.acquire(&|| {})?;
    let model = LoadedModel::for_reference(&spec.path)?;
    let small = EngineSpec {
        lane: Lane::default(),
        context: 1,
        slots: 1,
        draft_model: None,
        adapters: Vec::new(),
        ..spec.clone()
    };
    let mut engine = model.engine(&small)?;
    Ok(Canary::run(engine.trial(&model.sample_text()))?)
}

impl Startup {
    /// Tunes and calibrates the engine where the spec asks for that. It holds the lock meanwhile, so
    /// that no other engine's work counts in the times.
    pub(crate) fn measure(&mut self, spec: &EngineSpec, lock: &DeviceLock) -> Result<()> {
        if let (Some(file), LoadedEngine::LlamaCpp(decoder)) = (&spec.tuning_file, &mut self.engine) {
            let _guard = lock.acquire(&|| {})?;
            self.loaded.setup.tuning = Some(tuning::tune(decoder, spec, file, &self.model.sample_text())?);
        }
        if spec.calibrate {
            let _guard = lock.acquire(&|| {})?;
            self.loaded.costs = Some(calibration::measure(self.engine.trial(&self.model.sample_text()))?);
        }
        Ok(())
    }
}
