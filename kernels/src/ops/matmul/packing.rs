//! Lays weights out so that a vector's lanes are rows, and the kernels read one stream with no shuffles.
//!
//! A panel is two sides of a vector's worth of rows. It has the first field of each row's first block,
//! then the second field of each, and so on. It is as large as the rows were.
//!
//! Fields must lie in the order of their use: Zen 4 loses a third of its bandwidth on cache lines that
//! are first read in any other, prefetched or not.

use crate::formats::weights::Format;

/// The largest format's block.
const MAX_BYTES: usize = 256;

/// Calls `copy` with the offset and the width of each field of a block.
#[inline(always)]
fn each_field<F: Format>(mut copy: impl FnMut(usize, usize)) {
    let words = F::HALVES.len();
    for half in 0..words / 2 {
        copy(2 * half, 2);
    }
    for word in 0..(F::BYTES - words) / 4 {
        copy(words + 4 * word, 4);
    }
}

pub(super) fn pack_row<F: Format>(height: usize, row: usize, from: &[u8], packed: &mut [u8]) {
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

pub(super) fn unpack_row<F: Format>(height: usize, row: usize, packed: &[u8], to: &mut [u8]) {
    let panel = &packed[row / height * height * to.len()..];
    let lane = row % height;
    for (block, from) in to.chunks_exact_mut(F::BYTES).zip(panel.chunks_exact(height * F::BYTES)) {
        each_field::<F>(|offset, width| {
            block[offset..][..width].copy_from_slice(&from[offset * height + lane * width..][..width])
        });
        F::rearrange(block, true);
    }
}
