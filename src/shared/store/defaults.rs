//! What a model's publisher says about generating with it: how to sample, and which tokens end a reply.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::shared::job::{SamplingChoices, Token};

/// llama.cpp's keys for sampling begin with this.
pub(crate) const SAMPLING: &str = "general.sampling.";
/// llama.cpp has keys for only three end tokens. This one, which Ollama writes too, lists any number.
pub(crate) const END_TOKENS: &str = "tokenizer.ggml.eos_token_ids";

/// A value that is out of range counts as unset. Part of a stored format: see docs/reference/file-formats.md.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Defaults {
    pub sampling: SamplingChoices,
    pub end_tokens: Vec<Token>,
    /// The samplers that the model asks for and that we lack.
    #[serde(skip)]
    pub unsupported: Vec<&'static str>,
}

impl Defaults {
    pub(super) fn of_header(values: &Value) -> Self {
        let setting = |name: &str| &values[format!("{SAMPLING}{name}")];
        let sampling = SamplingChoices {
            repetition_penalty: number(setting("penalty_repeat"), REPETITION_PENALTIES),
            repetition_window: window(setting("penalty_last_n")),
            min_p: number(setting("min_p"), 0.0..=1.0),
            ..basic(setting("temp"), setting("top_k"), setting("top_p"))
        };
        let is_on = |name: &&str| setting(name).as_f64().is_some_and(|value| value > 0.0);
        let unsupported = ["mirostat", "xtc_probability"].into_iter().filter(is_on).collect();
        Self { sampling, end_tokens: tokens(&values[END_TOKENS]), unsupported }
    }

    /// Reads a checkpoint's `config.json` and `generation_config.json`, of which the second may be null.
    pub(crate) fn of_checkpoint(config: &Value, generation: &Value) -> Self {
        let mut sampling = SamplingChoices {
            repetition_penalty: number(&generation["repetition_penalty"], REPETITION_PENALTIES),
            min_p: number(&generation["min_p"], 0.0..=1.0),
            presence_penalty: number(&generation["presence_penalty"], PENALTIES),
            frequency_penalty: number(&generation["frequency_penalty"], PENALTIES),
            ..basic(&generation["temperature"], &generation["top_k"], &generation["top_p"])
        };
        if generation["do_sample"] == false {
            sampling.temperature = Some(0.0);
        }
        // As in Transformers, the first of these that names any end tokens names them all.
        let lists = [generation, config, &config["text_config"]].map(|file| tokens(&file["eos_token_id"]));
        let end_tokens = lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default();
        Self { sampling, end_tokens, unsupported: Vec::new() }
    }

    /// Reads the `PARAMETER`s of an Ollama model.
    pub(super) fn of_ollama(parameters: &Value) -> SamplingChoices {
        SamplingChoices {
            repetition_penalty: number(&parameters["repeat_penalty"], REPETITION_PENALTIES),
            repetition_window: window(&parameters["repeat_last_n"]),
            min_p: number(&parameters["min_p"], 0.0..=1.0),
            presence_penalty: number(&parameters["presence_penalty"], PENALTIES),
            frequency_penalty: number(&parameters["frequency_penalty"], PENALTIES),
            ..basic(&parameters["temperature"], &parameters["top_k"], &parameters["top_p"])
        }
    }

    /// Reads the `dialog` of a bundle's `genie_config.json`.
    pub(crate) fn of_dialog(dialog: &Value) -> Self {
        let sampler = &dialog["sampler"];
        let context = &dialog["context"];
        let penalties = &sampler["token-penalty"];
        let mut sampling = SamplingChoices {
            repetition_penalty: number(&penalties["repetition-penalty"], REPETITION_PENALTIES),
            repetition_window: window(&penalties["penalize-last-n"]),
            presence_penalty: number(&penalties["presence-penalty"], PENALTIES),
            frequency_penalty: number(&penalties["frequency-penalty"], PENALTIES),
            ..basic(&sampler["temp"], &sampler["top-k"], &sampler["top-p"])
        };
        // A greedy bundle is marked in either way. As a temperature, a request can overrule that.
        if sampling.top_k.take_if(|top_k| *top_k == 1).is_some() || sampler["greedy"] == true {
            sampling.temperature = Some(0.0);
        }
        let end_tokens = [tokens(&context["eos-token"]), tokens(&context["eot-token"])].concat();
        Self { sampling, end_tokens, unsupported: Vec::new() }
    }
}

const PENALTIES: RangeInclusive<f32> = -2.0..=2.0;
const REPETITION_PENALTIES: RangeInclusive<f32> = 0.01..=100.0;

fn basic(temperature: &Value, top_k: &Value, top_p: &Value) -> SamplingChoices {
    SamplingChoices {
        temperature: number(temperature, 0.0..=100.0),
        top_k: number(top_k, -1.0..=i32::MAX as f32).map(|top_k| top_k as usize),
        top_p: number(top_p, f32::MIN_POSITIVE..=1.0),
        ..SamplingChoices::default()
    }
}

fn number(value: &Value, range: RangeInclusive<f32>) -> Option<f32> {
    value.as_f64().map(|number| number as f32).filter(|number| range.contains(number))
}

/// A negative length stands for the whole context.
fn window(value: &Value) -> Option<usize> {
    value.as_i64().map(|length| length.try_into().unwrap_or(usize::MAX))
}

/// One token id, or a list of them.
fn tokens(value: &Value) -> Vec<Token> {
    let ids = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    ids.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_checkpoints_generation_config_overrules_its_config_and_nonsense_counts_as_unset() {
        let config = json!({"eos_token_id": [1, 2]});
        let generation =
            json!({"eos_token_id": [3, 4], "temperature": 0.5, "top_k": -1, "top_p": 7, "min_p": "x"});
        let Defaults { sampling, end_tokens, .. } = Defaults::of_checkpoint(&config, &generation);
        assert_eq!(
            sampling,
            SamplingChoices { temperature: Some(0.5), top_k: Some(0), ..Default::default() }
        );
        assert_eq!(end_tokens, [3, 4]);
        assert_eq!(Defaults::of_checkpoint(&config, &Value::Null).end_tokens, [1, 2]);
    }

    #[test]
    fn a_greedy_bundle_has_a_temperature_of_0() {
        let sampling = |sampler| Defaults::of_dialog(&json!({"sampler": sampler})).sampling;
        let greedy = SamplingChoices { temperature: Some(0.0), ..Default::default() };
        assert_eq!(sampling(json!({"temp": 0.8, "top-k": 1})), greedy);
        assert_eq!(sampling(json!({"temp": 0.8, "greedy": true})), greedy);
        assert_eq!(sampling(json!({"temp": 0.75, "top-k": 20})).top_k, Some(20));
    }

    #[test]
    fn a_sampler_that_we_lack_is_named() {
        let values = json!({"general.sampling.mirostat": 2, "general.sampling.xtc_probability": 0.0});
        assert_eq!(Defaults::of_header(&values).unsupported, ["mirostat"]);
    }
}
