//! Measures a newly loaded engine, briefly. Live traffic refines the result.

use std::{io::Write, time::Instant};

use anyhow::Result;

use super::engine::{CacheEdit, Chunk, Engine};
use crate::shared::{device::Costs, job::Token};

/// A slow device gets the shortest prompt, once. A fast one gets longer ones, and repeats them,
/// because a GPU's first use of a kernel is slow.
const PROMPT: (usize, usize) = (32, 192);
const PROMPTS: usize = 4;
const PROMPT_SECONDS: f64 = 0.4;
const STEPS: usize = 5;

/// Gives every cost but the load's. Leaves the engine's cache empty, as it must be before.
pub(super) fn measure(engine: &mut dyn Engine, text: &[Token]) -> Result<Costs> {
    let mut sequence = Sequence::new(engine, text);
    sequence.append(1)?;
    let move_base = sequence.save()?;

    let (began, mut length, mut best) = (Instant::now(), PROMPT.0, (f64::INFINITY, 1));
    for _ in 0..PROMPTS {
        sequence.clear()?;
        let time = sequence.append(length)?;
        if time / (length as f64) < best.0 / best.1 as f64 {
            best = (time, length);
        }
        length = ((PROMPT_SECONDS / time * length as f64) as usize).clamp(PROMPT.0, PROMPT.1);
        if began.elapsed().as_secs_f64() > 2.0 * PROMPT_SECONDS {
            break;
        }
    }
    let mut steps = (0..STEPS).map(|_| sequence.append(1)).collect::<Result<Vec<_>>>()?;
    steps.sort_by(f64::total_cmp);
    let step = steps[STEPS / 2];
    let move_token = (sequence.save()? - move_base).max(0.0) / sequence.length as f64;
    sequence.clear()?;

    // Noise must not make a prompt free.
    let token = (best.0 - step).max(best.0 / 10.0) / (best.1 - 1) as f64;
    Ok(Costs { load: 0.0, step, token, move_base, move_token })
}

/// A sequence in the first slot. What it does, it times in seconds.
pub(super) struct Sequence<'a> {
    pub engine: &'a mut dyn Engine,
    text: &'a [Token],
    length: usize,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(engine: &'a mut dyn Engine, text: &'a [Token]) -> Self {
        Self { engine, text, length: 0 }
    }

    pub(super) fn append(&mut self, count: usize) -> Result<f64> {
        let tokens = self.text.iter().copied().cycle().skip(self.length).take(count).collect();
        let began = Instant::now();
        self.engine.evaluate(&[Chunk::new(0, self.length, tokens)])?;
        self.length += count;
        Ok(began.elapsed().as_secs_f64())
    }

    fn save(&mut self) -> Result<f64> {
        let began = Instant::now();
        tempfile::tempfile()?.write_all(&self.engine.save(0)?)?;
        Ok(began.elapsed().as_secs_f64())
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.length = 0;
        Ok(self.engine.edit(CacheEdit::Truncate { slot: 0, length: 0 })?)
    }
}
