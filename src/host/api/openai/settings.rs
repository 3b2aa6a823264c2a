//! The fields that chats, completions and responses share: how to sample, when to stop, how to send.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::target::TargetFields;
use crate::{
    host::{
        api::{
            body::{self, Undeclared},
            error::ApiError,
        },
        error::in_range,
        registry::Caller,
        service::GenerateRequest,
    },
    shared::job::SamplingChoices,
};

#[derive(Deserialize, ToSchema)]
pub(super) struct SettingsFields {
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// 0 is greedy, and so is a negative value, as in GenieX. The default is the model's own, or 0.8.
    #[schema(maximum = 2)]
    temperature: Option<f32>,
    /// The default is the model's own, or 0.95.
    #[schema(minimum = 0, maximum = 1)]
    top_p: Option<f32>,
    /// 0 or -1 keeps every token. The default is the model's own, or 40.
    #[schema(minimum = -1)]
    top_k: Option<i32>,
    /// The default is the model's own, or 0.05.
    #[schema(minimum = 0, maximum = 1)]
    min_p: Option<f32>,
    /// The default is the model's own, or 0.
    #[schema(minimum = -2, maximum = 2)]
    presence_penalty: Option<f32>,
    /// The default is the model's own, or 0.
    #[schema(minimum = -2, maximum = 2)]
    frequency_penalty: Option<f32>,
    /// Over the last 64 tokens of prompt and reply; 0 is none. Also read as `repeat_penalty`. The default is
    /// the model's own, or 1.
    #[serde(alias = "repeat_penalty")]
    #[schema(minimum = 0, maximum = 100)]
    repetition_penalty: Option<f32>,
    /// From -100 to 100, by token id.
    logit_bias: Option<BTreeMap<String, f32>>,
    seed: Option<i64>,
    stop: Option<Stop>,
    /// Never sample an end token, so that the reply runs to its limit.
    ignore_eos: Option<bool>,
    prediction: Option<Prediction>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    /// Send the usage in a last chunk with no choices.
    include_usage: Option<bool>,
}

/// Up to 64 strings, each of 1 to 1,024 bytes. The reply ends before the first to appear.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

/// What the reply is expected to be, such as a file that is to be edited. It changes only the speed.
#[derive(Deserialize, ToSchema)]
struct Prediction {
    content: PredictedContent,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of text parts")]
enum PredictedContent {
    Text(String),
    Parts(Vec<PredictedPart>),
}

#[derive(Deserialize, ToSchema)]
struct PredictedPart {
    text: String,
}

/// A request for the service, and what the dialect itself is asked.
#[derive(Debug)]
pub(super) struct Generation {
    pub request: GenerateRequest,
    pub include_usage: bool,
}

impl Generation {
    /// Reads the fields that a route has not read itself. The route then adds its prompts and its limits.
    pub(super) fn read(
        fields: Undeclared,
        caller: Caller,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<Self, ApiError> {
        let fields: SettingsFields = body::from_fields(fields)?;
        let mut request = GenerateRequest::new(Vec::new());
        request.sampling = SamplingChoices {
            temperature: fields.temperature,
            top_k: in_range("top_k", fields.top_k, -1..=i32::MAX)?.map(|top_k| top_k.max(0) as usize),
            top_p: fields.top_p,
            min_p: fields.min_p,
            presence_penalty: fields.presence_penalty,
            frequency_penalty: fields.frequency_penalty,
            repetition_penalty: fields.repetition_penalty,
            repetition_window: None,
        };
        for (id, bias) in fields.logit_bias.unwrap_or_default() {
            let token = id
                .parse()
                .map_err(|_| ApiError::invalid("logit_bias", format_args!("takes token ids, not `{id}`")))?;
            request.logit_bias.push((token, bias));
        }
        request.seed = fields.seed.map(i64::cast_unsigned);
        request.model = body::from_fields::<TargetFields>(fields.rest)?.validate(caller, is_harmless)?;
        request.stop = match fields.stop {
            Some(Stop::One(stop)) => vec![stop],
            Some(Stop::Many(stops)) => stops,
            None => Vec::new(),
        };
        request.ignore_eos = fields.ignore_eos.unwrap_or(false);
        request.prediction = fields.prediction.map(|prediction| match prediction.content {
            PredictedContent::Text(text) => text,
            PredictedContent::Parts(parts) => parts.into_iter().map(|part| part.text).collect(),
        });
        request.stream = fields.stream.unwrap_or(false);
        let include_usage = fields.stream_options.and_then(|options| options.include_usage).unwrap_or(false);
        Ok(Self { request, include_usage })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_sampling_field_reaches_the_request() {
        let fields = json!({"temperature": 0, "top_k": -1, "top_p": 0.5, "min_p": 0.25, "seed": -1,
            "presence_penalty": 1, "frequency_penalty": -1, "repeat_penalty": 1.5, "logit_bias": {"7": -2}});
        let expected = SamplingChoices {
            temperature: Some(0.0),
            top_k: Some(0),
            top_p: Some(0.5),
            min_p: Some(0.25),
            presence_penalty: Some(1.0),
            frequency_penalty: Some(-1.0),
            repetition_penalty: Some(1.5),
            repetition_window: None,
        };
        let fields = serde_json::from_value(fields).unwrap();
        let request = Generation::read(fields, Caller::default(), |_, _| false).unwrap().request;
        assert_eq!(
            (request.sampling, request.logit_bias, request.seed),
            (expected, vec![(7, -2.0)], Some(u64::MAX))
        );
    }
}
