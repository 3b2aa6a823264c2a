//! Turns a choice of device into the routes that a job may take, and registers their engines.

use std::sync::Arc;

use bytesize::ByteSize;

use super::{Model, Pool, PoolError, discovery::Accelerators, driver::Registration};
use crate::{
    device::{self, Choice, Compute, Mode, Pair, Place, Unmet},
    metrics::EngineMetrics,
    platform,
    protocol::{Class, EngineSpec, Lane, Module, Runtime},
    scheduler::{EngineId, Route},
    store::{Calibration, LocalModel},
};

const NPU: Mode = Mode::On(Place::Class(Class::Npu));

/// A model, and the ways in which a request may run on it.
#[derive(Clone)]
pub(crate) struct Plan {
    pub model: Arc<Model>,
    /// Never empty.
    pub(super) routes: Vec<Route>,
    /// What is done otherwise than was asked.
    pub(super) warnings: Vec<String>,
    /// The first engine's, which count what is refused before it has a route.
    pub(super) metrics: Arc<EngineMetrics>,
}

impl Plan {
    /// The same, with no choice left.
    pub(crate) fn pinned(&self, route: Route) -> Self {
        Self { routes: vec![route], ..self.clone() }
    }
}

/// Refuses what the model's runtime cannot do, before anything is opened. Gives the warnings.
pub(super) fn check(file: &LocalModel, choice: &Choice) -> Result<Vec<String>, PoolError> {
    let Compute { runtime, mode } = choice.compute.clone().unwrap_or_default();
    let unsupported = |param, cause: &str| Err(PoolError::Unsupported { param, cause: cause.into() });
    if file.runtime() == Runtime::LlamaCpp {
        return match choice.speculation {
            _ if runtime == Some(Runtime::Qairt) => Err(PoolError::Compute(format!(
                "names `qairt`, which runs bundles, but `{}` is a GGUF model; use `npu`",
                file.id
            ))),
            Some(param) => unsupported(param, "there is no speculative decoding"),
            None => Ok(Vec::new()),
        };
    }
    for (param, is_set) in [("nctx", choice.nctx.is_some()), ("ngl", choice.ngl.is_some())] {
        if is_set {
            let cause = format!("`{}` is a QAIRT bundle, whose context and layers are compiled in", file.id);
            return unsupported(param, &cause);
        }
    }
    let is_coerced = runtime == Some(Runtime::LlamaCpp) || ![Mode::Auto, NPU].contains(&mode);
    let coerced = is_coerced.then(|| "a QAIRT bundle runs only on the NPU, so the device is `npu`".into());
    let dropped =
        choice.speculation.map(|param| format!("a QAIRT bundle cannot speculate, so `{param}` is dropped"));
    Ok(coerced.into_iter().chain(dropped).collect())
}

impl Pool {
    pub(super) async fn routes(
        &self,
        model: Arc<Model>,
        choice: &Choice,
        mut warnings: Vec<String>,
    ) -> Result<Plan, PoolError> {
        let mut pairs = vec![Pair::default()];
        if model.file.runtime() == Runtime::LlamaCpp {
            let layers =
                choice.ngl.and_then(|ngl| u32::try_from(ngl).ok()).filter(|&ngl| ngl < model.info.layers);
            pairs = self.pairs(&choice.compute.clone().unwrap_or_default(), layers).await?;
        }
        let (mut routes, mut too_large) = (Vec::new(), None);
        for pair in &pairs {
            match pair.iter().find(|lane| model.info.memory_on(lane) > self.sizing.memory_budget) {
                Some(lane) => too_large = Some(lane),
                None => routes.push(Route {
                    prefill: self.engine(&model, &pair[0]).await,
                    decode: self.engine(&model, &pair[1]).await,
                }),
            }
        }
        if let Some(lane) = too_large {
            let (device, needed) = (self.label(&model, lane).await, ByteSize(model.info.memory_on(lane)));
            let cause =
                format!("on `{device}` it needs {needed}, which is over the memory budget; lower --nctx");
            if routes.is_empty() {
                return Err(PoolError::Load { model: model.file.id.clone(), cause });
            }
            warnings.push(format!("a device was passed over: {cause}"));
        }
        warnings.iter().for_each(|warning| self.warn_once(format!("{}: {warning}", model.file.id)));
        let metrics = self.metrics.engine(&model.file.id, &self.label(&model, &pairs[0][0]).await);
        Ok(Plan { model, routes, warnings, metrics })
    }

    /// For a GGUF model.
    pub(super) async fn pairs(&self, compute: &Compute, layers: Option<u32>) -> Result<Vec<Pair>, PoolError> {
        let none = Accelerators::default();
        let keeps_to_cpu = layers == Some(0) || compute.modules().is_empty();
        let accelerators = if keeps_to_cpu { &none } else { self.discovery.accelerators().await };
        if compute.mode == Mode::Auto {
            // A server is listed only if the user named it.
            let installed = accelerators
                .listed
                .iter()
                .filter(|(module, _)| module.is_installed() || *module == Module::Rpc);
            for (id, complaint) in installed.filter_map(|(_, device)| Some((&device.id, device.complaint()?)))
            {
                self.warn_once(format!("`auto` passes over {id}: {complaint}"));
            }
        }
        compute.pairs(&accelerators.available, layers).map_err(|unmet| match unmet {
            Unmet::Absent(place) => PoolError::Absent(absence(&place, accelerators)),
            Unmet::Overlap(unit) => {
                PoolError::Compute(format!("would prefill and decode on `{unit}`, which is no split"))
            }
        })
    }

    async fn label(&self, model: &Model, lane: &Lane) -> String {
        match model.file.runtime() {
            Runtime::Qairt => Class::Npu.name().into(),
            Runtime::LlamaCpp if lane.is_cpu() => Class::Cpu.name().into(),
            Runtime::LlamaCpp => device::label(lane, &self.discovery.accelerators().await.available),
        }
    }

    /// Registers it the first time. That loads nothing.
    async fn engine(&self, model: &Model, lane: &Lane) -> EngineId {
        let mut engines = model.engines.lock().await;
        if let Some(&engine) = engines.get(lane) {
            return engine;
        }
        let (Model { file, info, .. }, device) = (model, self.label(model, lane).await);
        let spec = EngineSpec {
            runtime: file.runtime(),
            lane: lane.clone(),
            path: file.path.clone(),
            context: info.context,
            slots: info.slots,
            threads: self.cpu.threads,
            cpus: self.cpu.cpus.clone(),
            turn_dir: self.work_dir.path().into(),
            calibrate: false,
        };
        // Where there can be no choice, nothing is measured.
        let calibration = (spec.runtime == Runtime::LlamaCpp && self.discovery.has_modules()).then(|| {
            Calibration::new(
                &self.config.data_dir,
                file,
                &spec,
                &platform::cpu_name(),
                &info.llama_cpp_version,
            )
        });
        let registration = Registration {
            model: file.id.clone(),
            device,
            spec,
            memory: info.memory_on(lane),
            size: file.size,
            calibration,
        };
        let engine = self.driver.register(registration).await;
        engines.insert(lane.clone(), engine);
        engine
    }
}

/// Says what is absent and why, and what there is.
fn absence(place: &Place, accelerators: &Accelerators) -> String {
    let wanted = match place {
        Place::Class(class) => format!("names `{}`, which is not available", class.name()),
        Place::Devices(names) => format!("names `{}`, which is not available", names.join(",")),
        Place::Hybrid => "needs an accelerator, and none is available".into(),
    };
    let mut lacking: Vec<_> = accelerators
        .listed
        .iter()
        .filter(|(module, device)| place.may_use(*module) && !device.available)
        .collect();
    // A module that is installed is the one that the user has in mind.
    lacking.sort_by_key(|(module, _)| !module.is_installed());
    let why = match lacking.first() {
        Some((_, device)) => format!(". {}: {}", device.id, device.complaint().unwrap_or_default()),
        None if place.may_use(Module::Hexagon) => {
            ". GGML_HEXAGON_DEVICES sets the number of NPU sessions".into()
        }
        None if place.may_use(Module::Rpc) => ". --rpc adds a server".into(),
        None => String::new(),
    };
    let names = accelerators.available.iter().map(|accelerator| format!(", {}", accelerator.name));
    format!("{wanted}{why}. For GGUF models there is cpu{}", names.collect::<String>())
}
