//! Tries a CPU engine with fewer threads for decoding, the first time that it loads.

use std::{path::Path, time::Instant};

use anyhow::Result;

use super::{
    decoder::{CacheEdit, Chunk, Decoder},
    llama_cpp::LlamaDecoder,
};
use crate::shared::{device::Tuning, ipc::EngineSpec, job::Token, os, store};

/// The default stays unless another count takes less than this share of its time, in so many rounds.
const MARGIN: f64 = 0.93;
const ROUNDS: usize = 3;
/// The tokens that come before the timed steps.
const PROMPT: usize = 32;
/// Compute threads spin, so on a quiet machine they get at least this share of the time.
const QUIET: f64 = 0.8;

/// Gives the engine its stored tuning, or finds one and stores it.
pub(super) fn tune(
    decoder: &mut LlamaDecoder,
    spec: &EngineSpec,
    file: &Path,
    text: &[Token],
) -> Result<Tuning> {
    let default = Tuning { decode_threads: spec.threads, batch: decoder.limits().batch };
    let is_possible = |tuning: &Tuning| {
        (1..=spec.threads).contains(&tuning.decode_threads) && (1..=default.batch).contains(&tuning.batch)
    };
    let mut tuning = default;
    if let Some(stored) = store::read_tuning(file).filter(is_possible) {
        tuning = stored;
    } else if let Some(decode_threads) = find_threads(decoder, spec, text)? {
        tuning.decode_threads = decode_threads;
        if let Err(error) = store::write_tuning(file, tuning) {
            eprintln!("cannot store a tuning: {error}");
        }
    }
    decoder.set_decode_threads(tuning.decode_threads);
    decoder.limit_batch(tuning.batch);
    Ok(Tuning { batch: decoder.limits().batch, ..tuning })
}

/// `None` if other programs took the cores meanwhile: fewer threads would have won for that alone.
fn find_threads(decoder: &mut LlamaDecoder, spec: &EngineSpec, text: &[Token]) -> Result<Option<usize>> {
    let all = spec.threads;
    if spec.has_fixed_threads || all == 1 {
        return Ok(Some(all));
    }
    let mut counts = vec![all, (3 * all).div_ceil(4), all.div_ceil(2)];
    counts.dedup();

    let cpu_seconds_before = os::cpu_seconds();
    let mut thread_seconds = 0.0;
    let mut position = 0;
    let mut time = |count: usize, threads: usize| -> Result<f64> {
        let tokens = text.iter().copied().cycle().skip(position).take(count).collect();
        decoder.set_decode_threads(threads);
        let began = Instant::now();
        decoder.evaluate(&[Chunk::new(0, position, tokens)])?;
        let seconds = began.elapsed().as_secs_f64();
        position += count;
        thread_seconds += seconds * threads as f64;
        Ok(seconds)
    };
    time(PROMPT, all)?;
    let best =
        fastest(&counts, |threads| Ok(time(1, threads)?.min(time(1, threads)?).min(time(1, threads)?)))?;
    decoder.edit(CacheEdit::Truncate { slot: 0, length: 0 })?;
    Ok((os::cpu_seconds() - cpu_seconds_before >= QUIET * thread_seconds).then_some(best))
}

/// The fastest of the settings, of which the first is the default. The trial ends as soon as no other is ahead of it.
fn fastest(settings: &[usize], mut time: impl FnMut(usize) -> Result<f64>) -> Result<usize> {
    let mut contenders = Vec::from_iter(settings.iter().map(|&setting| (setting, f64::INFINITY)));
    for _ in 0..ROUNDS {
        if contenders.len() == 1 {
            break;
        }
        for (setting, best) in &mut contenders {
            *best = time(*setting)?.min(*best);
        }
        let (default, to_beat) = contenders[0];
        contenders.retain(|&(setting, best)| setting == default || best < MARGIN * to_beat);
    }
    Ok(contenders.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(settings[0], |(setting, _)| setting))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choice among 8, 6 and 4, and how many of the times it took.
    fn choose(times: &[f64]) -> (usize, usize) {
        let mut rest = times.iter();
        (fastest(&[8, 6, 4], |_| Ok(*rest.next().unwrap())).unwrap(), times.len() - rest.len())
    }

    #[test]
    fn the_default_stays_against_a_narrow_win_or_a_lucky_one_and_yields_to_a_clear_one() {
        assert_eq!(choose(&[1.0, 0.95, 2.0, 9.0]), (8, 3));
        assert_eq!(choose(&[3.0, 1.0, 4.0, 1.0, 1.0, 9.0]), (8, 5));
        assert_eq!(choose(&[[1.0, 0.8, 0.7]; 3].concat()), (4, 9));
    }
}
