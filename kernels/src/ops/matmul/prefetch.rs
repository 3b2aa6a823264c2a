//! How weights are fetched ahead while a few tokens stream them from memory, which bounds decoding.

use crate::{executor::CACHE_LINE, formats::weights::Format, isa::Integers};

/// How far beyond the current block one stream is fetched, in bytes.
const AHEAD: usize = 1536;
const PAGE: usize = 4096;

/// Fetches as many bytes as a part of a panel has. `part` is counted from the start of the `matrix`.
#[inline(always)]
pub(super) fn prefetch<S: Integers, F: Format>(simd: S, matrix: *const u8, part: usize, tokens: usize) {
    let block_bytes = 2 * S::LANES * F::BYTES;
    let part_bytes = block_bytes * F::PART / F::WEIGHTS;
    let lines = part_bytes.div_ceil(CACHE_LINE);
    if simd.streams_by_page() {
        // While one window of parts is read, the next is fetched with a line from each of its pages in turn.
        let window = PAGE / CACHE_LINE;
        let next = (part / window + 1) * (window * F::PART / F::WEIGHTS) * block_bytes;
        let start = matrix.wrapping_add(next + part % window * CACHE_LINE);
        for page in 0..lines {
            simd.prefetch_near(start.wrapping_add(page * PAGE));
        }
    } else if tokens > 1 || F::WEIGHTS > S::STREAMS_UNAIDED {
        let start = matrix.wrapping_add(part * part_bytes + block_bytes + AHEAD);
        for line in 0..lines {
            simd.prefetch(start.wrapping_add(line * CACHE_LINE));
        }
    }
}
