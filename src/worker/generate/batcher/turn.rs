//! A step is computed with one mix of adapters, so jobs that have different ones take turns.

use crate::shared::job::AdapterMix;

/// A change of adapters takes time, so a mix keeps its turn for so many steps.
const STEPS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Turn {
    pub adapters: AdapterMix,
    steps: usize,
}

impl Turn {
    /// Chooses the mix for the next step, among those of the running jobs. Tells whether that is another one.
    pub(super) fn advance<'a>(&mut self, wanted: impl Iterator<Item = &'a AdapterMix> + Clone) -> bool {
        let keeps_its_turn = self.steps < STEPS && wanted.clone().any(|mix| *mix == self.adapters);
        self.steps = self.steps.saturating_add(1);
        let others = wanted.filter(|&mix| !keeps_its_turn && *mix != self.adapters);
        // The mixes go round in their sorted order.
        let place = |mix: &'a AdapterMix| (*mix < self.adapters, mix);
        let Some(next) = others.reduce(|one, other| if place(other) < place(one) { other } else { one })
        else {
            return false;
        };
        *self = Self { adapters: next.clone(), steps: 1 };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mix_gets_as_many_steps_and_one_that_no_job_has_gets_none() {
        let mixes = [[0.5, 1.0], [0.0, 0.0], [1.0, 0.0]].map(AdapterMix::new);
        let mut turn = Turn::default();
        let mut steps = [0; 3];
        for _ in 0..6 * STEPS {
            turn.advance(mixes.iter());
            steps[mixes.iter().position(|mix| *mix == turn.adapters).unwrap()] += 1;
        }
        assert_eq!(steps, [2 * STEPS; 3]);
        turn.advance(mixes.iter());
        assert!(turn.advance(mixes[..1].iter()) && turn.adapters == mixes[0]);
    }
}
