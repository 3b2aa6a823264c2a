//! Multiplies quantised weights by activations, which are rounded to eight bits in blocks of 32 as ggml's are.

mod packing;
mod tile;

use std::ops::Range;

use self::tile::Activations;
use crate::{
    executor::{Claims, Shared, Team},
    formats::{Quant, weights::Format, with_format},
    isa::{Floats, Integers, Isa, with_integers},
};

/// Up to this many tokens, each thread rounds them all: that is quicker than to wait for the others.
const FEW: usize = 4;
/// The weights that stay in the second-level cache while every token passes.
const CHUNK_BYTES: usize = 96 << 10;

/// `None` if the instruction set has no matmul.
pub(super) fn lanes(isa: Isa) -> Option<usize> {
    fn of<S: Floats>(_: S) -> usize {
        S::LANES
    }
    with_integers!(isa, simd => of(simd))
}

/// The shape of a matrix that the kernels take, and the layout that it has for them.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    isa: Isa,
    quant: Quant,
    /// The rows in a panel.
    height: usize,
    rows: usize,
    columns: usize,
    row_bytes: usize,
}

impl Packing {
    /// `None` for a shape or an instruction set that the matmul does not cover.
    #[inline]
    pub fn new(isa: Isa, quant: Quant, rows: usize, columns: usize) -> Option<Self> {
        let height = 2 * lanes(isa)?;
        let (weights, bytes) = with_format!(quant, F => (F::WEIGHTS, F::BYTES));
        let fits = rows.is_multiple_of(height) && columns.is_multiple_of(weights) && rows * columns > 0;
        fits.then_some(Self { isa, quant, height, rows, columns, row_bytes: columns / weights * bytes })
    }

    /// Lays ggml's `rows` out for the kernels. `packed` has the same length.
    pub fn pack(self, rows: &[u8], packed: &mut [u8]) {
        for (index, row) in rows.chunks_exact(self.row_bytes).enumerate() {
            with_format!(self.quant, F => packing::pack_row::<F>(self.height, index, row, packed));
        }
    }

    /// A row as ggml has it.
    pub fn row(self, packed: &[u8], index: usize) -> Vec<u8> {
        let mut row = vec![0; self.row_bytes];
        with_format!(self.quant, F => packing::unpack_row::<F>(self.height, index, packed, &mut row));
        row
    }

    /// The bytes of [`Team::work`] for a product with so many tokens.
    #[inline]
    pub fn work(self, tokens: usize, threads: usize) -> usize {
        Claims::room(threads) + Shared::room_for::<Activations>(tokens * self.columns / 32)
    }
}

/// The operands of one product of packed weights and the activations of some tokens.
pub struct Matmul<'a> {
    pub packing: Packing,
    pub weights: &'a [u8],
    /// The activations of each token.
    pub inputs: &'a [&'a [f32]],
    /// A float for each row, token after token.
    pub output: Shared<'a, f32>,
}

impl Matmul<'_> {
    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub unsafe fn compute(&self, team: &Team) {
        let Packing { isa, quant, .. } = self.packing;
        let _: Option<()> =
            with_integers!(isa, simd => with_format!(quant, F => self.divide::<_, F>(simd, team)));
    }

    fn divide<S: Integers, F: Format>(&self, simd: S, team: &Team) {
        let count = self.inputs.len();
        let panels = self.packing.rows / (2 * S::LANES);
        let blocks = self.packing.columns / 32;
        // SAFETY: by the contract of `compute`. Each way below has a barrier before its first claim.
        let (claims, rest) = unsafe { Claims::new(team, panels) };
        if count <= FEW {
            let mut activations = Vec::with_capacity(count * blocks);
            self.round::<S, F>(simd, 0..count, |block| activations.push(block));
            (team.barrier)();
            for panels in claims.take(panels) {
                self.multiply::<S, F>(simd, panels, 0..count, &activations);
            }
            return;
        }

        // SAFETY: they are plain numbers.
        let work = unsafe { rest.cast::<Activations>() };
        let tiles = count.div_ceil(S::TOKENS);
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
        let height = 2 * S::LANES;
        let Packing { rows, row_bytes, .. } = self.packing;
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
