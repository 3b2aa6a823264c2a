//! The fields with which any request chooses its model and its device.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    App,
    body::{Undeclared, refuse_undeclared},
    error::ApiError,
};
use crate::{device::Choice, pool::Plan};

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
    /// `auto` or `none`. A GGUF model refuses any other, and a bundle drops it with a warning.
    spec_type: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Debug, Default)]
pub(super) struct Target {
    pub model: Option<String>,
    /// What a request field asks for, after that field's name.
    pub compute: (&'static str, Option<String>),
    pub choice: Choice,
    pub nctx: Option<usize>,
}

impl TargetFields {
    /// These are the last fields that a route reads, so any other must be harmless.
    pub(super) fn validate(self, is_harmless: impl Fn(&str, &Value) -> bool) -> Result<Target, ApiError> {
        refuse_undeclared(&self.undeclared, "", |name, value| {
            is_bookkeeping(name) || is_harmless(name, value)
        })?;
        Ok(Target {
            model: self.model,
            compute: ("compute", self.compute),
            choice: Choice {
                ngl: self.ngl,
                speculation: self.spec_type.filter(|kind| Choice::speculates(kind)).map(|_| "spec_type"),
                ..Choice::default()
            },
            nctx: self.nctx.filter(|&nctx| nctx > 0),
        })
    }
}

fn is_bookkeeping(name: &str) -> bool {
    let openai = ["user", "safety_identifier", "metadata", "store", "service_tier", "prediction"];
    // Those of `spec_` tune a kind of speculation, and `spec_type` answers for that.
    let tuning = [
        "prompt_cache_key",
        "prompt_cache_retention",
        "spec_draft_model",
        "spec_n_max",
        "spec_n_min",
        "spec_p_min",
    ];
    openai.contains(&name) || tuning.contains(&name)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Text,
    Embeddings,
}

impl App {
    /// The model that a request names, or the only one named at start, with the name to answer under.
    pub(super) async fn plan(&self, target: Target, need: Need) -> Result<(String, Plan), ApiError> {
        let Target { model, compute: (param, compute), mut choice, nctx } = target;
        let compute = compute.filter(|compute| !compute.is_empty()).map(|compute| compute.parse());
        choice.compute = compute.transpose().map_err(|cause: String| ApiError::invalid(param, cause))?;
        let name = model
            .filter(|name| !name.is_empty())
            .or_else(|| self.pool.catalog().only_model().map(String::from));
        let name =
            name.ok_or_else(|| ApiError::invalid("model", "is required; `GET /v1/models` lists the models"))?;
        let mut plan =
            self.pool.plan(&name, choice).await.map_err(|error| ApiError::of_pool(error, param))?;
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
