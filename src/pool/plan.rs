//! Turns a choice of device into the routes that a job may take, and registers their engines.

use std::sync::Arc;

use bytesize::ByteSize;

use super::{EngineKey, Model, Pool, PoolError, discovery::Accelerators, driver::Registration};
use crate::{
    config::Config,
    device::{self, Choice, Compute, Cpu, Mode, Pair, Place, Unmet},
    metrics::EngineMetrics,
    platform,
    protocol::{
        Class, Draft, DraftModel, EngineSpec, Lane, Module, PrefixFolder, Runtime, SpecType, Speculation,
    },
    scheduler::{EngineId, Route},
    store::{self, Calibration, LocalModel},
};

const NPU: Mode = Mode::On(Place::Class(Class::Npu));

/// A model, and the ways in which a request may run on it.
#[derive(Clone)]
pub(crate) struct Plan {
    pub model: Arc<Model>,
    /// The tokens that the request may use.
    pub context: usize,
    /// For a reply that may be drafted.
    pub speculation: Option<Speculation>,
    /// Whether its client sees nothing before the end. Such a job can be run again at any point.
    pub is_held_back: bool,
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

    /// Gives the request the context that it asks for, or with a warning as much as the model has.
    pub(crate) fn set_context(&mut self, nctx: usize) -> Result<(), PoolError> {
        if self.model.file.runtime() == Runtime::Qairt {
            return Err(compiled_in(&self.model.file, "nctx"));
        }
        if nctx > self.context {
            self.warnings
                .push(format!("`nctx` is cut to the {} tokens that the model is served with", self.context));
        }
        self.context = self.context.min(nctx);
        Ok(())
    }

    /// Spares the tokenising of a text that is far beyond the context. Real text has some 4 bytes a token.
    pub(crate) fn check_size(&self, draft: &Draft) -> Result<(), PoolError> {
        let (bytes, limit) = (draft.text().1, (64 * self.context).max(1 << 20));
        if bytes > limit {
            Err(PoolError::FarTooLong { bytes, limit, context: self.context })
        } else {
            Ok(())
        }
    }

    /// Cuts a token limit to the room that the prompt leaves in the context.
    pub(crate) fn token_limit(&self, prompt_tokens: usize, limit: Option<usize>) -> Result<usize, PoolError> {
        match self.context.saturating_sub(prompt_tokens) {
            0 => Err(PoolError::PromptTooLong { prompt_tokens, context: self.context }),
            room => Ok(limit.map_or(room, |limit| limit.min(room))),
        }
    }
}

/// Refuses what the model's runtime cannot do, before anything is opened. Gives the warnings.
pub(super) fn check(file: &LocalModel, choice: &Choice) -> Result<Vec<String>, PoolError> {
    let Compute { runtime, mode } = choice.compute.clone().unwrap_or_default();

    if file.runtime() == Runtime::LlamaCpp {
        return match runtime {
            Some(Runtime::Qairt) => Err(PoolError::Compute(format!(
                "names `qairt`, which runs bundles, but `{}` is a GGUF model; use `npu`",
                file.id
            ))),
            _ => Ok(Vec::new()),
        };
    }
    for (param, is_set) in [("nctx", choice.nctx.is_some()), ("ngl", choice.ngl.is_some())] {
        if is_set {
            return Err(compiled_in(file, param));
        }
    }
    let is_coerced = runtime == Some(Runtime::LlamaCpp) || ![Mode::Auto, NPU].contains(&mode);
    let coerced = is_coerced.then(|| "a QAIRT bundle runs only on the NPU, so the device is `npu`".into());
    let speculates = choice.drafting.spec_type.as_ref().is_some_and(SpecType::names_a_drafter);
    let dropped = speculates.then(|| "a QAIRT bundle cannot speculate, so `spec_type` is dropped".into());
    Ok(coerced.into_iter().chain(dropped).collect())
}

fn compiled_in(file: &LocalModel, param: &'static str) -> PoolError {
    let cause = format!("`{}` is a QAIRT bundle, whose context and layers are compiled in", file.id);
    PoolError::Unsupported { param, cause }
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
        let encoder =
            if let Some(Ok(_)) = model.info.projection { self.encoder().await? } else { Lane::default() };
        // It may hold a name that the request chose, so it is not for `warn_once`.
        let mut passed_over = Vec::new();
        let (speculation, draft) = self.drafting(&model, choice, &mut passed_over).await?;
        let memory = |lane| memory_of(&model, lane, draft.as_ref());
        let key = |lane: &Lane| (lane.clone(), draft.clone(), choice.threads);
        let (mut routes, mut too_large) = (Vec::new(), None);
        for pair in &pairs {
            match pair.iter().find(|&lane| memory(lane) > self.sizing.memory_budget) {
                Some(lane) => too_large = Some(lane),
                None => routes.push(Route {
                    prefill: self.engine(&model, key(&pair[0]), &encoder).await,
                    decode: self.engine(&model, key(&pair[1]), &encoder).await,
                }),
            }
        }
        if let Some(lane) = too_large {
            let (device, needed) = (self.label(&model, lane).await, ByteSize(memory(lane)));
            let cause =
                format!("on `{device}` it needs {needed}, which is over the memory budget; lower --nctx");
            if routes.is_empty() {
                return Err(PoolError::Load { model: model.file.id.clone(), cause });
            }
            warnings.push(format!("a device was passed over: {cause}"));
        }
        warnings.iter().for_each(|warning| self.warn_once(format!("{}: {warning}", model.file.id)));
        warnings.extend(passed_over);
        let metrics = self.metrics.engine(&model.file.id, &self.label(&model, &pairs[0][0]).await);
        Ok(Plan {
            context: model.info.context,
            speculation,
            is_held_back: false,
            model,
            routes,
            warnings,
            metrics,
        })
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

    /// Where projectors run.
    pub(super) async fn encoder(&self) -> Result<Lane, PoolError> {
        match self.pairs(&self.catalog.choices.encoder, None).await {
            Ok(pairs) => Ok(pairs[0][0].clone()),
            Err(PoolError::Absent(cause)) => Err(PoolError::NoEncoder(cause)),
            Err(error) => Err(error),
        }
    }

    async fn label(&self, model: &Model, lane: &Lane) -> String {
        match model.file.runtime() {
            Runtime::Qairt => Class::Npu.name().into(),
            Runtime::LlamaCpp if lane.is_cpu() => Class::Cpu.name().into(),
            Runtime::LlamaCpp => device::label(lane, &self.discovery.accelerators().await.available),
        }
    }

    /// Registers it the first time. That loads nothing.
    async fn engine(&self, model: &Model, key: EngineKey, encoder: &Lane) -> EngineId {
        let ((lane, draft, threads), mut engines) = (&key, model.engines.lock().await);
        if let Some(&engine) = engines.get(&key) {
            return engine;
        }
        let (Model { file, info, .. }, device) = (model, self.label(model, lane).await);
        let Cpu { threads: count, cpus } = self.cpu.clone().with_threads(*threads);
        let mut spec = EngineSpec {
            runtime: file.runtime(),
            lane: lane.clone(),
            path: file.path.clone(),
            context: info.context,
            slots: info.slots,
            cache_type: self.sizing.cache_type,
            cache_memory: info.cache_memory,
            prefix_folder: None,
            draft_model: draft.clone(),
            kernels: self.kernels.clone(),
            threads: count,
            has_fixed_threads: threads.or(self.config.threads).is_some(),
            tuning_file: None,
            cpus,
            turn_dir: self.work_dir.path().into(),
            calibrate: false,
            projection: info.projection.clone().and_then(Result::ok),
            encoder: encoder.clone(),
        };
        let cpu = platform::cpu_name();
        if spec.runtime == Runtime::LlamaCpp && lane.is_cpu() && info.dimensions.is_none() {
            spec.tuning_file = Some(store::tuning_file(&self.config.data_dir, file, &spec, &cpu));
        }
        if let Config { data_dir, cache_disk: budget @ 1.., .. } = &self.config
            && info.cache_memory > 0
        {
            spec.prefix_folder =
                Some(PrefixFolder::new(data_dir, *budget, file, &spec, &info.llama_cpp_version));
        }
        // Where there can be no choice, nothing is measured.
        let calibration = (spec.runtime == Runtime::LlamaCpp && self.discovery.has_modules())
            .then(|| Calibration::new(&self.config.data_dir, file, &spec, &cpu, &info.llama_cpp_version));
        let registration = Registration {
            model: file.id.clone(),
            device,
            spec,
            memory: memory_of(model, lane, draft.as_ref()),
            size: file.size,
            calibration,
        };
        let engine = self.driver.register(registration).await;
        engines.insert(key, engine);
        engine
    }
}

fn memory_of(model: &Model, lane: &Lane, draft: Option<&DraftModel>) -> u64 {
    model.info.memory_on(lane) + draft.map_or(0, |draft| draft.memory)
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
