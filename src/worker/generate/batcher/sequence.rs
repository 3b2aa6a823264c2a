//! A job as the batcher sees it.

use std::collections::BTreeSet;

use crate::{
    shared::job::{AdapterMix, GenerateJob, JobId, Purpose, Scope, Span, Stage, Token, is_stand_in},
    worker::generate::cache::WORTH_KEEPING,
};

/// The output for which admission keeps room. Reserving a job's whole limit would run jobs with no
/// limit one at a time; reserving nothing would admit a job only to preempt it.
const HEADROOM: usize = 128;

#[derive(Debug)]
pub(super) struct Sequence {
    pub id: JobId,
    pub scope: Scope,
    pub adapters: AdapterMix,
    /// The prompt, then the tokens generated.
    pub tokens: Vec<Token>,
    pub prompt_length: usize,
    pub final_length: usize,
    pub spans: Vec<Span>,
    /// The first token whose logits are still wanted. For most jobs it is the prompt's last.
    pub next_wanted: usize,
    pub purpose: Purpose,
    pub is_greedy: bool,
    pub started: bool,
    /// A decode stage is whole from its admission on: if preempted, it computes its prompt again.
    pub stage: Stage,
    /// The lengths at which a chunk must end, for another job to go on from there.
    pub stops: BTreeSet<usize>,
    /// Tokens to try after the last, in the next step.
    pub draft: Vec<Token>,
    /// Where its chunk of this step begins, if that has a draft.
    pub draft_start: Option<usize>,
    /// Whether it has sampled a token since it was last admitted.
    pub is_streaming: bool,
    /// Whether its next token is still being chosen. It has no share of a step meanwhile.
    pub is_choosing: bool,
}

impl Sequence {
    pub(super) fn new(id: JobId, job: &GenerateJob, stage: Stage) -> Self {
        let (prompt_length, output) = match stage {
            Stage::Prefill(_) => (job.prompt.len() - 1, 0),
            _ => (job.prompt.len(), job.max_tokens),
        };
        Self {
            id,
            scope: job.scope,
            adapters: job.adapters.clone(),
            tokens: job.prompt[..prompt_length].to_vec(),
            prompt_length,
            final_length: prompt_length + output,
            spans: job.media.spans.clone(),
            next_wanted: if job.outputs.reads_prompt() { 0 } else { prompt_length - 1 },
            purpose: job.purpose,
            is_greedy: job.takes_highest_logit(),
            started: false,
            stage,
            stops: BTreeSet::new(),
            draft: Vec::new(),
            draft_start: None,
            is_streaming: false,
            is_choosing: false,
        }
    }

    /// A prompt of a client's own vectors has no tokens to be known by.
    pub(super) fn uses_cache(&self) -> bool {
        self.purpose == Purpose::Answer && !is_stand_in(self.tokens[self.prompt_length - 1])
    }

    pub(super) fn reservation(&self) -> usize {
        self.final_length.min(self.tokens.len() + HEADROOM)
    }

    /// The first span that is not whole among so many of its tokens.
    pub(super) fn next_span(&self, length: usize) -> Option<&Span> {
        self.spans.iter().find(|span| span.tokens.end > length)
    }

    pub(super) fn wants_prompt_logits(&self) -> bool {
        self.next_wanted + 1 < self.prompt_length
    }

    /// The tokens to look for in the cache, which gives no logits.
    pub(super) fn reusable(&self) -> &[Token] {
        if self.wants_prompt_logits() { &self.tokens[..=self.next_wanted] } else { &self.tokens }
    }

    /// Where later prompts are likely to part from this one, beyond the `held` tokens: after the
    /// system prompt, at the `branch` from an earlier prompt, and after the last message, as
    /// templates render a reply otherwise once it is in the past.
    pub(super) fn checkpoints(&self, end_tokens: &[Token], held: usize, branch: usize) -> BTreeSet<usize> {
        let last = self.prompt_length - 1;
        let ends = || (WORTH_KEEPING..=last).filter(|&length| end_tokens.contains(&self.tokens[length - 1]));
        let places = BTreeSet::from([ends().next().unwrap_or(0), branch, ends().next_back().unwrap_or(last)]);
        let mut checkpoints = BTreeSet::new();
        for place in places {
            if place >= checkpoints.last().unwrap_or(&held) + WORTH_KEEPING {
                checkpoints.insert(place);
            }
        }
        checkpoints
    }
}
