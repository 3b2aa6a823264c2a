//! What a request says about which model answers, and how. It lies over the model's settings.

use crate::{
    host::error::{Error, RefusalKind, in_range},
    shared::{
        config::Config,
        device::{Compute, PowerMode},
        job::{Scope, SpecType},
    },
};

/// The model that is to answer a request, and how it is to run. What is `None` is as the [`Config`] says.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// The model's id. It may be left out if the service has a default model, or was started with one model.
    pub id: Option<String>,
    /// The device, as [`Config::compute`] takes it.
    pub compute: Option<String>,
    /// The layers that accelerators get, as [`Config::ngl`] takes them.
    pub ngl: Option<i32>,
    /// The tokens that this request may use, up to the model's context.
    pub nctx: Option<usize>,
    /// Where images and sounds are encoded, as [`Config::encoder_compute`] takes it.
    pub encoder_compute: Option<String>,
    /// The NPU's power mode, as [`Config::power_mode`] takes it.
    pub power_mode: Option<String>,
    /// Whether a model that can reason may do so, as [`Config::think`] takes it.
    pub think: Option<bool>,
    /// How the reply is drafted.
    pub speculation: SpeculationChoice,
    /// The model's LoRA adapters that are applied. By default none is, unless `id` is an adapter's name.
    pub adapters: Vec<AdapterChoice>,
    /// Requests share cached prompts only if they have the same salt and the same caller.
    pub cache_salt: String,
    /// Who is asking.
    pub caller: Caller,
    pub(crate) benchmark: Option<Benchmark>,
}

/// One of the adapters that [`Config::adapters`] gives a model, and how strongly it is applied.
#[derive(Debug, Clone)]
pub struct AdapterChoice {
    /// Its name, or its place among the model's adapters, from 0.
    pub adapter: String,
    /// 1 is as it was trained, and 0 leaves it out.
    pub scale: f32,
}

/// A request's own values of the settings of these names in [`Config`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SpeculationChoice {
    /// The drafters, or `auto` or `none`.
    pub spec_type: Option<String>,
    /// The id of the model that drafts.
    pub draft_model: Option<String>,
    /// The most tokens in a draft.
    pub draft_tokens: Option<usize>,
    /// A draft with fewer tokens is not made.
    pub draft_min: Option<usize>,
    /// A draft ends before a token that is less likely than this.
    pub draft_p_min: Option<f32>,
}

/// Unlike any other request, a benchmark may have an engine loaded with settings of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Benchmark {
    pub threads: Option<usize>,
}

/// Who makes a request. The default is an admin with no key.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    scope: Scope,
    pub(crate) is_admin: bool,
}

impl Caller {
    /// Callers with different keys share no cached prompts. Only an admin may have a model downloaded.
    pub fn new(key: &[u8], is_admin: bool) -> Self {
        Self { scope: Scope::default().within(key), is_admin }
    }

    /// It is the same for two callers only if they have the same key.
    pub(crate) fn scope(self) -> Scope {
        self.scope
    }
}

impl Default for Caller {
    fn default() -> Self {
        Self::new(b"", true)
    }
}

impl ModelChoice {
    pub(crate) fn scope(&self) -> Scope {
        self.caller.scope.within(self.cache_salt.as_bytes())
    }

    pub(super) fn encoder_compute(&self) -> Option<&str> {
        self.encoder_compute.as_deref().filter(|compute| !compute.is_empty())
    }

    /// The model's settings, with those that the request has of its own.
    pub(super) fn over(&self, settings: &Config) -> Result<Config, Error> {
        let mut config = settings.clone();
        if let Some(compute) = self.compute.as_ref().filter(|compute| !compute.is_empty()) {
            compute.parse::<Compute>().map_err(|cause| RefusalKind::Invalid.of("compute", cause))?;
            config.compute.clone_from(compute);
        }
        if let Some(compute) = self.encoder_compute() {
            Compute::for_encoder(compute).map_err(|cause| RefusalKind::Invalid.of("vit_compute", cause))?;
            config.encoder_compute = compute.into();
        }
        if let Some(mode) = self.power_mode.as_ref().filter(|mode| !mode.is_empty()) {
            mode.parse::<PowerMode>().map_err(|cause| RefusalKind::Invalid.of("power_mode", cause))?;
            config.power_mode = Some(mode.clone());
        }
        config.ngl = self.ngl.or(config.ngl);
        config.think = self.think.unwrap_or(config.think);

        let speculation = self.speculation.clone().checked()?;
        config.spec_type = speculation.spec_type.unwrap_or(config.spec_type);
        config.draft_model = speculation.draft_model.or(config.draft_model);
        config.draft_tokens = speculation.draft_tokens.unwrap_or(config.draft_tokens);
        config.draft_min = speculation.draft_min.unwrap_or(config.draft_min);
        config.draft_p_min = speculation.draft_p_min.unwrap_or(config.draft_p_min);
        Ok(config)
    }
}

impl SpeculationChoice {
    pub(crate) fn checked(self) -> Result<Self, Error> {
        in_range("draft_p_min", self.draft_p_min, 0.0..=1.0)?;
        if let Some(spec_type) = &self.spec_type {
            spec_type.parse::<SpecType>().map_err(|cause| RefusalKind::Invalid.of("spec_type", cause))?;
        }
        Ok(self)
    }
}
