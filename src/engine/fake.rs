//! An engine for tests. Its next token depends on every token in the slot, so a wrong cache gives
//! a wrong reply, and it panics wherever llama.cpp would fail.

use super::{CacheEdit, Chunk, Engine, EngineError, Limits, Reuse, Slot};
use crate::protocol::Token;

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

    fn logits_after(tokens: &[Token]) -> [f32; VOCABULARY] {
        let hash = tokens.iter().fold(7_usize, |hash, &token| (hash * 31 + token as usize) % 1_000_003);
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
                assert!(
                    self.limits.reuse == Reuse::AnyPrefix && self.slots[to].is_empty(),
                    "shared where it cannot"
                );
                self.slots[to] = self.slots[from][..length].to_vec();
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
            self.logits.extend(chunk.wants_logits.then(|| Self::logits_after(slot)));
        }
        assert!(self.slots.iter().map(Vec::len).sum::<usize>() <= self.limits.cells, "out of cells");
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
