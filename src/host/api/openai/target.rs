//! The fields with which any request chooses its model and its device.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::host::{
    api::{
        body::{Undeclared, refuse_undeclared},
        error::ApiError,
        speculation,
    },
    registry::{Caller, ModelChoice},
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
    /// Where a GGUF model's images and sounds are encoded: `cpu`, `gpu`, `npu` or one device. The default
    /// is the setting `encoder_compute`.
    vit_compute: Option<String>,
    /// The NPU's clocks, from `low_power_saver` to `burst`. The default is the setting of this name.
    power_mode: Option<String>,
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

impl TargetFields {
    /// These are the last fields that a route reads, so any other must be harmless.
    pub(super) fn validate(
        self,
        caller: Caller,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<ModelChoice, ApiError> {
        refuse_undeclared(&self.undeclared, "", |name, value| {
            is_bookkeeping(name) || is_harmless(name, value)
        })?;
        let draft_p_min = ("spec_p_min", self.spec_p_min);
        Ok(ModelChoice {
            id: self.model,
            compute: self.compute,
            ngl: self.ngl,
            nctx: self.nctx.filter(|&nctx| nctx > 0),
            encoder_compute: self.vit_compute,
            power_mode: self.power_mode,
            think: None,
            speculation: speculation::read(
                self.spec_type,
                self.spec_draft_model,
                self.spec_n_max,
                self.spec_n_min,
                draft_p_min,
            )?,
            cache_salt: self.cache_salt.unwrap_or_default(),
            caller,
            benchmark: None,
        })
    }
}

fn is_bookkeeping(name: &str) -> bool {
    let openai = ["user", "safety_identifier", "metadata", "store", "service_tier"];
    // They ask for speed alone. A route that can use a prediction has read it already.
    let hints = ["prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "prediction"];
    openai.contains(&name) || hints.contains(&name)
}
