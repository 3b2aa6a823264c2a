//! The two kinds of work that an engine is given.

use serde::{Deserialize, Serialize};

use super::{
    AdapterMix, ExtraSamplers, Handover, Media, OutputRequest, ReplyFormat, Sampling, Scope, Speculation,
    Token,
};
use crate::shared::device::PowerMode;

/// Ids rise in order of arrival, so they also order the queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct JobId(pub u64);

/// Work for an engine. Its kind matches the kind of the engine's model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Job {
    Generate(Box<GenerateJob>),
    Embed(EmbedJob),
}

impl Job {
    pub(crate) fn into_generate(self) -> Option<GenerateJob> {
        if let Self::Generate(job) = self { Some(*job) } else { None }
    }

    pub(crate) fn into_embed(self) -> Option<EmbedJob> {
        if let Self::Embed(job) = self { Some(job) } else { None }
    }

    pub(crate) fn purpose(&self) -> Purpose {
        match self {
            Self::Generate(job) => job.purpose,
            Self::Embed(job) => job.purpose,
        }
    }

    pub(crate) fn only_stage(&self) -> Option<&Stage> {
        if let Self::Generate(job) = self { job.only_stage.as_ref() } else { None }
    }

    pub(crate) fn prompt_tokens(&self) -> usize {
        match self {
            Self::Generate(job) => job.prompt.len(),
            Self::Embed(job) => job.texts.iter().map(Vec::len).sum(),
        }
    }

    /// Whether it may take a millisecond or more to copy.
    pub(crate) fn is_large(&self) -> bool {
        self.prompt_tokens() > 1 << 16 || matches!(self, Self::Generate(job) if job.media.bytes() > 0)
    }

    /// Whether one engine can prefill it for another. The second evaluates the prompt's last token,
    /// so there must be an earlier one, and it gets nothing of the first but the cache's cells.
    pub(crate) fn can_be_split(&self) -> bool {
        let Self::Generate(job) = self else { return false };
        job.prompt.len() > 1
            && job.only_stage.is_none()
            && job.media.spans.is_empty()
            && !job.outputs.reads_prompt()
            && job.purpose.depth() == 0
    }
}

impl From<GenerateJob> for Job {
    fn from(job: GenerateJob) -> Self {
        Self::Generate(Box::new(job))
    }
}

/// Gives one vector for each text, in order. There is at least one text, and each fits the context.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct EmbedJob {
    pub texts: Vec<Vec<Token>>,
    pub purpose: Purpose,
}

/// Continues a prompt. The prompt is not empty, `max_tokens` is at least 1, and together they fit
/// the model's context.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GenerateJob {
    pub prompt: Vec<Token>,
    pub max_tokens: usize,
    pub sampling: Sampling,
    pub stop: Vec<String>,
    /// Tokens that end the reply as the model's own end tokens do.
    pub stop_tokens: Vec<Token>,
    /// No end token is sampled before the reply has so many tokens.
    pub min_tokens: usize,
    pub ignore_eos: bool,
    pub format: ReplyFormat,
    pub purpose: Purpose,
    /// Empty if `outputs` asks about the prompt's own tokens.
    pub media: Media,
    pub outputs: OutputRequest,
    pub scope: Scope,
    pub adapters: AdapterMix,
    pub speculation: Option<Speculation>,
    /// `None` leaves an NPU in its default mode.
    pub power_mode: Option<PowerMode>,
    /// For a job that saves its sequence to a client's file or restores it from one: that half of a split job.
    pub only_stage: Option<Stage>,
}

impl GenerateJob {
    /// Whether each token is the one with the model's highest logit, and nothing else is asked of the logits.
    pub(crate) fn takes_highest_logit(&self) -> bool {
        let Sampling { temperature, top_k, presence_penalty, frequency_penalty, repetition_penalty, .. } =
            self.sampling;
        (temperature == 0.0 || top_k == 1)
            && [presence_penalty, frequency_penalty, repetition_penalty] == [0.0, 0.0, 1.0]
            && self.sampling.bias.is_empty()
            && self.sampling.extra == ExtraSamplers::default()
            && !self.ignore_eos
            && self.min_tokens == 0
            && self.format.constraint.is_none()
            && self.outputs == OutputRequest::Text
    }

    /// A client's job, with free text, the default sampling and no speculation.
    pub(crate) fn new(prompt: Vec<Token>, max_tokens: usize) -> Self {
        Self {
            prompt,
            max_tokens,
            sampling: Sampling::default(),
            stop: Vec::new(),
            stop_tokens: Vec::new(),
            min_tokens: 0,
            ignore_eos: false,
            format: ReplyFormat::default(),
            purpose: Purpose::Answer,
            media: Media::default(),
            outputs: OutputRequest::Text,
            scope: Scope::default(),
            adapters: AdapterMix::default(),
            speculation: None,
            power_mode: None,
            only_stage: None,
        }
    }
}

/// The part of a job that one engine does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Whole,
    /// Evaluates all of the prompt but its last token, and saves the sequence to this file, which exists.
    Prefill(Handover),
    /// Restores the sequence from this file, and goes on from there.
    Decode(Handover),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// A client's request.
    Answer,
    /// A warm-up. It neither reads nor feeds the prompt cache, and stays out of the request metrics.
    Probe,
    /// A benchmark's job, which is kept out of the cache and the metrics too. It runs under an exclusive
    /// lease, and those of one engine begin to decode together.
    Bench {
        /// So many tokens of its prompt are evaluated before its clock starts, and count as cached.
        depth: usize,
    },
}

impl Purpose {
    pub(crate) fn is_bench(self) -> bool {
        matches!(self, Self::Bench { .. })
    }

    pub(crate) fn depth(self) -> usize {
        if let Self::Bench { depth } = self { depth } else { 0 }
    }
}
