//! The Rust side of `drafter.cpp`: llama.cpp's n-gram drafters, and its EAGLE3 and MTP heads.

use std::{
    ffi::{c_char, c_void},
    ptr,
    rc::Rc,
};

use llama_cpp_sys_2 as sys;

use super::{
    Context, GgufModel, LlamaError, Row,
    context::RawContext,
    error::c_string,
    shim::{Sink, call},
};
use crate::shared::job::{DraftKind, DraftModel, HeadLimits, Token};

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
        draft_p_min: f32,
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
pub(crate) fn check_pair(target: &GgufModel, draft: &GgufModel, kind: DraftKind) -> Result<(), LlamaError> {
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

struct Drafter {
    raw: *mut c_void,
    /// For a head, its context. That keeps its target's, and llama.cpp points to both.
    _context: Option<Rc<RawContext>>,
}

impl Drafter {
    /// A head has its target's context and its own, which must have been made [for it](Context::for_drafts).
    fn new(
        types: &str,
        contexts: Option<(&Context, &Context)>,
        limits: HeadLimits,
    ) -> Result<Self, LlamaError> {
        assert!(contexts.is_none_or(|(target, own)| own.drafts_for(target)));
        let types = c_string(types)?;
        let target = contexts.map_or(ptr::null_mut(), |(target, _)| target.raw.as_ptr());
        let own = contexts.map_or(ptr::null_mut(), |(_, own)| own.raw.as_ptr());
        let longest = limits.draft_tokens as i32;
        let draft_p_min = f32::from(limits.draft_p_min_percent) / 100.0;
        let mut raw = ptr::null_mut();
        // SAFETY: the contexts are null, or the drafter keeps them alive.
        call(|sink| unsafe {
            snapserve_drafter_new(types.as_ptr(), target, own, longest, draft_p_min, &mut raw, sink)
        })?;
        Ok(Self { raw, _context: contexts.map(|(_, own)| own.raw.clone()) })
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
        let done =
            call(|sink| unsafe { snapserve_drafter_draft(self.raw, raw.as_mut_ptr(), raw.len(), sink) });
        for (draft, raw) in drafts.iter_mut().zip(raw) {
            draft.truncate(done.as_ref().map_or(0, |_| raw.count));
        }
        drafts
    }
}

impl Drop for Drafter {
    fn drop(&mut self) {
        // SAFETY: the drafter is ours, and nothing uses it after this.
        unsafe { snapserve_drafter_free(self.raw) };
    }
}

/// A chain of n-gram drafters, for one reply.
pub(crate) struct Ngrams(Drafter);

impl Ngrams {
    pub(crate) fn new(types: &[String], prompt: &[Token]) -> Result<Self, LlamaError> {
        let drafter = Drafter::new(&types.join(","), None, HeadLimits::default())?;
        // SAFETY: the drafter is alive, and the length is the prompt's.
        call(|sink| unsafe { snapserve_drafter_begin(drafter.raw, prompt.as_ptr(), prompt.len(), sink) })?;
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

/// An EAGLE3 or MTP head. Its cache may lack any part of a sequence. That makes its drafts worse, and nothing else.
pub(crate) struct Head<'model> {
    drafter: Drafter,
    context: Context<'model>,
    /// Which sequences it has ever drafted for. llama.cpp takes word of a draft only for those.
    has_drafted: Vec<bool>,
}

impl<'model> Head<'model> {
    pub(crate) fn new(
        target: &Context<'model>,
        model: &'model GgufModel,
        spec: &DraftModel,
    ) -> Result<Self, LlamaError> {
        let context = target.for_drafts(model, spec.kind)?;
        let drafter = Drafter::new(spec.kind.name(), Some((target, &context)), spec.head_limits)?;
        Ok(Self { drafter, has_drafted: vec![false; context.shape.sequences], context })
    }

    pub(crate) fn context(&mut self) -> &mut Context<'model> {
        &mut self.context
    }

    /// Takes in the batch that its target has just evaluated, in which each sequence's rows are together.
    pub(crate) fn follow(&mut self, target: &mut Context) {
        assert!(self.context.drafts_for(target), "a head follows its own target");
        let rows = &target.last_batch;
        let id = |row: &Row| self.context.sequence_id(row.sequence);
        let raw =
            Vec::from_iter(rows.iter().map(|row| RawRow(row.token, id(row), row.position as sys::llama_pos)));
        // SAFETY: the rows are the target's last batch.
        let follow =
            |sink| unsafe { snapserve_drafter_follow(self.drafter.raw, raw.as_ptr(), raw.len(), sink) };
        if self.context.computing(|| call(follow)).is_err() {
            // There was a gap or no room, and an empty sequence may begin anywhere.
            for row in rows {
                _ = self.context.truncate(row.sequence, 0);
            }
        }
    }

    /// Up to so many tokens after each row, which the target has yet to evaluate.
    pub(crate) fn draft(&mut self, wanted: &[(Row, usize)]) -> Vec<Vec<Token>> {
        let asked = wanted.iter().map(|(row, count)| (*row, std::slice::from_ref(&row.token), *count));
        assert!(wanted.iter().all(|(row, _)| row.sequence < self.has_drafted.len()));
        let drafts = self.context.computing(|| self.drafter.draft(&Vec::from_iter(asked)));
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
                snapserve_drafter_accept(
                    self.drafter.raw,
                    self.context.sequence_id(sequence),
                    accepted as u16,
                )
            };
        }
    }
}
