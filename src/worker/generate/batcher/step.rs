//! What the batcher plans for an engine to do.

use std::ops::Range;

use crate::{
    shared::job::{AdapterMix, Handover, JobId, Scope, Span, Token},
    worker::{
        engine::{Chunk, Slot},
        generate::cache::{Edit, Recall},
    },
};

/// A slot's sequence, on its way to or from a file.
#[derive(Debug)]
pub(crate) struct Transfer {
    pub job: JobId,
    pub slot: Slot,
    pub file: Handover,
}

/// What a row of logits is for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RowUse {
    /// The job reports on the logits after its prompt's token at this index, which is not the last.
    Prompt(JobId, usize),
    /// The job samples its next token. Before the step is settled, it must be given that token, be
    /// told to wait for it, or be removed.
    Sample(JobId),
    /// Like `Sample`, for a job whose prompt ends with the span that the step appends. It is the step's last row.
    SampleAfterSpan(JobId),
    /// The logits follow this token of a draft. The job samples from them if it has just sampled that token.
    Drafted(JobId, Token),
}

/// The engine makes the edits, restores or recalls, begins to encode, appends, evaluates the chunks, and saves.
#[derive(Debug, Default)]
pub(crate) struct Step {
    /// Jobs that run for the first time, each with its count of cached tokens.
    pub started: Vec<(JobId, usize)>,
    /// What the jobs that it admits found cached.
    pub reused: Vec<(Scope, Vec<Token>)>,
    pub edits: Vec<Edit>,
    /// The sequence that another engine prefilled for a job.
    pub restore: Option<Transfer>,
    /// A saved prefix to bring back. Its job has no chunk until the next step.
    pub recall: Option<(JobId, Slot, Recall)>,
    /// A span for the encoder to begin on.
    pub encode: Option<(JobId, Slot, Span)>,
    /// Some of the tokens of the span that has been encoded.
    pub append: Option<(JobId, Slot, Span, Range<usize>)>,
    /// What the appended tokens and the chunks are computed with.
    pub adapters: AdapterMix,
    pub chunks: Vec<Chunk>,
    /// One for each row of logits that the chunks ask for, in order, and then one for any that the span gives.
    pub rows: Vec<RowUse>,
    /// Benchmark jobs that reach their depth, each with that depth.
    pub at_depth: Vec<(JobId, usize)>,
    /// Prefill stages that are done. Before the next step, each is removed.
    pub saves: Vec<Transfer>,
}

impl Step {
    /// Whether it brings no job any further, because all of them wait for another thread.
    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.append.is_none() && self.recall.is_none() && self.restore.is_none()
    }
}

/// A job that has just been given a token, and could take a draft of up to `room` more.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stream<'a> {
    pub job: JobId,
    pub slot: Slot,
    pub tokens: &'a [Token],
    pub room: usize,
}
