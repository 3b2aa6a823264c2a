//! The fields that all requests for text share: how to sample, when to stop, how to send.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Number, Value};
use utoipa::ToSchema;

use super::{
    context::RequestContext,
    samplers::{self, SamplerFields},
    spellings,
    target::TargetFields,
};
use crate::{
    host::{
        api::{
            body::{self, Undeclared},
            error::ApiError,
        },
        error::{at_least_one, in_range},
        service::GenerateRequest,
    },
    shared::job::{SamplingChoices, Token},
};

#[derive(Deserialize, ToSchema)]
pub(crate) struct SettingsFields {
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Cut to the room that the prompt leaves, which is also what -1 means. It counts before `max_tokens`.
    max_completion_tokens: Option<i64>,
    /// Also read as `max_output_tokens`, `n_predict`, `num_predict` or `max_new_tokens`.
    max_tokens: Option<i64>,
    /// No end token is sampled before the reply has so many tokens.
    min_tokens: Option<usize>,
    /// 0 is greedy, and so is a negative value, as in GenieX. The default is the model's own, or 0.8.
    #[schema(maximum = 100)]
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
    /// Over the last `repeat_last_n` tokens; 0 is none. Also read as `repeat_penalty`. The default is
    /// the model's own, or 1.
    #[schema(minimum = 0, maximum = 100)]
    repetition_penalty: Option<f32>,
    /// Of prompt and reply. -1 is all. The default is the model's own, or 64.
    repeat_last_n: Option<i64>,
    logit_bias: Option<LogitBias>,
    /// -1 is a random one.
    #[schema(value_type = Option<i64>)]
    seed: Option<Number>,
    stop: Option<Stop>,
    /// Tokens that end the reply as the model's own end tokens do.
    #[schema(value_type = Option<Vec<i32>>)]
    stop_token_ids: Option<Vec<Token>>,
    /// Never sample an end token, so that the reply runs to its limit.
    ignore_eos: Option<bool>,
    prediction: Option<Prediction>,
    #[serde(flatten)]
    #[schema(value_type = SamplerFields)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    /// Send the usage in a last chunk with no choices.
    include_usage: Option<bool>,
}

/// From -100 to 100, by token id. In pairs of an id and a bias, `false` is -100.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected numbers by token id, or pairs of an id and a number")]
enum LogitBias {
    ById(BTreeMap<String, f32>),
    #[schema(value_type = Vec<Vec<Value>>)]
    Pairs(Vec<(Token, Value)>),
}

impl LogitBias {
    fn read(self) -> Result<Vec<(Token, f32)>, ApiError> {
        let refuse = |complaint| ApiError::invalid("logit_bias", complaint);
        match self {
            Self::ById(biases) => {
                let read = |(id, bias): (String, f32)| {
                    Ok((id.parse().map_err(|_| refuse(format!("takes token ids, not `{id}`")))?, bias))
                };
                biases.into_iter().map(read).collect()
            }
            Self::Pairs(pairs) => {
                let read = |(token, bias): (Token, Value)| {
                    let number = bias.as_f64().or((bias == false).then_some(-100.0));
                    Ok((
                        token,
                        number.ok_or_else(|| refuse("takes a number or false for each token".into()))? as f32,
                    ))
                };
                pairs.into_iter().map(read).collect()
            }
        }
    }
}

/// Up to 64 strings, each of up to 1,024 bytes. The reply ends before the first to appear.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Stop {
    One(String),
    Many(Vec<Option<String>>),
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
pub(crate) struct Generation {
    pub request: GenerateRequest,
    pub include_usage: bool,
    /// The field that has the token limit, if one does.
    pub limit_param: Option<&'static str>,
}

impl Generation {
    /// Reads the fields that a route has not read itself. The route then adds its prompts.
    pub(crate) fn read(
        mut fields: Undeclared,
        context: &mut RequestContext,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<Self, ApiError> {
        spellings::respell(&mut fields);
        let fields: SettingsFields = body::from_fields(fields)?;
        let mut request = GenerateRequest::new(Vec::new());
        let limits =
            [("max_completion_tokens", fields.max_completion_tokens), ("max_tokens", fields.max_tokens)];
        let (limit_param, limit) =
            limits.into_iter().find_map(|(param, limit)| Some((param, limit?))).unzip();
        request.max_tokens = limit.and_then(|limit| limit.try_into().ok());
        request.min_tokens = fields.min_tokens.unwrap_or(0);
        request.sampling = SamplingChoices {
            temperature: fields.temperature,
            top_k: in_range("top_k", fields.top_k, -1..=i32::MAX)?.map(|top_k| top_k.max(0) as usize),
            top_p: fields.top_p,
            min_p: fields.min_p,
            presence_penalty: fields.presence_penalty,
            frequency_penalty: fields.frequency_penalty,
            repetition_penalty: fields.repetition_penalty,
            repetition_window: fields.repeat_last_n.map(samplers::window),
        };
        request.logit_bias = fields.logit_bias.map_or(Ok(Vec::new()), LogitBias::read)?;
        request.seed = match fields.seed.map(|seed| (seed.as_u64(), seed.as_i64())) {
            None | Some((_, Some(-1))) => None,
            Some((None, None)) => return Err(ApiError::invalid("seed", "must be a whole number of 64 bits")),
            Some((positive, negative)) => positive.or(negative.map(i64::cast_unsigned)),
        };
        let (extra_samplers, rest) = body::from_fields::<SamplerFields>(fields.rest)?.read();
        request.extra_samplers = extra_samplers;
        request.model = TargetFields::read(rest, context, is_harmless)?;
        request.stop = match fields.stop {
            Some(Stop::One(stop)) => vec![stop],
            Some(Stop::Many(stops)) => stops.into_iter().flatten().collect(),
            None => Vec::new(),
        };
        request.stop.retain(|stop| !stop.is_empty());
        request.stop_tokens = fields.stop_token_ids.unwrap_or_default();
        request.ignore_eos = fields.ignore_eos.unwrap_or(false);
        request.prediction = fields.prediction.map(|prediction| match prediction.content {
            PredictedContent::Text(text) => text,
            PredictedContent::Parts(parts) => parts.into_iter().map(|part| part.text).collect(),
        });
        request.stream = fields.stream.unwrap_or(false);
        let include_usage = fields.stream_options.and_then(|options| options.include_usage).unwrap_or(false);
        Ok(Self { request, include_usage, limit_param })
    }

    /// Some clients mean no limit by 0, and would not know why their reply is empty.
    pub(crate) fn refuse_empty_reply(&self) -> Result<(), ApiError> {
        at_least_one(self.limit_param.unwrap_or_default(), self.request.max_tokens)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_sampling_field_reaches_the_request() {
        let fields = json!({"temperature": 0, "top_k": -1, "top_p": 0.5, "min_p": 0.25, "seed": -2, "repeat_last_n": 9,
            "presence_penalty": 1, "frequency_penalty": -1, "repeat_penalty": 1.5, "logit_bias": {"7": -2}});
        let expected = SamplingChoices {
            temperature: Some(0.0),
            top_k: Some(0),
            top_p: Some(0.5),
            min_p: Some(0.25),
            presence_penalty: Some(1.0),
            frequency_penalty: Some(-1.0),
            repetition_penalty: Some(1.5),
            repetition_window: Some(9),
        };
        let fields = serde_json::from_value(fields).unwrap();
        let mut context = RequestContext::new(Default::default(), &Default::default());
        let request = Generation::read(fields, &mut context, |_, _| false).unwrap().request;
        assert_eq!(
            (request.sampling, request.logit_bias, request.seed),
            (expected, vec![(7, -2.0)], Some(u64::MAX - 1))
        );
    }
}
