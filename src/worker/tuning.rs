//! Tries a CPU engine with fewer threads and smaller steps, the first time that it loads.

use std::path::Path;

use anyhow::Result;

use super::{calibration::Sequence, engine::Engine};
use crate::shared::{device::Tuning, ipc::EngineSpec, job::Token, os, store};

/// The default stays unless another setting takes less than this share of its time, in so many rounds.
const MARGIN: f64 = 0.93;
const ROUNDS: usize = 3;
/// Where a full step would take longer, its size is not tried.
const LONGEST_STEP: f64 = 2.0;
/// Compute threads spin, so on a quiet machine they get nearly all of the time.
const QUIET: f64 = 0.8;

/// Gives the engine its stored tuning, or finds one. Leaves its cache empty, as it must be before.
pub(super) fn tune(
    engine: &mut dyn Engine,
    spec: &EngineSpec,
    file: &Path,
    text: &[Token],
) -> Result<Tuning> {
    let default = Tuning { decode_threads: spec.threads, batch: engine.limits().batch };
    let is_possible = |tuning: &Tuning| {
        (1..=spec.threads).contains(&tuning.decode_threads) && (1..=default.batch).contains(&tuning.batch)
    };
    let tuning = match store::read_tuning(file).filter(is_possible) {
        Some(stored) => stored,
        None => match measure(Sequence::new(engine, text), default, spec.has_fixed_threads)? {
            Some(found) => {
                _ = store::write_tuning(file, found)
                    .inspect_err(|error| eprintln!("cannot store a tuning: {error}"));
                found
            }
            None => default,
        },
    };
    engine.set_decode_threads(tuning.decode_threads);
    engine.limit_batch(tuning.batch);
    Ok(Tuning { batch: engine.limits().batch, ..tuning })
}

/// `None` if other programs took the cores meanwhile: fewer threads would have won for that alone.
fn measure(mut sequence: Sequence, default: Tuning, has_fixed_threads: bool) -> Result<Option<Tuning>> {
    const SHORT: usize = 16;
    let Tuning { decode_threads: all, batch: full } = default;
    let (before, mut thread_seconds) = (os::cpu_seconds(), 0.0);
    let mut append = |sequence: &mut Sequence, count, threads: usize| {
        sequence.engine.set_decode_threads(threads);
        sequence.append(count).inspect(|seconds| thread_seconds += seconds * threads as f64)
    };
    let short = append(&mut sequence, SHORT, all)?;

    let mut counts =
        if has_fixed_threads { vec![all] } else { vec![all, (3 * all).div_ceil(4), all.div_ceil(2)] };
    counts.dedup();
    let decode_threads = fastest(&counts, |threads| {
        (0..3).try_fold(f64::INFINITY, |best, _| Ok(append(&mut sequence, 1, threads)?.min(best)))
    })?;

    let sizes = if short * (full / SHORT) as f64 <= LONGEST_STEP { vec![full, full / 2] } else { vec![full] };
    let batch = fastest(&sizes, |size| {
        sequence.clear()?;
        (0..full / size).map(|_| append(&mut sequence, size, all)).sum()
    })?;
    sequence.clear()?;
    Ok((os::cpu_seconds() - before >= QUIET * thread_seconds).then_some(Tuning { decode_threads, batch }))
}

/// The first is the default. The trial ends as soon as no other is ahead of it.
fn fastest(settings: &[usize], mut time: impl FnMut(usize) -> Result<f64>) -> Result<usize> {
    let mut field = Vec::from_iter(settings.iter().map(|&setting| (setting, f64::INFINITY)));
    for _ in 0..ROUNDS {
        if field.len() == 1 {
            break;
        }
        for (setting, best) in &mut field {
            *best = time(*setting)?.min(*best);
        }
        let (default, to_beat) = field[0];
        field.retain(|&(setting, best)| setting == default || best < MARGIN * to_beat);
    }
    Ok(field.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(settings[0], |(setting, _)| setting))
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
