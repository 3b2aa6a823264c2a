//! How fast all cores together can read memory.

use std::{hint::black_box, thread, time::Instant};

use crate::{shared::device, worker::system};

/// Far more than any cache, where the machine can spare it.
const MOST_BYTES: u64 = 512 << 20;
const PASSES: usize = 5;

/// The bytes a second of the median pass, with whichever number of streams for each thread does best.
pub fn memory_bandwidth() -> f64 {
    let words = MOST_BYTES.min(device::total_memory() / 16) as usize / size_of::<u64>();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let mut memory = system::vec_in_huge_pages(words);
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
    let mut sum = 0_u64;
    for line in 0..length / 8 {
        for stream in 0..STREAMS {
            sum = sum.wrapping_add(words[stream * length + 8 * line]);
        }
    }
    sum
}
