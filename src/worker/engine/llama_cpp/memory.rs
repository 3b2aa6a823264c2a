//! Works out the memory that a decoder and its draft model will take, without reading any weights.

use std::path::Path;

use crate::{
    shared::{
        config::WorkerSettings,
        device::{CacheType, Lane},
        job::{DraftKind, DraftModel, LONGEST_DRAFT},
    },
    worker::{
        engine::{
            error::EngineError,
            fit::{self, WORKER_OVERHEAD},
        },
        llama::{Context, ContextShape, GgufModel, check_pair},
    },
};

/// The rows of logits that a step can give. A prompt that wants them for every token advances by about
/// so many tokens a step.
const OUTPUTS: usize = LONGEST_DRAFT + 1;

pub(super) fn shape(cells: usize, sequences: usize, lane: &Lane, cache_type: CacheType) -> ContextShape {
    let batch = lane.batch();
    let flash_attention = lane.flash_attention();
    ContextShape {
        cells,
        sequences,
        batch,
        outputs: sequences.max(OUTPUTS),
        pooling: None,
        flash_attention,
        cache_type,
    }
}

/// The context that the model gets, and the memory that it then takes on the CPU with its `projector`'s.
pub(crate) fn size(
    model: &GgufModel,
    projector: u64,
    settings: &WorkerSettings,
) -> Result<(usize, u64), EngineError> {
    fit::context(model.n_ctx_train() as usize, settings, |cells| {
        let shape = shape(cells, settings.parallel, &Lane::default(), settings.cache_type);
        Ok(Context::measure(model, shape)? + model.shortlist_bytes() + projector + WORKER_OVERHEAD)
    })
}

/// Checks that `draft`, or else a head in the model's own file, can draft for the model at `path`.
pub(crate) fn check_draft_model(
    path: &Path,
    draft: Option<&Path>,
    kind: Option<DraftKind>,
    settings: &WorkerSettings,
) -> Result<DraftModel, EngineError> {
    let shape = shape(settings.nctx.unwrap_or(1), settings.parallel, &Lane::default(), settings.cache_type);
    let target = GgufModel::describe(path, false)?;
    let model = GgufModel::describe(draft.unwrap_or(path), kind.is_none_or(|kind| kind == DraftKind::Mtp))?;
    let kind = kind.unwrap_or(model.draft_kind());
    check_pair(&target, &model, kind)?;
    let is_own = kind == DraftKind::Mtp && draft.is_none_or(|draft| draft == path);
    let memory = Context::measure_for_drafts(&target, shape, &model, kind)?;
    Ok(DraftModel {
        kind,
        path: draft.filter(|_| !is_own).map(Into::into),
        memory: memory.saturating_sub(if is_own { target.size() } else { 0 }),
        head_limits: Default::default(),
    })
}
