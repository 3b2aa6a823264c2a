//! Runs a draft model beside the model that it drafts for, which is its target.

use super::positions::Positions;
use crate::{
    shared::{
        ipc::EngineSpec,
        job::{DraftKind, DraftModel, Token, is_stand_in, prefix},
    },
    worker::{
        engine::decoder::{CacheEdit, DraftRequest, Slot},
        llama::{Context, DRAFT_BATCH, GgufModel, Head, LlamaError, Logits, Row},
    },
};

pub(super) enum DraftEngine<'model> {
    Simple(SmallModel<'model>),
    /// An EAGLE3 or MTP head, which must follow the target's steps in order to draft.
    Head {
        head: Head<'model>,
        is_following: bool,
    },
}

impl<'model> DraftEngine<'model> {
    pub(super) fn new(
        target: &Context<'model>,
        model: &'model GgufModel,
        draft: &DraftModel,
        spec: &EngineSpec,
    ) -> Result<Self, LlamaError> {
        Ok(match draft.kind {
            DraftKind::Simple => Self::Simple(SmallModel {
                context: target.for_drafts(model, draft.kind)?,
                can_rewind: model.can_rewind(),
                cells: spec.context,
                held: vec![Vec::new(); spec.slots],
            }),
            DraftKind::Eagle3 | DraftKind::Mtp => {
                Self::Head { head: Head::new(target, model, draft)?, is_following: false }
            }
        })
    }

    /// Does to its own cache what the target has done, at this position. `kept` is what an undo
    /// leaves of its chunk.
    pub(super) fn edit(&mut self, edit: CacheEdit, position: usize, kept: usize) {
        match (self, edit) {
            (Self::Simple(simple), CacheEdit::Truncate { slot, length: 0 }) => simple.cut(slot, 0),
            (Self::Simple(_), _) => {}
            (Self::Head { head, .. }, CacheEdit::Truncate { slot, .. }) => {
                _ = head.context().truncate(slot, position)
            }
            (Self::Head { head, .. }, CacheEdit::Share { from, to, .. }) => {
                _ = head.context().share(from, to, position)
            }
            (Self::Head { head, .. }, CacheEdit::Undo { slot, .. }) => {
                head.accept(slot, kept.saturating_sub(1));
                _ = head.context().truncate(slot, position);
            }
        }
    }

    pub(super) fn draft(
        &mut self,
        requests: &[DraftRequest],
        positions: &[Positions],
    ) -> Vec<Option<Vec<Token>>> {
        let last_row = |&DraftRequest { slot, tokens, count, .. }: &DraftRequest| {
            let position = positions[slot].after(tokens.len() - 1);
            (Row { token: tokens[tokens.len() - 1], sequence: slot, position, wants_logits: true }, count)
        };
        match self {
            Self::Simple(simple) => requests.iter().map(|request| simple.draft(request, requests)).collect(),
            Self::Head { head, .. } => {
                head.draft(&Vec::from_iter(requests.iter().map(last_row))).into_iter().map(Some).collect()
            }
        }
    }
}

/// A smaller model. It reads a sequence only when it is asked for a draft, so it costs nothing
/// while it is switched off, and it never adds to the time to the first token.
pub(super) struct SmallModel<'model> {
    context: Context<'model>,
    can_rewind: bool,
    cells: usize,
    /// The tokens in each slot. They are text alone, as a draft model has no projector.
    held: Vec<Vec<Token>>,
}

impl SmallModel<'_> {
    /// `all` are the step's requests. Other slots give up their cells if there are too few.
    fn draft(&mut self, request: &DraftRequest, all: &[DraftRequest]) -> Option<Vec<Token>> {
        let slot = request.slot;
        let text = Vec::from_iter(request.tokens.iter().copied().filter(|&token| !is_stand_in(token)));
        self.cut(slot, prefix::common(&self.held[slot], &text).min(text.len() - 1));
        let needed = text.len() + request.count - self.held[slot].len();
        for other in (0..self.held.len()).filter(|&other| all.iter().all(|request| request.slot != other)) {
            if self.spare_cells() < needed {
                self.cut(other, 0);
            }
        }
        if self.spare_cells() < needed {
            return None;
        }
        self.continue_after(&text, request).unwrap_or_else(|_| {
            self.held[slot].clear();
            _ = self.context.truncate(slot, 0);
            Some(Vec::new())
        })
    }

    /// It reads one batch of what it lacks at a time, so that no stream stalls.
    fn continue_after(
        &mut self,
        text: &[Token],
        request: &DraftRequest,
    ) -> Result<Option<Vec<Token>>, LlamaError> {
        let slot = request.slot;
        let start = self.held[request.slot].len();
        let unread = &text[start..text.len().min(start + DRAFT_BATCH)];
        self.evaluate(slot, start, unread)?;
        self.held[slot].extend(unread);
        if start + unread.len() < text.len() {
            return Ok(None);
        }
        let mark = self.context.mark(slot)?;
        let mut draft = Vec::new();
        while let Some(token) = likeliest(self.context.logits(0), request.draft_p_min) {
            draft.push(token);
            if draft.len() == request.count {
                break;
            }
            self.evaluate(slot, text.len() + draft.len() - 1, &[token])?;
        }
        self.context.undo(slot, text.len(), &mark).map(|()| Some(draft))
    }

    fn evaluate(&mut self, sequence: Slot, start: usize, tokens: &[Token]) -> Result<(), LlamaError> {
        let last = start + tokens.len() - 1;
        let row = |(position, &token)| Row { token, sequence, position, wants_logits: position == last };
        self.context.decode(&Vec::from_iter((start..).zip(tokens).map(row)), Logits::All)
    }

    fn cut(&mut self, slot: Slot, length: usize) {
        if length < self.held[slot].len() {
            let length = if self.can_rewind { length } else { 0 };
            self.held[slot].truncate(length);
            _ = self.context.truncate(slot, length);
        }
    }

    fn spare_cells(&self) -> usize {
        self.cells.saturating_sub(self.held.iter().map(Vec::len).sum())
    }
}

fn likeliest(logits: &[f32], draft_p_min: f32) -> Option<Token> {
    let (token, peak) = (0..).zip(logits).reduce(|best, next| if next.1 > best.1 { next } else { best })?;
    let total = || logits.iter().map(|logit| (logit - peak).exp()).sum::<f32>();
    (draft_p_min == 0.0 || total().recip() >= draft_p_min).then_some(token)
}
