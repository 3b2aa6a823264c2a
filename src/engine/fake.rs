//! An engine for tests. Its next token depends on every token in the slot, so a wrong cache gives
//! a wrong reply, and it panics wherever llama.cpp would fail.

use super::{CacheEdit, Chunk, Engine, EngineError, Limits, Reuse, Slot};
use crate::protocol::{Attachment, Span, Token, is_stand_in};

const VOCABULARY: usize = 27;
/// Every other token is a lower-case letter.
pub(crate) const END: Token = 26;

pub(crate) struct FakeEngine {
    limits: Limits,
    pub slots: Vec<Vec<Token>>,
    logits: Vec<[f32; VOCABULARY]>,
}

impl FakeEngine {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, slots: vec![Vec::new(); limits.slots], logits: Vec::new() }
    }

    /// What a span leaves in a slot. Jobs must have the same stand-ins.
    pub(crate) fn stand_ins(attachment: &Attachment, length: usize) -> Vec<Token> {
        vec![-1 - Token::from(attachment.bytes[0]); length]
    }

    pub(crate) fn logits_after(tokens: &[Token]) -> [f32; VOCABULARY] {
        let hash =
            tokens.iter().fold(7_usize, |hash, &token| (hash * 31 + (token + 256) as usize) % 1_000_003);
        std::array::from_fn(|token| ((token + hash) % VOCABULARY) as f32)
    }
}

impl Engine for FakeEngine {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError> {
        match edit {
            CacheEdit::Truncate { slot, length } => {
                assert!(
                    length == 0 || self.limits.reuse == Reuse::AnyPrefix,
                    "rewound an engine that cannot"
                );
                self.slots[slot].truncate(length);
            }
            CacheEdit::Share { from, to, length } => {
                let is_whole = self.limits.reuse == Reuse::Whole && length == self.slots[from].len();
                assert!(
                    (is_whole || self.limits.reuse == Reuse::AnyPrefix) && self.slots[to].is_empty(),
                    "shared where it cannot"
                );
                self.slots[to] = self.slots[from][..length].to_vec();
                assert!(
                    !is_whole || self.slots.iter().map(Vec::len).sum::<usize>() <= self.limits.cells,
                    "no room for a copy"
                );
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        let batch: usize = chunks.iter().map(|chunk| chunk.tokens.len()).sum();
        assert!((1..=self.limits.batch).contains(&batch), "a batch of {batch} tokens");
        self.logits.clear();
        for chunk in chunks {
            let slot = &mut self.slots[chunk.slot];
            assert_eq!(slot.len(), chunk.position, "a gap in the positions");
            slot.extend(&chunk.tokens);
            assert!(!chunk.tokens.iter().copied().any(is_stand_in), "a stand-in was evaluated as a token");
            self.logits
                .extend((0..chunk.outputs).rev().map(|back| Self::logits_after(&slot[..slot.len() - back])));
        }
        assert!(self.logits.len() <= self.limits.slots + self.limits.spare_outputs, "too many outputs");
        assert!(self.slots.iter().map(Vec::len).sum::<usize>() <= self.limits.cells, "out of cells");
        Ok(())
    }

    fn perceive(&mut self, slot: Slot, span: &Span, attachment: &Attachment) -> Result<(), EngineError> {
        assert_eq!(self.slots[slot].len(), span.tokens.start, "a gap in the positions");
        self.slots[slot].extend(Self::stand_ins(attachment, span.tokens.len()));
        Ok(())
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        &mut self.logits[output]
    }

    fn piece(&self, token: Token) -> Vec<u8> {
        vec![b'a' + token as u8]
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }

    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError> {
        Ok(self.slots[slot].iter().map(|&token| token as u8).collect())
    }

    fn restore(&mut self, slot: Slot, state: Vec<u8>) -> Result<(), EngineError> {
        assert!(self.slots[slot].is_empty(), "restored over a sequence");
        self.slots[slot] = state.into_iter().map(Token::from).collect();
        Ok(())
    }
}
