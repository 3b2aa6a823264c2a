//! Lays weights out so that a vector's lanes are rows, and the kernels read one stream with no shuffles.
//!
//! A panel is two sides of a vector's worth of rows. It has the first field of each row's first block,
//! then the second field of each, and so on. It is as large as the rows were.
//!
//! Fields must lie in the order of their use: Zen 4 loses a third of its bandwidth on cache lines that
//! are first read in any other, prefetched or not.

use crate::{
    formats::{Quant, weights::Format, with_format},
    isa::{Floats, Isa, with_integers},
};

/// The largest format's block.
const MAX_BYTES: usize = 256;

/// `None` if the instruction set has no matmul.
pub(in crate::ops) fn lanes(isa: Isa) -> Option<usize> {
    fn of<S: Floats>(_: S) -> usize {
        S::LANES
    }
    with_integers!(isa, simd => of(simd))
}

/// The shape of a matrix that the kernels take, and the layout that it has for them. A mixture's experts
/// are such matrices, one after another.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    pub(super) isa: Isa,
    pub(super) quant: Quant,
    /// The rows in a panel.
    pub(super) height: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_bytes: usize,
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
            with_format!(self.quant, F => pack_row::<F>(self.height, index, row, packed));
        }
    }

    /// A row as ggml has it.
    pub fn row(self, packed: &[u8], index: usize) -> Vec<u8> {
        let mut row = vec![0; self.row_bytes];
        with_format!(self.quant, F => restore_row::<F>(self.height, index, packed, &mut row));
        row
    }
}

/// Calls `copy` with the offset and the width of each field of a block.
#[inline(always)]
fn each_field<F: Format>(mut copy: impl FnMut(usize, usize)) {
    let mut head = 0;
    for &width in F::HEAD {
        copy(head, width);
        head += width;
    }
    for word in 0..(F::BYTES - head) / 4 {
        copy(head + 4 * word, 4);
    }
}

fn pack_row<F: Format>(height: usize, row: usize, from: &[u8], packed: &mut [u8]) {
    let mut block = [0; MAX_BYTES];
    let panel = &mut packed[row / height * height * from.len()..];
    let lane = row % height;
    for (bytes, to) in from.chunks_exact(F::BYTES).zip(panel.chunks_exact_mut(height * F::BYTES)) {
        block[..F::BYTES].copy_from_slice(bytes);
        F::rearrange(&mut block, false);
        each_field::<F>(|offset, width| {
            to[offset * height + lane * width..][..width].copy_from_slice(&block[offset..][..width])
        });
    }
}

fn restore_row<F: Format>(height: usize, row: usize, packed: &[u8], to: &mut [u8]) {
    let panel = &packed[row / height * height * to.len()..];
    let lane = row % height;
    for (block, from) in to.chunks_exact_mut(F::BYTES).zip(panel.chunks_exact(height * F::BYTES)) {
        each_field::<F>(|offset, width| {
            block[offset..][..width].copy_from_slice(&from[offset * height + lane * width..][..width])
        });
        F::rearrange(block, true);
    }
}
