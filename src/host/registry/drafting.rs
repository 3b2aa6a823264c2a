//! Turns the settings of speculation into those of a job, and the draft model that its engine needs.

use super::{catalog::Catalog, choice::ModelChoice, model::Model};
use crate::{
    host::{
        error::{Error, RefusalKind},
        supervisor::Launcher,
    },
    shared::{
        config::Config,
        device::Runtime,
        ipc::ModelKind,
        job::{DraftKind, DraftModel, HeadLimits, LONGEST_DRAFT, SpecType, Speculation},
    },
};

const DEFAULT_DRAFT_TOKENS: usize = 15;

/// A head drafts all of its tokens at every step, so they are few.
const DEFAULT_OF_A_HEAD: usize = 3;

#[derive(Default)]
pub(super) struct Drafting {
    pub speculation: Option<Speculation>,
    /// The draft model of the engine that the job runs on. The job may not use it.
    pub draft_model: Option<DraftModel>,
    /// These may hold names that the request chose.
    pub warnings: Vec<String>,
}

/// `config` has the request's choices. Under `auto`, a draft model that cannot be used is passed over
/// with a warning.
pub(super) async fn plan(
    model: &Model,
    config: &Config,
    choice: &ModelChoice,
    catalog: &Catalog,
    launcher: &Launcher,
) -> Result<Drafting, Error> {
    if model.file.runtime() == Runtime::Qairt || model.info.kind != ModelKind::Decoder {
        return Ok(Drafting::default());
    }
    let find =
        async |config| find_draft_model(model, config, choice.caller.is_admin, catalog, launcher).await;
    let asked = config.spec_type();
    let mut warnings = Vec::new();
    let mut draft_model = match find(config).await {
        Err(error) if asked.model.is_none() => {
            warnings.push(format!("the draft model is passed over: {error}"));
            None
        }
        found => found?,
    };
    let draft_tokens = match config.draft_tokens {
        0 => DEFAULT_DRAFT_TOKENS.max(config.draft_min),
        tokens => tokens,
    };
    let speculation = (!asked.is_none()).then(|| Speculation {
        sources: SpecType { model: draft_model.as_ref().map(|draft| draft.kind), ..asked },
        draft_tokens: draft_tokens.min(LONGEST_DRAFT),
        draft_min: config.draft_min,
        draft_p_min: config.draft_p_min,
        prediction: Vec::new(),
    });

    // Each set of limits is an engine with its own copy of the weights, so a request cannot choose them.
    let mut limits = head_limits(&model.config);
    if draft_model.as_ref().is_some_and(|draft| draft.kind != DraftKind::Simple) {
        if choice.benchmark.is_some() {
            limits = head_limits(config);
        }
        warnings.extend(beyond(limits, head_limits(config)));
    }
    // A job that needs no draft model runs on the usual engine all the same, so that no second is loaded.
    if draft_model.is_none() {
        draft_model = find(&model.config).await.ok().flatten();
    }
    if let Some(head) = draft_model.as_mut().filter(|draft| draft.kind != DraftKind::Simple) {
        head.head_limits = limits;
    }
    Ok(Drafting { speculation, draft_model, warnings })
}

async fn find_draft_model(
    model: &Model,
    config: &Config,
    may_pull: bool,
    catalog: &Catalog,
    launcher: &Launcher,
) -> Result<Option<DraftModel>, Error> {
    let asked = config.spec_type();
    let refuse = |cause: String| RefusalKind::Invalid.worded("spec_draft_model", cause);
    let missing = |kind: DraftKind| {
        refuse(format!(
            "`{}` needs a draft model; name one with --draft-model or `spec_draft_model`",
            kind.name()
        ))
    };
    let file = match (config.draft_model(), asked.model) {
        (Some(name), kind) if asked.auto || kind.is_some() => {
            match catalog.find_draft(name, config, may_pull).await {
                Ok(file) => Some(file),
                Err(error @ Error::StillFetching(_)) => return Err(error),
                Err(error) => return Err(refuse(error.to_string())),
            }
        }
        (None, Some(DraftKind::Mtp)) => None,
        (None, Some(kind)) => return Err(missing(kind)),
        _ => return Ok(None),
    };
    match (model.pair(file.as_ref(), asked.model, launcher).await, file) {
        (Ok(draft), _) => Ok(Some(draft)),
        (Err(cause), Some(file)) => {
            Err(refuse(format!("`{}` cannot draft for `{}`: {cause}", file.id, model.file.id)))
        }
        (Err(_), None) => Err(missing(DraftKind::Mtp)),
    }
}

fn head_limits(config: &Config) -> HeadLimits {
    HeadLimits {
        draft_tokens: if config.draft_tokens == 0 {
            DEFAULT_OF_A_HEAD
        } else {
            config.draft_tokens.min(LONGEST_DRAFT)
        },
        draft_p_min_percent: (100.0 * config.draft_p_min).round() as u8,
    }
}

/// Says what a head that is loaded with these limits cannot do of what was asked. A shorter draft is just cut.
fn beyond(loaded: HeadLimits, asked: HeadLimits) -> Option<String> {
    let is_beyond =
        asked.draft_tokens > loaded.draft_tokens || asked.draft_p_min_percent != loaded.draft_p_min_percent;
    is_beyond.then(|| {
        format!(
            "the draft head keeps to the settings that it is loaded with: --draft-tokens {} and --draft-p-min {}",
            loaded.draft_tokens,
            f32::from(loaded.draft_p_min_percent) / 100.0
        )
    })
}
