//! The fields that chats, completions and responses share: how to sample, when to stop, how to send.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    body::{self, Undeclared, in_range, within},
    error::ApiError,
    limits::{STOP_BYTES, STOPS},
    target::{Target, TargetFields},
};
use crate::protocol::{Answer, Chat, SamplingChoices, Token};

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

#[derive(Debug)]
pub(super) struct Settings {
    pub target: Target,
    pub sampling: SamplingChoices,
    pub bias: Vec<(Token, f32)>,
    pub seed: Option<u64>,
    pub stop: Vec<String>,
    pub ignore_eos: bool,
    pub prediction: Option<String>,
    pub stream: bool,
    pub include_usage: bool,
}

impl Settings {
    /// From the fields that a route has not read itself.
    pub(super) fn read(
        fields: Undeclared,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<Self, ApiError> {
        let fields: SettingsFields = body::from_fields(fields)?;
        Ok(Self {
            sampling: fields.sampling()?,
            bias: fields.bias()?,
            seed: fields.seed.map(i64::cast_unsigned),
            target: body::from_fields::<TargetFields>(fields.rest)?.validate(is_harmless)?,
            stop: fields.stop.map_or(Ok(Vec::new()), Stop::validate)?,
            ignore_eos: fields.ignore_eos.unwrap_or(false),
            prediction: fields.prediction.map(|prediction| match prediction.content {
                PredictedContent::Text(text) => text,
                PredictedContent::Parts(parts) => parts.into_iter().map(|part| part.text).collect(),
            }),
            stream: fields.stream.unwrap_or(false),
            include_usage: fields.stream_options.and_then(|options| options.include_usage).unwrap_or(false),
        })
    }

    /// Refuses what would end a bound reply with `stop` where it is not whole, or never let it end.
    pub(super) fn check_against(&self, chat: &Chat) -> Result<(), ApiError> {
        if !self.stop.is_empty() && chat.answer != Answer::Free {
            return Err(ApiError::invalid(
                "stop",
                "cannot be combined with a format, a grammar or a required call",
            ));
        }
        if self.ignore_eos && (chat.answer != Answer::Free || !chat.tools.is_empty()) {
            return Err(ApiError::invalid(
                "ignore_eos",
                "cannot be combined with a format, a grammar or tools",
            ));
        }
        Ok(())
    }
}

impl SettingsFields {
    fn bias(&self) -> Result<Vec<(Token, f32)>, ApiError> {
        let bias = |(id, &bias): (&String, &f32)| {
            let token = id.parse().ok().filter(|&token: &Token| token >= 0);
            let token = token.ok_or_else(|| {
                ApiError::invalid("logit_bias", format_args!("takes token ids, not `{id}`"))
            })?;
            Ok::<_, ApiError>((token, within("logit_bias", Some(bias), -100.0..=100.0, 0.0)?))
        };
        self.logit_bias.iter().flatten().map(bias).collect()
    }

    fn sampling(&self) -> Result<SamplingChoices, ApiError> {
        let temperature = self.temperature.map(|temperature| temperature.max(0.0));
        let repetition_penalty =
            self.repetition_penalty.map(|penalty| if penalty == 0.0 { 1.0 } else { penalty });
        Ok(SamplingChoices {
            temperature: in_range("temperature", temperature, 0.0..=2.0)?,
            top_k: in_range("top_k", self.top_k, -1..=i32::MAX)?.map(|top_k| top_k.max(0) as usize),
            top_p: in_range("top_p", self.top_p, 0.0..=1.0)?,
            min_p: in_range("min_p", self.min_p, 0.0..=1.0)?,
            presence_penalty: in_range("presence_penalty", self.presence_penalty, -2.0..=2.0)?,
            frequency_penalty: in_range("frequency_penalty", self.frequency_penalty, -2.0..=2.0)?,
            repetition_penalty: in_range("repetition_penalty", repetition_penalty, 0.01..=100.0)?,
            repetition_window: None,
        })
    }
}

impl Stop {
    fn validate(self) -> Result<Vec<String>, ApiError> {
        let stops = match self {
            Self::One(stop) => vec![stop],
            Self::Many(stops) => stops,
        };
        if stops.len() > STOPS || stops.iter().any(|stop| !(1..=STOP_BYTES).contains(&stop.len())) {
            return Err(ApiError::invalid(
                "stop",
                format_args!("takes up to {STOPS} strings of 1 to {STOP_BYTES} bytes"),
            ));
        }
        Ok(stops)
    }
}

pub(super) fn token_limit(param: &str, limit: Option<usize>) -> Result<Option<usize>, ApiError> {
    if limit == Some(0) { Err(ApiError::invalid(param, "must be at least 1")) } else { Ok(limit) }
}
