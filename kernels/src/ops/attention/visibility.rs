//! Which cells each token sees, and in what order. A cell that none sees is never read, whoever's it is.

use std::ops::Range;

use crate::formats::Grid;

/// A shorter run of tokens would leave too many lanes empty to be tiled.
pub(in crate::ops) const SHORTEST_RUN: usize = 8;
/// Minus infinity, as a 16-bit float.
pub(super) const HIDDEN: u16 = 0xfc00;

/// What a mask says. It serves every layer that has that mask.
pub struct Visibility<'a> {
    mask: Option<Grid<'a, u16>>,
    /// A bit for each cell, token after token.
    bits: Vec<u64>,
    words: usize,
    /// The cells that any token sees, in the order of their positions.
    order: Vec<u32>,
    /// Whether the mask adds to a score that it does not hide.
    pub(super) is_biased: bool,
    /// Tokens that see much the same cells, as those of a prompt do.
    pub(super) runs: Vec<Range<usize>>,
    pub(super) singles: Vec<Single>,
}

/// A token that is in no run.
pub(super) struct Single {
    pub token: usize,
    pub cells: Vec<u32>,
}

impl<'a> Visibility<'a> {
    /// `mask` has a 16-bit float for each token and cell, to add to every head's score. `positions` has a
    /// number for each cell that puts a sequence's cells in order. Without it they are in order already.
    pub fn new(tokens: usize, cells: usize, mask: Option<Grid<'a, u16>>, positions: Option<&[u64]>) -> Self {
        let words = cells.div_ceil(64);
        let mut visibility = Self {
            mask,
            bits: Vec::with_capacity(tokens * words),
            words,
            order: Vec::new(),
            is_biased: false,
            runs: Vec::new(),
            singles: Vec::new(),
        };
        for token in 0..tokens {
            visibility.read_row(token, cells);
        }
        let seen = visibility.combine(0..tokens, 0, |a, b| a | b);
        visibility.order = (0..cells as u32).filter(|&cell| has(&seen, cell)).collect();
        if let Some(positions) = positions {
            visibility.order.sort_by_key(|&cell| positions[cell as usize]);
        }
        visibility.find_runs(tokens);
        visibility
    }

    fn read_row(&mut self, token: usize, cells: usize) {
        let Some(mask) = self.mask else {
            return self.bits.resize(self.bits.len() + self.words, u64::MAX);
        };
        for values in mask.data[mask.offset(token, 0)..][..cells].chunks(64) {
            let mut shown = 0;
            let mut set = 0;
            for value in values {
                shown |= value ^ HIDDEN;
                set |= value;
            }
            let mut bits = if set == 0 { u64::MAX } else { 0 };
            if shown != 0 && set != 0 {
                for (cell, &value) in values.iter().enumerate() {
                    bits |= u64::from(value != HIDDEN) << cell;
                    self.is_biased |= (value != HIDDEN) & (value != 0);
                }
            }
            self.bits.push(bits);
        }
    }

    fn find_runs(&mut self, tokens: usize) {
        let mut start = 0;
        for end in 1..=tokens {
            if end < tokens && self.follows(end) {
                continue;
            }
            if end - start >= SHORTEST_RUN {
                self.runs.push(start..end);
            } else {
                for token in start..end {
                    self.singles.push(Single { token, cells: self.cells(token..token + 1) });
                }
            }
            start = end;
        }
    }

    /// Whether a token sees nearly the same cells as the one before it.
    fn follows(&self, token: usize) -> bool {
        let mut seen = 0;
        let mut different = 0;
        for (before, own) in self.row(token - 1).iter().zip(self.row(token)) {
            seen += own.count_ones();
            different += (before ^ own).count_ones();
        }
        different <= 2 + seen / 8
    }

    fn row(&self, token: usize) -> &[u64] {
        &self.bits[token * self.words..][..self.words]
    }

    fn combine(&self, tokens: Range<usize>, first: u64, with: impl Fn(u64, u64) -> u64) -> Vec<u64> {
        let mut words = vec![first; self.words];
        for token in tokens {
            words.iter_mut().zip(self.row(token)).for_each(|(word, &own)| *word = with(*word, own));
        }
        words
    }

    /// The cells that any of the tokens sees, in order.
    pub(super) fn cells(&self, tokens: Range<usize>) -> Vec<u32> {
        let seen = self.combine(tokens, 0, |a, b| a | b);
        let mut cells = self.order.clone();
        cells.retain(|&cell| has(&seen, cell));
        cells
    }

    /// Tells whether the mask changes a cell's score for any of the tokens.
    pub(super) fn is_masked(&self, tokens: Range<usize>) -> impl Fn(u32) -> bool {
        let unmasked = self.combine(tokens, if self.is_biased { 0 } else { u64::MAX }, |a, b| a & b);
        move |cell| !has(&unmasked, cell)
    }

    /// What the mask adds to a score, as a 16-bit float.
    #[inline(always)]
    pub(super) fn bias(&self, token: usize, cell: u32) -> u16 {
        self.mask.map_or(0, |mask| mask.data[mask.offset(token, 0) + cell as usize])
    }
}

#[inline(always)]
fn has(bits: &[u64], cell: u32) -> bool {
    bits[cell as usize / 64] >> (cell % 64) & 1 != 0
}
