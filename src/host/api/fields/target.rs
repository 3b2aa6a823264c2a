//! The fields with which any request chooses its model and its device.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{context::RequestContext, speculation, spellings, warnings};
use crate::host::{
    api::{
        body::{self, Undeclared},
        error::ApiError,
    },
    registry::{AdapterChoice, ModelChoice},
};

#[derive(Deserialize, ToSchema)]
pub(crate) struct TargetFields {
    /// May be left out if the server has a default model, or was started with one model.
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
    /// The model's LoRA adapters to apply. An adapter's name as `model` applies that one.
    lora: Option<Vec<LoraField>>,
    /// Requests share cached prompts only if they have the same salt and the same API key.
    cache_salt: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct LoraField {
    /// The adapter's place in `GET /lora-adapters`.
    id: Option<usize>,
    /// Its name, which counts for more than `id`.
    name: Option<String>,
    /// 1 by default.
    scale: Option<f32>,
}

impl LoraField {
    fn read(self) -> Result<AdapterChoice, ApiError> {
        let adapter = self.name.or(self.id.map(|id| id.to_string()));
        let adapter =
            adapter.ok_or_else(|| ApiError::invalid("lora", "needs an `id` or a `name` for each adapter"))?;
        Ok(AdapterChoice { adapter, scale: self.scale.unwrap_or(1.0) })
    }
}

impl TargetFields {
    /// These are the last fields that a route reads, so any other is ignored or refused here.
    pub(crate) fn read(
        mut fields: Undeclared,
        context: &mut RequestContext,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<ModelChoice, ApiError> {
        spellings::respell(&mut fields);
        let fields: Self = body::from_fields(fields)?;
        let mut undeclared = fields.undeclared.iter();
        if let Some((name, _)) =
            undeclared.find(|(name, value)| spellings::is_relied_on(name) && !warnings::is_empty(value))
        {
            return Err(ApiError::unsupported(name));
        }
        let is_harmless =
            |name: &str, value: &Value| spellings::is_harmless(name, value) || is_harmless(name, value);
        context.warnings.ignore_all(&fields.undeclared, "", is_harmless)?;
        let draft_p_min = ("spec_p_min", fields.spec_p_min);
        Ok(ModelChoice {
            id: fields.model,
            compute: fields.compute,
            ngl: fields.ngl,
            nctx: fields.nctx.filter(|&nctx| nctx > 0),
            encoder_compute: fields.vit_compute,
            power_mode: fields.power_mode,
            think: None,
            speculation: speculation::read(
                fields.spec_type,
                fields.spec_draft_model,
                fields.spec_n_max,
                fields.spec_n_min,
                draft_p_min,
            )?,
            adapters: fields.lora.into_iter().flatten().map(LoraField::read).collect::<Result<_, _>>()?,
            cache_salt: fields.cache_salt.unwrap_or_default(),
            caller: context.caller,
            benchmark: None,
        })
    }
}
