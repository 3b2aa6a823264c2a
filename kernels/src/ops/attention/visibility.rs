//! Which cells each token sees. A cell that none sees is never read, whoever's it is.

use std::ops::Range;

use super::operands::Attention;

/// Minus infinity, as a 16-bit float.
const HIDDEN: u16 = 0xfc00;

pub(super) struct VisibilityMask {
    /// A bit for each cell, token after token.
    bits: Vec<u64>,
    words: usize,
    /// Whether the mask adds to a score that it does not hide.
    pub is_biased: bool,
}

impl VisibilityMask {
    #[inline(always)]
    pub(super) fn of(attention: &Attention) -> Self {
        let Attention { tokens, cells, .. } = *attention;
        let words = cells.div_ceil(64);
        let mut visibility = Self { bits: Vec::with_capacity(tokens * words), words, is_biased: false };
        for token in 0..tokens {
            let Some(row) = attention.mask_of(token) else {
                visibility
                    .bits
                    .extend((0..words).map(|word| u64::MAX >> (64 * (word + 1)).saturating_sub(cells)));
                continue;
            };
            let (whole, rest) = row.as_chunks();
            for word in whole {
                visibility.push(word);
            }
            if !rest.is_empty() {
                visibility.push(&std::array::from_fn(|cell| rest.get(cell).copied().unwrap_or(HIDDEN)));
            }
        }
        visibility
    }

    #[inline(always)]
    fn push(&mut self, mask: &[u16; 64]) {
        let mut shown = 0;
        let mut set = 0;
        for value in mask {
            shown |= value ^ HIDDEN;
            set |= value;
        }
        let mut bits = if set == 0 { u64::MAX } else { 0 };
        if shown != 0 && set != 0 {
            for (cell, &value) in mask.iter().enumerate() {
                bits |= u64::from(value != HIDDEN) << cell;
                self.is_biased |= (value != HIDDEN) & (value != 0);
            }
        }
        self.bits.push(bits);
    }

    fn row(&self, token: usize) -> &[u64] {
        &self.bits[token * self.words..][..self.words]
    }

    /// Whether a token sees nearly the same cells as the one before it, as the tokens of a prompt do.
    #[inline(always)]
    pub(super) fn follows(&self, token: usize) -> bool {
        let mut seen = 0;
        let mut different = 0;
        for (before, own) in self.row(token - 1).iter().zip(self.row(token)) {
            seen += own.count_ones();
            different += (before ^ own).count_ones();
        }
        different <= 2 + seen / 8
    }

    /// The cells that all of the tokens see, then those that only some do; and the count of the first.
    #[inline(always)]
    pub(super) fn cells(&self, tokens: Range<usize>) -> (Vec<u32>, usize) {
        let mut common = Vec::with_capacity(64 * self.words);
        let mut others = Vec::new();
        for word in 0..self.words {
            let mut all = u64::MAX;
            let mut any = 0;
            for token in tokens.clone() {
                all &= self.row(token)[word];
                any |= self.row(token)[word];
            }
            list(64 * word as u32, all, &mut common);
            list(64 * word as u32, any & !all, &mut others);
        }
        let count = common.len();
        common.extend(others);
        (common, count)
    }
}

#[inline(always)]
fn list(first: u32, mut bits: u64, cells: &mut Vec<u32>) {
    if bits == u64::MAX {
        return cells.extend(first..first + 64);
    }
    while bits != 0 {
        cells.push(first + bits.trailing_zeros());
        bits &= bits - 1;
    }
}
