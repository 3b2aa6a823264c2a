//! A decoder for tests. Its next token depends on every token in the slot, so a wrong cache gives
//! a wrong reply, and it panics wherever llama.cpp would fail.

use std::{
    cell::Cell,
    collections::HashSet,
    ops::Range,
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    decoder::{
        CacheEdit, Chunk, Decoder, DraftRequest, Drafter, Encoded, Limits, MediaEncoder, Reuse,
        SequenceStore, Slot,
    },
    error::EngineError,
    llama_cpp::Positions,
    vocabulary::Vocabulary,
};
use crate::{
    shared::job::{Signal, Span, Token, is_stand_in},
    worker::llama::Cells,
};

const VOCABULARY: usize = 27;
/// Every other token is a lower-case letter.
pub(crate) const END: Token = 26;

/// No logit after this token of a prompt is a number.
pub(crate) const DAMAGED: Token = 99;
/// The polls that it takes to encode a span.
pub(crate) const ENCODING_POLLS: usize = 3;

/// The size of a saved state, beside a small head.
pub(crate) const BYTES_PER_TOKEN: u64 = 13;

/// The virtual time that a step takes, and that each further token in it takes.
pub(crate) const STEP: Duration = Duration::from_millis(10);
pub(crate) const TOKEN: Duration = Duration::from_millis(2);

pub(crate) struct FakeDecoder {
    limits: Limits,
    pub slots: Vec<Vec<Token>>,
    /// A number for each token's cell.
    cells: Vec<Vec<usize>>,
    next_cell: usize,
    logits: Vec<[f32; VOCABULARY]>,
    /// The slot and the position of each chunk with a draft in the last step.
    trials: Vec<(Slot, usize)>,
    pub now: Rc<Cell<Instant>>,
    /// Its draft model gives the greedy token, but at every so many positions.
    pub errs_every: usize,
    is_drafter_in_use: bool,
    /// The stand-ins of the span that is being encoded, and the polls that this still takes.
    pub encoding: Option<(Vec<Token>, usize)>,
}

impl FakeDecoder {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            slots: vec![Vec::new(); limits.slots],
            cells: vec![Vec::new(); limits.slots],
            next_cell: 0,
            logits: Vec::new(),
            trials: Vec::new(),
            now: Rc::new(Instant::now().into()),
            errs_every: 5,
            is_drafter_in_use: false,
            encoding: None,
        }
    }

    /// What a span leaves in a slot. Jobs must have the same stand-ins.
    pub(crate) fn stand_ins(signal: &Signal, length: usize) -> Vec<Token> {
        vec![-1 - Token::from(signal.data[0]); length]
    }

    pub(crate) fn logits_after(tokens: &[Token]) -> [f32; VOCABULARY] {
        if tokens.contains(&DAMAGED) {
            return [f32::NAN; VOCABULARY];
        }
        let hash =
            tokens.iter().fold(7_usize, |hash, &token| (hash * 31 + (token + 256) as usize) % 1_000_003);
        std::array::from_fn(|token| ((token + hash) % VOCABULARY) as f32)
    }

    /// Gives a slot's new tokens their cells, or frees those of tokens that it has lost.
    fn allocate(&mut self, slot: Slot) {
        self.cells[slot].resize_with(self.slots[slot].len(), || {
            self.next_cell += 1;
            self.next_cell
        });
        let fits = |used: usize| used <= self.limits.cells;
        let cells = self.cells.iter().flatten();
        assert!(fits(cells.clone().count()) || fits(HashSet::<_>::from_iter(cells).len()), "out of cells");
    }
}

impl Decoder for FakeDecoder {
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
                self.allocate(slot);
            }
            CacheEdit::Undo { slot, length } => {
                let start = self.trials.iter().find(|trial| trial.0 == slot).expect("undid no draft").1;
                assert!(
                    if self.limits.is_recurrent { length == start } else { length > start },
                    "undid too far"
                );
                self.slots[slot].truncate(length);
                self.allocate(slot);
            }
            CacheEdit::Share { from, to, length } => {
                let is_whole = self.limits.reuse == Reuse::Whole && length == self.slots[from].len();
                assert!(
                    (is_whole || self.limits.reuse == Reuse::AnyPrefix) && self.slots[to].is_empty(),
                    "shared where it cannot"
                );
                self.slots[to] = self.slots[from][..length].to_vec();
                if !is_whole {
                    self.cells[to] = self.cells[from][..length].to_vec();
                }
                self.allocate(to);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        let batch: usize = chunks.iter().map(|chunk| chunk.tokens.len()).sum();
        assert!((1..=self.limits.batch).contains(&batch), "a batch of {batch} tokens");
        self.now.set(self.now.get() + STEP + TOKEN * (batch as u32 - 1));
        self.trials =
            chunks.iter().filter(|chunk| chunk.has_draft).map(|chunk| (chunk.slot, chunk.position)).collect();
        assert!(self.trials.len() <= 1 || !self.limits.is_recurrent, "too many copies of a state");
        self.logits.clear();
        for chunk in chunks {
            let slot = &mut self.slots[chunk.slot];
            assert_eq!(slot.len(), chunk.position, "a gap in the positions");
            slot.extend(&chunk.tokens);
            assert!(!chunk.tokens.iter().copied().any(is_stand_in), "a stand-in was evaluated as a token");
            self.logits
                .extend((0..chunk.outputs).rev().map(|back| Self::logits_after(&slot[..slot.len() - back])));
            self.allocate(chunk.slot);
        }
        assert!(self.logits.len() <= self.limits.slots + self.limits.spare_outputs, "too many outputs");
        Ok(())
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        &mut self.logits[output]
    }

    fn vocabulary(&self) -> &dyn Vocabulary {
        &Letters
    }

    fn keeps_sequences_apart(&self) -> bool {
        true
    }

    fn sequence_store(&mut self) -> Option<&mut dyn SequenceStore> {
        Some(self)
    }

    fn drafter(&mut self) -> Option<&mut dyn Drafter> {
        Some(self)
    }

    fn media_encoder(&mut self) -> Option<&mut dyn MediaEncoder> {
        Some(self)
    }
}

impl Drafter for FakeDecoder {
    fn set_in_use(&mut self, is_in_use: bool) {
        self.is_drafter_in_use = is_in_use;
    }

    fn draft(&mut self, requests: &[DraftRequest]) -> Vec<Option<Vec<Token>>> {
        assert!(self.is_drafter_in_use, "asked for a draft that a head could not give");
        let draft = |request: &DraftRequest| {
            let mut tokens = request.tokens.to_vec();
            assert_eq!(self.slots[request.slot], tokens[..tokens.len() - 1]);
            for _ in 0..request.count {
                let logits = Self::logits_after(&tokens);
                let place = usize::from(tokens.len().is_multiple_of(self.errs_every));
                let mut letters = Vec::from_iter(0..END);
                letters.sort_by(|&one, &other| logits[other as usize].total_cmp(&logits[one as usize]));
                tokens.push(letters[place]);
            }
            Some(tokens.split_off(request.tokens.len()))
        };
        requests.iter().map(draft).collect()
    }
}

impl MediaEncoder for FakeDecoder {
    fn begin(&mut self, slot: Slot, span: &Span, signal: &Signal) -> Result<(), EngineError> {
        assert_eq!(self.slots[slot].len(), span.tokens.start, "a gap in the positions");
        self.encoding = Some((Self::stand_ins(signal, span.tokens.len()), ENCODING_POLLS));
        Ok(())
    }

    /// The spans of an image with an even number can be divided.
    fn poll(&mut self) -> Result<Option<Encoded>, EngineError> {
        let (stand_ins, polls) = self.encoding.as_mut().expect("polled no span");
        *polls -= 1;
        Ok((*polls == 0).then_some(Encoded { time: Duration::ZERO, is_divisible: stand_ins[0] % 2 != 0 }))
    }

    fn append(&mut self, slot: Slot, span: &Span, part: Range<usize>) -> Result<Duration, EngineError> {
        let Some((stand_ins, 0)) = &self.encoding else { panic!("appended a span that is not encoded") };
        assert_eq!(self.slots[slot].len(), part.start, "a gap in the positions");
        assert!(stand_ins[0] % 2 != 0 || part == span.tokens, "divided a span that cannot be");
        self.slots[slot].extend(&stand_ins[part.start - span.tokens.start..part.end - span.tokens.start]);
        self.now.set(self.now.get() + TOKEN * part.len() as u32);
        self.allocate(slot);
        Ok(Duration::ZERO)
    }

    fn abandon(&mut self) {
        self.encoding = None;
    }
}

pub(crate) struct Letters;

impl Vocabulary for Letters {
    fn piece(&self, token: Token) -> Vec<u8> {
        vec![b'a' + token as u8]
    }

    fn spelling(&self, token: Token) -> Vec<u8> {
        self.piece(token)
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }

    fn suppressed_tokens(&self) -> &[Token] {
        &[]
    }
}

impl SequenceStore for FakeDecoder {
    fn saved_size(&mut self, slot: Slot) -> usize {
        self.save(slot).map_or(0, |state| state.len())
    }

    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError> {
        let cells = Vec::from_iter((0..).zip(self.slots[slot].iter().map(|&token| token as u8)));
        // Like llama.cpp's, the state of a cache that cannot be cut has something after its cells.
        let rest = if self.limits.reuse == Reuse::AnyPrefix { &[][..] } else { &[0] };
        Ok([&Cells::example(&cells), rest, &Positions::default().trailer()].concat())
    }

    fn restore(&mut self, slot: Slot, state: &[u8]) -> Result<(), EngineError> {
        assert!(self.slots[slot].is_empty(), "restored over a sequence");
        let count = u32::from_ne_bytes(state[12..16].try_into().unwrap()) as usize;
        let keys = &state[..Cells::example(&vec![(0, 0); count]).len()];
        self.slots[slot] = keys[keys.len() - count..].iter().map(|&byte| Token::from(byte as i8)).collect();
        self.allocate(slot);
        Ok(())
    }
}
