//! Draft models: whether one suits a model, and running it beside that model.

use std::path::Path;

use super::{CacheEdit, DraftRequest, EngineError, Slot, llama::shape, positions::Positions};
use crate::{
    shared::{
        config::WorkerSettings,
        device::Lane,
        ipc::EngineSpec,
        job::{DraftKind, DraftModel, Token, is_stand_in, prefix},
    },
    worker::llama::{Context, DRAFT_BATCH, Head, LlamaError, Model, Row, check_pair},
};

/// What `draft`, or else the model's own file, is to the model at `path`. It reads no weights.
pub(crate) fn pair(
    path: &Path,
    draft: Option<&Path>,
    kind: Option<DraftKind>,
    settings: &WorkerSettings,
) -> Result<DraftModel, EngineError> {
    let shape = shape(settings.nctx.unwrap_or(1), settings.parallel, &Lane::default(), settings.cache_type);
    let target = Model::describe(path, false)?;
    let model = Model::describe(draft.unwrap_or(path), kind.is_none_or(|kind| kind == DraftKind::Mtp))?;
    let kind = kind.unwrap_or(model.draft_kind());
    check_pair(&target, &model, kind)?;
    let is_own = kind == DraftKind::Mtp && draft.is_none_or(|draft| draft == path);
    let context = Context::new(&target, shape)?;
    let memory = context.for_drafts(&model, kind)?.bytes()?;
    Ok(DraftModel {
        kind,
        path: draft.filter(|_| !is_own).map(Into::into),
        memory: memory.saturating_sub(if is_own { target.size() } else { 0 }),
        head_limits: Default::default(),
    })
}

pub(super) enum Drafter<'model> {
    Simple(Simple<'model>),
    /// With whether it follows the steps.
    Head(Head<'model>, bool),
}

impl<'model> Drafter<'model> {
    /// It must be dropped before `target`.
    pub(super) fn new(
        target: &Context<'model>,
        model: &'model Model,
        (draft, spec): (&DraftModel, &EngineSpec),
    ) -> Result<Self, LlamaError> {
        Ok(match draft.kind {
            DraftKind::Simple => Self::Simple(Simple {
                context: target.for_drafts(model, draft.kind)?,
                can_rewind: model.can_rewind(),
                cells: spec.context,
                held: vec![Vec::new(); spec.slots],
            }),
            DraftKind::Eagle3 | DraftKind::Mtp => Self::Head(Head::new(target, model, draft)?, false),
        })
    }

    /// Does to its own cache what the target has done, at this position. `kept` is what an undo
    /// leaves of its chunk.
    pub(super) fn edit(&mut self, edit: CacheEdit, position: usize, kept: usize) {
        match (self, edit) {
            (Self::Simple(simple), CacheEdit::Truncate { slot, length: 0 }) => simple.cut(slot, 0),
            (Self::Simple(_), _) => {}
            (Self::Head(head, _), CacheEdit::Truncate { slot, .. }) => {
                _ = head.context().truncate(slot, position)
            }
            (Self::Head(head, _), CacheEdit::Share { from, to, .. }) => {
                _ = head.context().share(from, to, position)
            }
            (Self::Head(head, _), CacheEdit::Undo { slot, .. }) => {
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
            Self::Head(head, _) => {
                head.draft(&Vec::from_iter(requests.iter().map(last_row))).into_iter().map(Some).collect()
            }
        }
    }
}

/// A smaller model. It reads a sequence only when it is asked for a draft, so it costs nothing
/// while it is switched off, and it never adds to the time to the first token.
pub(super) struct Simple<'model> {
    context: Context<'model>,
    can_rewind: bool,
    cells: usize,
    /// Text alone: it has no encoder.
    held: Vec<Vec<Token>>,
}

impl Simple<'_> {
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
        let (slot, start) = (request.slot, self.held[request.slot].len());
        let unread = &text[start..text.len().min(start + DRAFT_BATCH)];
        self.evaluate(slot, start, unread)?;
        self.held[slot].extend(unread);
        if start + unread.len() < text.len() {
            return Ok(None);
        }
        let (mark, mut draft) = (self.context.mark(slot)?, Vec::new());
        while let Some(token) = likeliest(self.context.logits(0), request.least_probability) {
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
        self.context.decode(&Vec::from_iter((start..).zip(tokens).map(row)))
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

fn likeliest(logits: &[f32], least_probability: f32) -> Option<Token> {
    let (token, peak) = (0..).zip(logits).reduce(|best, next| if next.1 > best.1 { next } else { best })?;
    let total = || logits.iter().map(|logit| (logit - peak).exp()).sum::<f32>();
    (least_probability == 0.0 || total().recip() >= least_probability).then_some(token)
}
