//! How a model is to run. A request's choice lies over its model's, and that over the server's.

use anyhow::{Result, anyhow, bail};

use super::{Compute, Mode, Place};
use crate::{config::Config, protocol::SpecType};

/// What is `None` was not chosen.
#[derive(Debug, Clone, Default)]
pub(crate) struct Choice {
    pub compute: Option<Compute>,
    /// The layers for accelerators; negative for all.
    pub ngl: Option<i32>,
    /// For this model in particular. The server's own is only a limit on every model's.
    pub nctx: Option<usize>,
    pub drafting: Drafting,
    /// For a benchmark.
    pub threads: Option<usize>,
    /// Its caller lacks the right to have a missing model downloaded.
    pub may_not_pull: bool,
}

/// How replies are drafted.
#[derive(Debug, Clone, Default)]
pub(crate) struct Drafting {
    pub spec_type: Option<SpecType>,
    pub model: Option<String>,
    pub longest: Option<usize>,
    pub shortest: Option<usize>,
    pub least_chance: Option<f32>,
}

impl Drafting {
    fn or(self, other: &Self) -> Self {
        Self {
            spec_type: self.spec_type.or_else(|| other.spec_type.clone()),
            model: self.model.or_else(|| other.model.clone()),
            longest: self.longest.or(other.longest),
            shortest: self.shortest.or(other.shortest),
            least_chance: self.least_chance.or(other.least_chance),
        }
    }
}

impl Choice {
    pub(crate) fn or(self, other: &Self) -> Self {
        Self {
            compute: self.compute.or_else(|| other.compute.clone()),
            ngl: self.ngl.or(other.ngl),
            nctx: self.nctx.or(other.nctx),
            drafting: self.drafting.or(&other.drafting),
            threads: self.threads.or(other.threads),
            may_not_pull: self.may_not_pull,
        }
    }
}

/// The configured choices.
pub(crate) struct Choices {
    pub server: Choice,
    /// One device.
    pub encoder: Compute,
    /// Each with the id of its model, or of that model's repository. The longest ids come first.
    models: Vec<(String, Choice)>,
}

impl Choices {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let parse = |key: &str, text: &str| text.parse().map_err(|cause| anyhow!("`{key}` {cause}"));
        let server = Choice {
            compute: Some(parse("compute", &config.compute)?),
            ngl: config.ngl,
            nctx: None,
            threads: None,
            may_not_pull: false,
            drafting: Drafting {
                spec_type: Some(config.spec_type.parse().map_err(|cause| anyhow!("`spec_type` {cause}"))?),
                model: config.draft_model.clone().filter(|model| !model.is_empty()),
                longest: Some(config.draft_tokens).filter(|&tokens| tokens > 0),
                shortest: Some(config.draft_min),
                least_chance: Some(config.draft_p_min),
            },
        };
        let encoder: Compute = config.encoder_compute.parse().unwrap_or_default();
        match &encoder.mode {
            Mode::On(Place::Class(_)) => {}
            Mode::On(Place::Devices(names)) if names.len() == 1 => {}
            _ => bail!(
                "`encoder_compute` is `{}`; it takes cpu, gpu, npu or one device",
                config.encoder_compute
            ),
        }
        let mut models = Vec::new();
        for (id, text) in &config.model_compute {
            models.push((
                id.clone(),
                Choice { compute: Some(parse("model_compute", text)?), ..Choice::default() },
            ));
        }
        models.extend(
            config
                .model_ngl
                .iter()
                .map(|(id, &ngl)| (id.clone(), Choice { ngl: Some(ngl), ..Choice::default() })),
        );
        models.extend(
            config
                .model_nctx
                .iter()
                .map(|(id, &nctx)| (id.clone(), Choice { nctx: Some(nctx), ..Choice::default() })),
        );
        models.sort_by_key(|(id, _)| std::cmp::Reverse(id.len()));
        Ok(Self { server, encoder, models })
    }

    pub(crate) fn of(&self, model: &str) -> Choice {
        let own = self.models.iter().filter(|(id, _)| covers(id, model)).map(|(_, choice)| choice);
        own.chain([&self.server]).fold(Choice::default(), Choice::or)
    }

    /// The ids that have settings, and name none of these models.
    pub(crate) fn unmatched(&self, models: &[String]) -> impl Iterator<Item = &String> {
        self.models.iter().map(|(id, _)| id).filter(|id| !models.iter().any(|model| covers(id, model)))
    }
}

fn covers(id: &str, model: &str) -> bool {
    let repository = model.rsplit_once(':').map_or(model, |(repository, _)| repository);
    id.eq_ignore_ascii_case(model) || id.eq_ignore_ascii_case(repository)
}
