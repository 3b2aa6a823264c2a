//! A request for text, and the checks that need no model.

use std::time::Instant;

use crate::{
    host::{
        error::{Error, RefusalKind, at_least_one, in_range},
        registry::ModelChoice,
    },
    shared::job::{Answer, Chat, Message, PromptInput, SamplingChoices, Token},
};

/// The most choices for all prompts together. docs/limits.md states these limits.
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
    /// It is cut to the room that the prompt leaves, which is also the default.
    pub max_tokens: Option<usize>,
    /// What is not set here is the model's own default.
    pub sampling: SamplingChoices,
    /// Each number, from -100 to 100, is added to its token's logit.
    pub logit_bias: Vec<(Token, f32)>,
    /// Makes sampling repeatable.
    pub seed: Option<u64>,
    /// A reply ends before the first of these to appear.
    pub stop: Vec<String>,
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
        at_least_one("max_tokens", self.max_tokens)?;
        at_least_one("nctx", self.model.nctx)?;
        in_range("top_logprobs", self.top_logprobs, 0..=MAX_TOP_LOGPROBS)?;
        for input in &self.inputs {
            if let PromptInput::Chat(chat) = input {
                self.check_against(chat)?;
            }
        }
        Ok(self)
    }

    /// Refuses what would end a constrained reply where it is not whole, or never let it end.
    fn check_against(&self, chat: &Chat) -> Result<(), Error> {
        let refuse = |param, complaint| Err(RefusalKind::Invalid.of(param, complaint));
        if chat.messages.is_empty() {
            return refuse("messages", "must not be empty");
        }
        if !self.stop.is_empty() && chat.answer != Answer::Free {
            return refuse("stop", "cannot be combined with a format, a grammar or a required call");
        }
        if self.ignore_eos && (chat.answer != Answer::Free || !chat.tools.is_empty()) {
            return refuse("ignore_eos", "cannot be combined with a format, a grammar or tools");
        }
        Ok(())
    }
}

/// As in GenieX, a negative temperature is greedy, and a repetition penalty of 0 is none.
fn checked_sampling(sampling: SamplingChoices) -> Result<SamplingChoices, Error> {
    let temperature = sampling.temperature.map(|temperature| temperature.max(0.0));
    let repetition_penalty =
        sampling.repetition_penalty.map(|penalty| if penalty == 0.0 { 1.0 } else { penalty });
    Ok(SamplingChoices {
        temperature: in_range("temperature", temperature, 0.0..=2.0)?,
        top_p: in_range("top_p", sampling.top_p, 0.0..=1.0)?,
        min_p: in_range("min_p", sampling.min_p, 0.0..=1.0)?,
        presence_penalty: in_range("presence_penalty", sampling.presence_penalty, -2.0..=2.0)?,
        frequency_penalty: in_range("frequency_penalty", sampling.frequency_penalty, -2.0..=2.0)?,
        repetition_penalty: in_range("repetition_penalty", repetition_penalty, 0.01..=100.0)?,
        ..sampling
    })
}
