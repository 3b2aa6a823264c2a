//! The Rust side of `drafter.cpp`: llama.cpp's n-gram drafters, and its EAGLE3 and MTP heads.

use std::{
    ffi::{c_char, c_void},
    ptr,
};

use llama_cpp_sys_2 as sys;

use super::{
    Context, LlamaError, Model, Row, c_string,
    shim::{Sink, call},
};
use crate::shared::job::{DraftKind, DraftModel, Token};

#[repr(C)]
struct RawDraft {
    sequence: sys::llama_seq_id,
    tokens: *const Token,
    length: usize,
    position: sys::llama_pos,
    out: *mut Token,
    count: usize,
}

#[repr(C)]
struct RawRow(Token, sys::llama_seq_id, sys::llama_pos);

unsafe extern "C" {
    fn snapserve_check_vocabulary(
        target: *const sys::llama_model,
        draft: *const sys::llama_model,
        sink: Sink,
    ) -> bool;
    fn snapserve_drafter_new(
        types: *const c_char,
        target: *mut sys::llama_context,
        draft: *mut sys::llama_context,
        longest: i32,
        least_probability: f32,
        out: *mut *mut c_void,
        sink: Sink,
    ) -> bool;
    fn snapserve_drafter_free(drafter: *mut c_void);
    fn snapserve_drafter_begin(drafter: *mut c_void, tokens: *const Token, length: usize, sink: Sink)
    -> bool;
    fn snapserve_drafter_follow(drafter: *mut c_void, rows: *const RawRow, count: usize, sink: Sink) -> bool;
    fn snapserve_drafter_draft(drafter: *mut c_void, drafts: *mut RawDraft, count: usize, sink: Sink)
    -> bool;
    fn snapserve_drafter_accept(drafter: *mut c_void, sequence: sys::llama_seq_id, accepted: u16);
}

/// Refuses a draft model that is not of this kind, or not for this target. llama.cpp would abort.
pub(crate) fn check_pair(target: &Model, draft: &Model, kind: DraftKind) -> Result<(), LlamaError> {
    // SAFETY: both models are alive.
    call(|sink| unsafe { snapserve_check_vocabulary(target.as_ptr(), draft.as_ptr(), sink) })?;
    let complaint = match (kind, draft.draft_kind()) {
        (DraftKind::Simple, DraftKind::Eagle3) => "it is an EAGLE3 head, which needs `draft-eagle3`",
        (DraftKind::Simple, _) if draft.pooling().is_some() => "it is an embedding model",
        (DraftKind::Eagle3, own) if own != kind => "it is no EAGLE3 head",
        (DraftKind::Mtp, own) if own != kind => "it has no MTP head",
        (DraftKind::Eagle3, _)
            if draft.setting("target_hidden_size") != Some(target.n_embd().to_string()) =>
        {
            "it is the head of a model of another width"
        }
        (DraftKind::Mtp, _) if draft.dimensions() != target.dimensions() => {
            "it is the head of a model of another width"
        }
        _ => return Ok(()),
    };
    Err(LlamaError(complaint.into()))
}

struct Drafter(*mut c_void);

impl Drafter {
    /// The contexts are null, or outlive it.
    fn new(
        types: &str,
        [target, draft]: [*mut sys::llama_context; 2],
        (longest, percent): (usize, u8),
    ) -> Result<Self, LlamaError> {
        let (types, mut raw, least) = (c_string(types)?, ptr::null_mut(), f32::from(percent) / 100.0);
        // SAFETY: by the contract.
        call(|sink| unsafe {
            snapserve_drafter_new(types.as_ptr(), target, draft, longest as i32, least, &mut raw, sink)
        })?;
        Ok(Self(raw))
    }

    /// Up to so many tokens for each row, which is the last of its tokens.
    fn draft(&mut self, wanted: &[(Row, &[Token], usize)]) -> Vec<Vec<Token>> {
        let mut drafts = Vec::from_iter(wanted.iter().map(|&(.., count)| vec![0; count]));
        let raw = |((row, tokens, count), out): (&(Row, &[Token], usize), &mut Vec<Token>)| RawDraft {
            sequence: row.sequence as sys::llama_seq_id,
            tokens: tokens.as_ptr(),
            length: tokens.len(),
            position: row.position as sys::llama_pos,
            out: out.as_mut_ptr(),
            count: *count,
        };
        let mut raw = Vec::from_iter(wanted.iter().zip(&mut drafts).map(raw));
        // SAFETY: each pointer has its length with it, and no list of tokens is empty.
        let done = call(|sink| unsafe { snapserve_drafter_draft(self.0, raw.as_mut_ptr(), raw.len(), sink) });
        drafts
            .iter_mut()
            .zip(raw)
            .for_each(|(draft, raw)| draft.truncate(done.as_ref().map_or(0, |_| raw.count)));
        drafts
    }
}

impl Drop for Drafter {
    fn drop(&mut self) {
        // SAFETY: the drafter is ours, and nothing uses it after this.
        unsafe { snapserve_drafter_free(self.0) };
    }
}

/// A chain of n-gram drafters, for one reply.
pub(crate) struct Ngrams(Drafter);

impl Ngrams {
    pub(crate) fn new(types: &[String], prompt: &[Token]) -> Result<Self, LlamaError> {
        let drafter = Drafter::new(&types.join(","), [ptr::null_mut(); 2], (0, 0))?;
        // SAFETY: the drafter is alive, and the length is the prompt's.
        call(|sink| unsafe { snapserve_drafter_begin(drafter.0, prompt.as_ptr(), prompt.len(), sink) })?;
        Ok(Self(drafter))
    }

    /// `tokens` are the prompt and at least one more, and they only ever grow.
    pub(crate) fn draft(&mut self, tokens: &[Token], count: usize) -> Vec<Token> {
        let row = Row {
            token: tokens[tokens.len() - 1],
            sequence: 0,
            position: tokens.len() - 1,
            wants_logits: false,
        };
        self.0.draft(&[(row, tokens, count)]).remove(0)
    }
}

/// A head's cache may lack any part of a sequence. That makes its drafts worse, and nothing else.
pub(crate) struct Head<'model> {
    drafter: Drafter,
    context: Context<'model>,
    /// Which sequences it has ever drafted for. llama.cpp takes word of a draft only for those.
    has_drafted: Vec<bool>,
}

impl<'model> Head<'model> {
    /// It must be dropped before `target`.
    pub(crate) fn new(
        target: &Context<'model>,
        model: &'model Model,
        spec: &DraftModel,
    ) -> Result<Self, LlamaError> {
        let context = target.for_drafts(model, spec.kind)?;
        let contexts = [target.raw.as_ptr(), context.raw.as_ptr()];
        let drafter = Drafter::new(
            spec.kind.name(),
            contexts,
            (spec.head_limits.draft_tokens, spec.head_limits.draft_p_min_percent),
        )?;
        Ok(Self { drafter, has_drafted: vec![false; context.shape.sequences], context })
    }

    pub(crate) fn context(&mut self) -> &mut Context<'model> {
        &mut self.context
    }

    /// Takes in the rows that the target has just evaluated, each sequence's together.
    pub(crate) fn follow(&mut self, rows: &[Row]) {
        let id = |row: &Row| self.context.sequence_id(row.sequence);
        let raw =
            Vec::from_iter(rows.iter().map(|row| RawRow(row.token, id(row), row.position as sys::llama_pos)));
        // SAFETY: the rows are the target's last batch.
        if call(|sink| unsafe { snapserve_drafter_follow(self.drafter.0, raw.as_ptr(), raw.len(), sink) })
            .is_err()
        {
            // There was a gap or no room, and an empty sequence may begin anywhere.
            rows.iter().for_each(|row| _ = self.context.truncate(row.sequence, 0));
        }
    }

    /// Up to so many tokens after each row, which the target has yet to evaluate.
    pub(crate) fn draft(&mut self, wanted: &[(Row, usize)]) -> Vec<Vec<Token>> {
        let asked = wanted.iter().map(|(row, count)| (*row, std::slice::from_ref(&row.token), *count));
        let drafts = self.drafter.draft(&Vec::from_iter(asked));
        for ((row, _), draft) in wanted.iter().zip(&drafts) {
            self.has_drafted[row.sequence] |= !draft.is_empty();
            _ = self.context.truncate(row.sequence, row.position);
        }
        drafts
    }

    /// The sequence goes on after so many of the draft in the last batch.
    pub(crate) fn accept(&mut self, sequence: usize, accepted: usize) {
        if self.has_drafted[sequence] {
            // SAFETY: the drafter is alive, and has drafted for that sequence.
            unsafe {
                snapserve_drafter_accept(self.drafter.0, self.context.sequence_id(sequence), accepted as u16)
            };
        }
    }
}
