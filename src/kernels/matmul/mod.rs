//! Multiplies quantised weights by activations, which are rounded to eight bits in blocks of 32 as ggml's are.
// No instruction set but x86's takes part.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_variables))]

mod formats;
mod packing;
mod tile;

use std::ops::Range;

use self::{formats::Format, tile::Activations};
use crate::kernels::{
    Isa, Shared, Team,
    simd::{Floats, Integers, with_integers},
    team::Claims,
};

/// Up to this many tokens, each thread rounds them all: that is quicker than to wait for the others.
const FEW: usize = 4;
/// The weights that stay in the second-level cache while every token passes.
const CHUNK_BYTES: usize = 96 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Quant {
    Q4_0,
    Q5_0,
    Q8_0,
    Q4K,
    Q6K,
}

/// Evaluates `$body` with `$format` as the [`Format`] of a [`Quant`].
macro_rules! with_format {
    ($quant:expr, $format:ident => $body:expr) => {
        with_format!($quant, $format => $body, Q4_0 Q5_0 Q8_0 Q4K Q6K)
    };
    ($quant:expr, $format:ident => $body:expr, $($name:ident)*) => {
        match $quant {$(
            Quant::$name => {
                type $format = formats::$name;
                $body
            }
        )*}
    };
}

impl Quant {
    pub(crate) const ALL: [Self; 5] = [Self::Q4_0, Self::Q5_0, Self::Q8_0, Self::Q4K, Self::Q6K];

    pub(super) fn random_weights(self, count: usize, random: &mut impl rand::Rng) -> Vec<u8> {
        let (weights, bytes, halves) = with_format!(self, F => (F::WEIGHTS, F::BYTES, F::HALVES));
        let mut blocks = vec![0; count / weights * bytes];
        random.fill_bytes(&mut blocks);
        for block in blocks.chunks_exact_mut(bytes) {
            // Each scale gets an exponent of -8.
            block[halves.clone()].iter_mut().skip(1).step_by(2).for_each(|high| *high = *high & 0x83 | 0x1c);
        }
        blocks
    }
}

/// `None` if the instruction set has no matmul.
pub(super) fn lanes(isa: Isa) -> Option<usize> {
    fn of<S: Floats>(_: S) -> usize {
        S::LANES
    }
    with_integers!(isa, simd => of(simd))
}

/// The shape of a matrix that the kernels take, and the layout that it has for them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packing {
    isa: Isa,
    quant: Quant,
    /// The rows in a panel.
    height: usize,
    rows: usize,
    columns: usize,
    row_bytes: usize,
}

impl Packing {
    pub(crate) fn new(isa: Isa, quant: Quant, rows: usize, columns: usize) -> Option<Self> {
        let height = 2 * lanes(isa)?;
        let (weights, bytes) = with_format!(quant, F => (F::WEIGHTS, F::BYTES));
        let fits = rows.is_multiple_of(height) && columns.is_multiple_of(weights) && rows * columns > 0;
        fits.then_some(Self { isa, quant, height, rows, columns, row_bytes: columns / weights * bytes })
    }

    pub(crate) fn pack(self, rows: &[u8], packed: &mut [u8]) {
        for (index, row) in rows.chunks_exact(self.row_bytes).enumerate() {
            with_format!(self.quant, F => packing::pack_row::<F>(self.height, index, row, packed));
        }
    }

    /// A row as ggml has it.
    pub(crate) fn row(self, packed: &[u8], index: usize) -> Vec<u8> {
        let mut row = vec![0; self.row_bytes];
        with_format!(self.quant, F => packing::unpack_row::<F>(self.height, index, packed, &mut row));
        row
    }

    /// The bytes of [`Team::work`] for a product with so many tokens.
    pub(crate) fn work(self, tokens: usize, threads: usize) -> usize {
        Claims::room(threads) + Shared::room_for::<Activations>(tokens * self.columns / 32)
    }
}

pub(crate) struct Matmul<'a> {
    pub packing: Packing,
    pub weights: &'a [u8],
    /// One for each token.
    pub inputs: &'a [&'a [f32]],
    /// A float for each row, token after token.
    pub output: Shared<'a, f32>,
}

impl Matmul<'_> {
    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub(crate) unsafe fn compute(&self, team: &Team) {
        let Packing { isa, quant, .. } = self.packing;
        let _: Option<()> =
            with_integers!(isa, simd => with_format!(quant, F => self.divide::<_, F>(simd, team)));
    }

    fn divide<S: Integers, F: Format>(&self, simd: S, team: &Team) {
        let (count, panels, blocks) =
            (self.inputs.len(), self.packing.rows / (2 * S::LANES), self.packing.columns / 32);
        // SAFETY: by the contract of `compute`. Each way below has a barrier before its first claim.
        let (claims, rest) = unsafe { Claims::new(team, panels) };
        if count <= FEW {
            let mut activations = Vec::with_capacity(count * blocks);
            self.round::<S, F>(simd, 0..count, |block| activations.push(block));
            (team.barrier)();
            return claims
                .take(panels)
                .for_each(|panels| self.multiply::<S, F>(simd, panels, 0..count, &activations));
        }

        // SAFETY: they are plain numbers.
        let (work, tiles) = (unsafe { rest.cast::<Activations>() }, count.div_ceil(S::TOKENS));
        let tile = |index: usize| count * index / tiles..count * (index + 1) / tiles;
        for tokens in team.share(tiles).map(tile) {
            // SAFETY: each tile is one member's.
            let mut places = unsafe { work.part(tokens.start * blocks, tokens.len() * blocks) }.iter_mut();
            self.round::<S, F>(simd, tokens, |block| {
                *places.next().expect("there is room for a tile") = block
            });
        }
        (team.barrier)();
        for panels in claims.take((CHUNK_BYTES / (self.packing.height * self.packing.row_bytes)).max(1)) {
            for tokens in (0..tiles).map(tile) {
                // SAFETY: nothing writes them after the barrier.
                let activations = unsafe { work.read(tokens.start * blocks, tokens.len() * blocks) };
                self.multiply::<S, F>(simd, panels.clone(), tokens, activations);
            }
        }
    }

    /// Gives the first block of each token, then the second of each, and so on.
    fn round<S: Integers, F: Format>(&self, simd: S, tokens: Range<usize>, mut put: impl FnMut(Activations)) {
        simd.enter(
            #[inline(always)]
            || {
                for block in 0..self.packing.columns / 32 {
                    for input in &self.inputs[tokens.clone()] {
                        put(Activations::new::<S, F>(simd, &input.as_chunks().0[block]));
                    }
                }
            },
        );
    }

    /// No other member may have these panels.
    fn multiply<S: Integers, F: Format>(
        &self,
        simd: S,
        panels: Range<usize>,
        tokens: Range<usize>,
        activations: &[Activations],
    ) {
        let multiply = match tokens.len() {
            1 => Self::multiply_by::<S, F, 1>,
            2 => Self::multiply_by::<S, F, 2>,
            3 => Self::multiply_by::<S, F, 3>,
            4 => Self::multiply_by::<S, F, 4>,
            5 if const { S::TOKENS >= 5 } => Self::multiply_by::<S, F, 5>,
            6 if const { S::TOKENS >= 6 } => Self::multiply_by::<S, F, 6>,
            count => unreachable!("a tile of {count} tokens"),
        };
        multiply(self, simd, panels, tokens.start, activations);
    }

    fn multiply_by<S: Integers, F: Format, const N: usize>(
        &self,
        simd: S,
        panels: Range<usize>,
        first_token: usize,
        activations: &[Activations],
    ) {
        let (height, Packing { rows, row_bytes, .. }) = (2 * S::LANES, self.packing);
        simd.enter(
            #[inline(always)]
            || {
                for panel in panels {
                    let weights = &self.weights[panel * height * row_bytes..][..height * row_bytes];
                    for (token, [first, second]) in
                        tile::multiply::<S, F, N>(simd, weights, activations).into_iter().enumerate()
                    {
                        // SAFETY: the panel is this member's.
                        let output = unsafe {
                            self.output.part((first_token + token) * rows + panel * height, height)
                        };
                        simd.store(output, first);
                        simd.store(&mut output[S::LANES..], second);
                    }
                }
            },
        );
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
