//! The fields with which any request chooses its model and its device.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    App,
    access::Caller,
    body::{Undeclared, refuse_undeclared, within},
    error::ApiError,
};
use crate::{
    device::{Choice, Drafting},
    pool::{Plan, PoolError},
    protocol::Scope,
};

#[derive(Deserialize, ToSchema)]
pub(super) struct TargetFields {
    /// May be left out if the server was started with one model.
    model: Option<String>,
    /// `auto`, `cpu`, `gpu`, `npu`, `hybrid`, `split`, a pair such as `gpu+cpu`, or devices such as `HTP0,HTP1`.
    /// The default is the model's setting, or the server's.
    compute: Option<String>,
    /// The layers that accelerators get; -1 is all, and 0 means the CPU.
    ngl: Option<i32>,
    /// The tokens that this request may use, up to the model's context. 0 is that context.
    nctx: Option<usize>,
    /// `auto`, `none`, or types such as `ngram-mod,draft-simple`. A bundle drops it with a warning.
    spec_type: Option<String>,
    /// The id of the model that drafts.
    spec_draft_model: Option<String>,
    /// The most tokens in a draft; more than 31 are cut to that. In these three, 0 is the server's setting.
    spec_n_max: Option<i64>,
    /// A draft with fewer tokens is not made.
    spec_n_min: Option<i64>,
    /// A draft ends before a token that is less likely.
    #[schema(maximum = 1)]
    spec_p_min: Option<f32>,
    /// Requests share cached prompts only if they have the same salt and the same API key.
    cache_salt: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Debug, Default)]
pub(super) struct Target {
    pub model: Option<String>,
    pub compute: Option<String>,
    pub choice: Choice,
    pub nctx: Option<usize>,
    pub cache_salt: String,
}

impl Target {
    pub(super) fn scope(&self, caller: Caller) -> Scope {
        caller.scope.within(self.cache_salt.as_bytes())
    }
}

impl TargetFields {
    /// These are the last fields that a route reads, so any other must be harmless.
    pub(super) fn validate(self, is_harmless: impl Fn(&str, &Value) -> bool) -> Result<Target, ApiError> {
        refuse_undeclared(&self.undeclared, "", |name, value| {
            is_bookkeeping(name) || is_harmless(name, value)
        })?;
        let counts = [self.spec_n_max, self.spec_n_min];
        let drafting =
            drafting(self.spec_type, self.spec_draft_model, counts, ("spec_p_min", self.spec_p_min))?;
        Ok(Target {
            cache_salt: self.cache_salt.unwrap_or_default(),
            model: self.model,
            compute: self.compute,
            choice: Choice { ngl: self.ngl, drafting, ..Choice::default() },
            nctx: self.nctx.filter(|&nctx| nctx > 0),
        })
    }
}

/// Reads the fields about speculation. An empty text or a 0 chooses nothing.
pub(super) fn drafting(
    spec_type: Option<String>,
    model: Option<String>,
    counts: [Option<i64>; 2],
    (param, least_chance): (&str, Option<f32>),
) -> Result<Drafting, ApiError> {
    let spec_type = spec_type.filter(|kind| !kind.is_empty()).map(|kind| kind.parse());
    let [longest, shortest] = counts.map(|count| count?.try_into().ok().filter(|&count| count > 0));
    let least_chance = within(param, least_chance.map(|chance| chance.max(0.0)), 0.0..=1.0, 0.0)?;
    Ok(Drafting {
        spec_type: spec_type.transpose().map_err(|cause: String| ApiError::invalid("spec_type", cause))?,
        model: model.filter(|model| !model.is_empty()),
        longest,
        shortest,
        least_chance: Some(least_chance).filter(|&chance| chance > 0.0),
    })
}

fn is_bookkeeping(name: &str) -> bool {
    let openai = ["user", "safety_identifier", "metadata", "store", "service_tier"];
    // They ask for speed alone. A route that can use a prediction has read it already.
    let hints = ["prompt_cache_key", "prompt_cache_retention", "prediction"];
    openai.contains(&name) || hints.contains(&name)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Text,
    Embeddings,
}

impl App {
    /// The one that a request gives, or that of the only model named at start.
    pub(super) fn model_name(&self, given: Option<String>) -> Result<String, ApiError> {
        let name = given
            .filter(|name| !name.is_empty())
            .or_else(|| self.pool.catalog().only_model().map(String::from));
        name.ok_or_else(|| ApiError::invalid("model", "is required; `GET /v1/models` lists the models"))
    }

    /// Gives the name to answer under too.
    pub(super) async fn plan(
        &self,
        target: Target,
        caller: Caller,
        need: Need,
    ) -> Result<(String, Plan), ApiError> {
        let Target { model, compute, mut choice, nctx, .. } = target;
        let compute = compute.filter(|compute| !compute.is_empty()).map(|compute| compute.parse());
        choice.compute = compute.transpose().map_err(PoolError::Compute)?;
        choice.may_not_pull = !caller.is_admin;
        let name = self.model_name(model)?;
        let mut plan = self.pool.plan(&name, choice).await?;
        plan.is_held_back = true;
        nctx.map_or(Ok(()), |nctx| plan.set_context(nctx))?;
        let complaint = match (need, plan.model.info.dimensions) {
            (Need::Text, Some(_)) => {
                "is an embedding model, which does not generate text; use `/v1/embeddings`"
            }
            (Need::Embeddings, None) => "is a model that generates text, and gives no embeddings",
            _ => return Ok((name, plan)),
        };
        Err(ApiError::invalid("model", complaint).coded("model_not_supported"))
    }
}
