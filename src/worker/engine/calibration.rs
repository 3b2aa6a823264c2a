//! Measures a newly loaded engine, briefly. Live traffic refines the result.

use std::{io::Write, time::Instant};

use anyhow::Result;

use super::loaded_engine::Trial;
use crate::shared::device::Costs;

/// A slow device gets the shortest prompt, once. A fast one gets longer ones, and repeats them,
/// because a GPU's first use of a kernel is slow.
const SHORTEST_PROMPT: usize = 32;
const LONGEST_PROMPT: usize = 192;
const PROMPTS: usize = 4;
const PROMPT_SECONDS: f64 = 0.4;
const STEPS: usize = 5;

/// Gives every cost but the load's.
pub(super) fn measure(mut trial: Trial) -> Result<Costs> {
    trial.time(1)?;
    let move_base = time_saving(&mut trial)?;

    let began = Instant::now();
    let mut length = SHORTEST_PROMPT;
    let mut best_time = f64::INFINITY;
    let mut best_length = 1;
    for _ in 0..PROMPTS {
        trial.clear()?;
        let time = trial.time(length)?;
        if time / (length as f64) < best_time / best_length as f64 {
            best_time = time;
            best_length = length;
        }
        length = ((PROMPT_SECONDS / time * length as f64) as usize).clamp(SHORTEST_PROMPT, LONGEST_PROMPT);
        if began.elapsed().as_secs_f64() > 2.0 * PROMPT_SECONDS {
            break;
        }
    }
    let mut steps = (0..STEPS).map(|_| trial.time(1)).collect::<Result<Vec<_>, _>>()?;
    steps.sort_by(f64::total_cmp);
    let step = steps[STEPS / 2];
    let move_token = (time_saving(&mut trial)? - move_base).max(0.0) / trial.length as f64;
    trial.clear()?;

    // Noise must not make a prompt free.
    let token = (best_time - step).max(best_time / 10.0) / (best_length - 1) as f64;
    Ok(Costs { load: 0.0, step, token, move_base, move_token })
}

/// The seconds that it takes to save the trial's sequence to a file.
fn time_saving(trial: &mut Trial) -> Result<f64> {
    let began = Instant::now();
    let mut file = tempfile::tempfile()?;
    if let Some(store) = trial.decoder().and_then(|decoder| decoder.sequence_store()) {
        file.write_all(&store.save(0)?)?;
    }
    Ok(began.elapsed().as_secs_f64())
}
