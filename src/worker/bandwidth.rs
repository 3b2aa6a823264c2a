//! How fast all cores together can read memory.

use std::{hint::black_box, thread, time::Instant};

use crate::shared::device;

/// Far more than any cache, where the machine can spare it.
const MOST_BYTES: u64 = 512 << 20;
const PASSES: usize = 5;

/// In bytes a second: the median pass, with the number of streams a thread that does best.
pub fn memory_bandwidth() -> f64 {
    let words = MOST_BYTES.min(device::total_memory() / 16) as usize / size_of::<u64>();
    let (mut memory, threads) =
        (Vec::with_capacity(words), thread::available_parallelism().map_or(1, usize::from));
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(&mut memory);
    memory.resize(words, 1);
    let pass = |read: fn(&[u64]) -> u64| {
        let began = Instant::now();
        thread::scope(|scope| {
            for share in memory.chunks(words.div_ceil(threads)) {
                scope.spawn(move || black_box(read(share)));
            }
        });
        size_of_val(&memory[..]) as f64 / began.elapsed().as_secs_f64()
    };
    let reads = [read::<1>, read::<2>, read::<4>, read::<8>];
    let median = |read| {
        let mut rates = [read; PASSES].map(pass);
        rates.sort_by(f64::total_cmp);
        rates[PASSES / 2]
    };
    reads.map(median).into_iter().fold(0.0, f64::max)
}

/// Touches each cache line once.
fn read<const STREAMS: usize>(words: &[u64]) -> u64 {
    let length = words.len() / STREAMS;
    (0..length)
        .step_by(8)
        .flat_map(|index| (0..STREAMS).map(move |stream| words[stream * length + index]))
        .sum()
}

/// As an engine does for its weights.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages(memory: &mut Vec<u64>) {
    const HUGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().map_addr(|address| address.next_multiple_of(HUGE));
    // SAFETY: the range is within the allocation, and the advice changes none of its contents.
    unsafe { libc::madvise(start.cast(), memory.capacity() * size_of::<u64>() - HUGE, libc::MADV_HUGEPAGE) };
}
