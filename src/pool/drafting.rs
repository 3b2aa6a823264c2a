//! Turns a choice of speculation into a job's settings, and the draft model that its engine needs.

use super::{Model, Pool, PoolError};
use crate::{
    device::Choice,
    protocol::{
        Assignment, DraftKind, DraftModel, LONGEST_DRAFT, Refusal, Runtime, Sizing, SpecType, Speculation,
    },
    store::LocalModel,
};

const DEFAULT_LONGEST: usize = 15;
/// A head drafts all of these at every step, so they are few.
const DEFAULT_OF_A_HEAD: usize = 3;

impl Pool {
    /// Under `auto`, a draft model that cannot be used is passed over with a warning.
    pub(super) async fn drafting(
        &self,
        model: &Model,
        choice: &Choice,
        warnings: &mut Vec<String>,
    ) -> Result<(Option<Speculation>, Option<DraftModel>), PoolError> {
        if model.file.runtime() == Runtime::Qairt || model.info.dimensions.is_some() {
            return Ok((None, None));
        }
        let (drafting, asked) = (&choice.drafting, choice.drafting.spec_type.clone().unwrap_or_default());
        let draft = match self.draft_model(model, choice).await {
            Err(error) if asked.model.is_none() => {
                warnings.push(format!("the draft model is passed over: {error}"));
                None
            }
            draft => draft?,
        };
        let longest = drafting.longest.unwrap_or(DEFAULT_LONGEST.max(drafting.shortest.unwrap_or(0)));
        let speculation = (!asked.is_none()).then(|| Speculation {
            sources: SpecType { model: draft.as_ref().map(|draft| draft.kind), ..asked },
            longest: longest.min(LONGEST_DRAFT),
            shortest: drafting.shortest.unwrap_or(0),
            least_chance: drafting.least_chance.unwrap_or(0.0),
            prediction: Vec::new(),
        });
        // A job that needs none runs on the server's usual engine all the same, so that no second is loaded.
        let usual = async { self.draft_model(model, &self.catalog.choices.server).await.ok().flatten() };
        Ok((speculation, if draft.is_some() { draft } else { usual.await }))
    }

    async fn draft_model(&self, model: &Model, choice: &Choice) -> Result<Option<DraftModel>, PoolError> {
        let (drafting, asked) = (&choice.drafting, choice.drafting.spec_type.clone().unwrap_or_default());
        let refuse = |cause: String| PoolError::Refused(Refusal::new("spec_draft_model", cause));
        let missing = |kind: DraftKind| {
            refuse(format!(
                "`{}` needs a draft model; name one with --draft-model or `spec_draft_model`",
                kind.name()
            ))
        };
        let file = match (&drafting.model, asked.model) {
            (Some(name), kind) if asked.auto || kind.is_some() => {
                Some(self.catalog.resolve_draft(name, choice).await.map_err(|error| match error {
                    PoolError::StillFetching(_) => error,
                    error => refuse(error.to_string()),
                })?)
            }
            (None, Some(DraftKind::Mtp)) => None,
            (None, Some(kind)) => return Err(missing(kind)),
            _ => return Ok(None),
        };
        let draft = self.pair(model, file.as_ref(), asked.model).await.map_err(|cause| match &file {
            Some(file) => refuse(format!("`{}` cannot draft for `{}`: {cause}", file.id, model.file.id)),
            None => missing(DraftKind::Mtp),
        })?;
        let tokens = drafting.longest.unwrap_or(DEFAULT_OF_A_HEAD).min(LONGEST_DRAFT);
        let percent = (100.0 * drafting.least_chance.unwrap_or(0.0)).round() as u8;
        let head_limits = if draft.kind == DraftKind::Simple { draft.head_limits } else { (tokens, percent) };
        Ok(Some(DraftModel { head_limits, ..draft }))
    }

    /// Has a child look at the two, the first time.
    async fn pair(
        &self,
        model: &Model,
        draft: Option<&LocalModel>,
        kind: Option<DraftKind>,
    ) -> Result<DraftModel, String> {
        if draft.is_some_and(|draft| draft.runtime() == Runtime::Qairt) {
            return Err("it is a QAIRT bundle".into());
        }
        let (key, mut pairs) =
            ((draft.map(|draft| (draft.path.clone(), draft.modified)), kind), model.pairs.lock().await);
        if !pairs.contains_key(&key) {
            let assignment = Assignment::Pair {
                path: model.file.path.clone(),
                draft: draft.map(|draft| draft.path.clone()),
                kind,
                sizing: Sizing { context: Some(model.info.context), ..self.sizing },
            };
            pairs.insert(key.clone(), self.launcher.ask(&assignment).await?.1);
        }
        pairs[&key].clone()
    }
}
