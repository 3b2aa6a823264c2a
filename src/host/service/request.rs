//! A request for text, and the checks that need no model.

use std::{mem::take, time::Instant};

use crate::{
    host::{
        error::{Error, RefusalKind, at_least_one, at_most, in_range},
        registry::ModelChoice,
    },
    shared::job::{Answer, Chat, ExtraSamplers, Message, PromptInput, SamplingChoices, Token},
};

/// The most choices for all prompts together. docs/reference/limits.md states these limits.
pub(crate) const MAX_CHOICES: usize = 128;
pub(crate) const MAX_TOP_LOGPROBS: usize = 20;
const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;

/// What [`Service::generate`](crate::Service::generate) is asked. Start from [`Self::chat`] or [`Self::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GenerateRequest {
    /// The model, and how it is to run.
    pub model: ModelChoice,
    /// The prompts. Each gets `n` choices.
    pub inputs: Vec<PromptInput>,
    /// The choices for each prompt. They share one prefill.
    pub n: usize,
    /// It is cut to the room that the prompt leaves, which is also the default. With 0, the prompt is only
    /// evaluated, and so cached or scored.
    pub max_tokens: Option<usize>,
    /// No end token is sampled before the reply has so many tokens.
    pub min_tokens: usize,
    /// What is not set here is the model's own default.
    pub sampling: SamplingChoices,
    /// The less usual samplers.
    pub extra_samplers: ExtraSamplers,
    /// Each number, from -100 to 100, is added to its token's logit.
    pub logit_bias: Vec<(Token, f32)>,
    /// Makes sampling repeatable.
    pub seed: Option<u64>,
    /// A reply ends before the first of these to appear.
    pub stop: Vec<String>,
    /// Tokens that end a reply as the model's own end tokens do.
    pub stop_tokens: Vec<Token>,
    /// Never sample an end token, so that the reply runs to its limit.
    pub ignore_eos: bool,
    /// What the reply is expected to be. It changes only the speed.
    pub prediction: Option<String>,
    /// Give each token's log-probability, and those of this many of the likeliest tokens.
    pub top_logprobs: Option<usize>,
    /// With `top_logprobs`, give those of the prompt's tokens first.
    pub prompt_logprobs: bool,
    /// Whether parts come as they are generated. Otherwise they all come at the end, and the request can be
    /// run again if its engine dies.
    pub stream: bool,
    /// The time to the first token counts from here.
    pub(super) arrived: Instant,
}

impl GenerateRequest {
    /// Asks for one streamed choice for each input.
    pub fn new(inputs: Vec<PromptInput>) -> Self {
        Self {
            model: ModelChoice::default(),
            inputs,
            n: 1,
            max_tokens: None,
            min_tokens: 0,
            extra_samplers: ExtraSamplers::default(),
            stop_tokens: Vec::new(),
            sampling: SamplingChoices::default(),
            logit_bias: Vec::new(),
            seed: None,
            stop: Vec::new(),
            ignore_eos: false,
            prediction: None,
            top_logprobs: None,
            prompt_logprobs: false,
            stream: true,
            arrived: Instant::now(),
        }
    }

    /// Asks for the next reply in a chat.
    pub fn chat(messages: Vec<Message>) -> Self {
        Self::new(vec![PromptInput::Chat(Box::new(Chat::new(messages)))])
    }

    pub(super) fn checked(mut self) -> Result<Self, Error> {
        self.sampling = checked_sampling(self.sampling)?;
        for &(token, bias) in &self.logit_bias {
            if token < 0 {
                return Err(
                    RefusalKind::Invalid.of("logit_bias", format_args!("takes token ids, not `{token}`"))
                );
            }
            in_range("logit_bias", Some(bias), -100.0..=100.0)?;
        }
        if self.stop.len() > MAX_STOPS
            || self.stop.iter().any(|stop| !(1..=MAX_STOP_BYTES).contains(&stop.len()))
        {
            let complaint = format_args!("takes up to {MAX_STOPS} strings of 1 to {MAX_STOP_BYTES} bytes");
            return Err(RefusalKind::Invalid.of("stop", complaint));
        }
        at_least_one("inputs", Some(self.inputs.len()))?;
        in_range("n", Some(self.n), 1..=MAX_CHOICES / self.inputs.len())?;
        check_extra_samplers(&self.extra_samplers)?;
        at_most("stop_token_ids", self.stop_tokens.len(), MAX_STOPS, "tokens")?;
        at_least_one("nctx", self.model.nctx)?;
        in_range("top_logprobs", self.top_logprobs, 0..=MAX_TOP_LOGPROBS)?;
        for input in &self.inputs {
            if let PromptInput::Chat(chat) = input {
                check_chat(chat)?;
            }
        }
        Ok(self)
    }

    /// Takes out what would end a constrained reply where it is not whole, or never let it end. Gives a
    /// warning for each.
    pub(super) fn fit_to_constraints(&mut self) -> Vec<String> {
        let chats = self
            .inputs
            .iter()
            .filter_map(|input| if let PromptInput::Chat(chat) = input { Some(chat) } else { None });
        let has_grammar = self.inputs.iter().any(|input| matches!(input, PromptInput::WithGrammar(..)));
        let is_bound = has_grammar || chats.clone().any(|chat| chat.answer != Answer::Free);
        let may_call = is_bound || chats.clone().any(|chat| !chat.tools.is_empty());
        let dropped = [
            ("stop", is_bound && !take(&mut self.stop).is_empty()),
            ("stop_token_ids", may_call && !take(&mut self.stop_tokens).is_empty()),
            ("min_tokens", may_call && take(&mut self.min_tokens) > 0),
            ("ignore_eos", may_call && take(&mut self.ignore_eos)),
        ];
        let params = dropped.into_iter().filter(|&(_, is_dropped)| is_dropped);
        params
            .map(|(param, _)| format!("`{param}` does not apply: a format or a call ends where it is whole"))
            .collect()
    }
}

fn check_chat(chat: &Chat) -> Result<(), Error> {
    if chat.messages.is_empty() {
        return Err(RefusalKind::Invalid.of("messages", "must not be empty"));
    }
    if chat.continues && chat.answer != Answer::Free {
        let complaint = "cannot be combined with a format, a grammar or a required call";
        return Err(RefusalKind::Invalid.of("continue_final_message", complaint));
    }
    Ok(())
}

fn check_extra_samplers(extra: &ExtraSamplers) -> Result<(), Error> {
    let dry = extra.dry.as_ref();
    for (param, value, most) in [
        ("typical_p", extra.typical_p, 1.0),
        ("top_n_sigma", extra.top_n_sigma, 100.0),
        ("top_a", extra.top_a, 1.0),
        ("xtc_probability", extra.xtc.map(|xtc| xtc.0), 1.0),
        ("xtc_threshold", extra.xtc.map(|xtc| xtc.1), 1.0),
        ("dynatemp_range", extra.dynamic_temperature.map(|dynamic| dynamic.0), 100.0),
        ("dynatemp_exponent", extra.dynamic_temperature.map(|dynamic| dynamic.1), 100.0),
        ("mirostat_tau", extra.mirostat.map(|mirostat| mirostat.0), 100.0),
        ("mirostat_eta", extra.mirostat.map(|mirostat| mirostat.1), 1.0),
        ("dry_multiplier", dry.map(|dry| dry.multiplier), 100.0),
        ("dry_base", dry.map(|dry| dry.base), 100.0),
    ] {
        in_range(param, value, 0.0..=most)?;
    }
    at_most("dry_sequence_breakers", dry.map_or(0, |dry| dry.breakers.len()), MAX_STOPS, "strings")
}

/// As in GenieX, a negative temperature is greedy, and a repetition penalty of 0 is none.
fn checked_sampling(sampling: SamplingChoices) -> Result<SamplingChoices, Error> {
    let temperature = sampling.temperature.map(|temperature| temperature.max(0.0));
    let repetition_penalty =
        sampling.repetition_penalty.map(|penalty| if penalty == 0.0 { 1.0 } else { penalty });
    Ok(SamplingChoices {
        temperature: in_range("temperature", temperature, 0.0..=100.0)?,
        top_p: in_range("top_p", sampling.top_p, 0.0..=1.0)?,
        min_p: in_range("min_p", sampling.min_p, 0.0..=1.0)?,
        presence_penalty: in_range("presence_penalty", sampling.presence_penalty, -2.0..=2.0)?,
        frequency_penalty: in_range("frequency_penalty", sampling.frequency_penalty, -2.0..=2.0)?,
        repetition_penalty: in_range("repetition_penalty", repetition_penalty, 0.01..=100.0)?,
        ..sampling
    })
}
