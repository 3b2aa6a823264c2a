//! Picks a token from logits: biases, penalties, top-k, temperature, top-p, then min-p. The
//! [extra samplers](ExtraSamplers) come in between.

mod dry;
mod truncation;

use std::collections::{HashMap, VecDeque};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use self::{
    dry::Repetitions,
    truncation::{Candidate, highest_first, total},
};
use crate::shared::job::{ExtraSamplers, Sampling, Token, is_stand_in};

pub(super) struct Sampler {
    settings: Sampling,
    /// A generator whose output is fixed across versions and platforms, so that seeds stay good.
    random: Xoshiro256PlusPlus,
    recent: VecDeque<Token>,
    generated: HashMap<Token, u32>,
    repetitions: Option<Repetitions>,
    /// Mirostat drops the tokens that are more surprising than this, in bits.
    most_surprise: f32,
    /// The last token that was drawn, and its surprise.
    drawn: Option<(Token, f32)>,
}

impl Sampler {
    pub(super) fn new(settings: Sampling, prompt: &[Token]) -> Self {
        Self {
            random: Xoshiro256PlusPlus::seed_from_u64(settings.seed.unwrap_or_else(rand::random)),
            recent: prompt[prompt.len().saturating_sub(settings.repetition_window)..]
                .iter()
                .copied()
                .filter(|&token| !is_stand_in(token))
                .collect(),
            generated: HashMap::new(),
            repetitions: settings.extra.dry.clone().map(|dry| Repetitions::new(dry, prompt)),
            most_surprise: settings.extra.mirostat.map_or(0.0, |(target, _)| 2.0 * target),
            drawn: None,
            settings,
        }
    }

    /// Picks from logits that have been [adjusted](Self::adjust). `None` if none is a number.
    pub(super) fn pick(&mut self, logits: &[f32]) -> Option<Token> {
        let Sampling { temperature, top_k, .. } = self.settings;
        let keep = match top_k {
            _ if temperature == 0.0 => 1,
            _ if self.settings.extra.mirostat.is_some() => logits.len(),
            0 => logits.len(),
            _ => top_k.min(logits.len()),
        };
        let mut candidates = best(logits, keep);
        if let Some(sigmas) = self.settings.extra.top_n_sigma.filter(|_| candidates.len() > 1) {
            let floor = truncation::sigma_floor(logits, sigmas);
            candidates.retain(|candidate| candidate.score >= floor);
        }
        if candidates.len() == 1 { Some(candidates[0].token) } else { self.draw(candidates) }
    }

    /// Notes the token that the reply went on with.
    pub(super) fn accept(&mut self, token: Token) {
        self.recent.push_back(token);
        if self.recent.len() > self.settings.repetition_window {
            self.recent.pop_front();
        }
        *self.generated.entry(token).or_default() += 1;
        if let Some(repetitions) = &mut self.repetitions {
            repetitions.accept(token);
        }
        let drawn = self.drawn.take().filter(|&(drawn, _)| drawn == token);
        if let (Some((target, rate)), Some((_, surprise))) = (self.settings.extra.mirostat, drawn) {
            self.most_surprise -= rate * (surprise - target);
        }
    }

    /// What to subtract from the logit of each token that would repeat a sequence. `piece` gives a token's text.
    pub(super) fn repetition_penalties(&self, piece: impl Fn(Token) -> Vec<u8>) -> Vec<(Token, f32)> {
        self.repetitions.as_ref().map(|repetitions| repetitions.penalties(piece)).unwrap_or_default()
    }

    /// Applies the biases and the penalties.
    pub(super) fn adjust(&self, logits: &mut [f32]) {
        for &(token, bias) in &self.settings.bias {
            logits[token as usize] += bias;
        }
        let Sampling { repetition_penalty, presence_penalty, frequency_penalty, .. } = self.settings;
        if repetition_penalty != 1.0 {
            let mut recent = Vec::from(self.recent.clone());
            recent.sort_unstable();
            recent.dedup();
            for token in recent {
                let logit = &mut logits[token as usize];
                *logit = if *logit > 0.0 { *logit / repetition_penalty } else { *logit * repetition_penalty };
            }
        }
        if presence_penalty != 0.0 || frequency_penalty != 0.0 {
            for (&token, &count) in &self.generated {
                logits[token as usize] -= presence_penalty + frequency_penalty * count as f32;
            }
        }
    }

    fn draw(&mut self, mut candidates: Vec<Candidate>) -> Option<Token> {
        let temperature = self.temperature(&candidates)?;
        weigh(&mut candidates, temperature)?;
        self.truncate(&mut candidates);
        let total = total(&candidates);
        let mut point = self.random.random::<f64>() * total;
        let chosen = candidates.iter().find(|candidate| {
            point -= f64::from(candidate.score);
            point < 0.0
        });
        let chosen = chosen.or(candidates.first())?;
        self.drawn = Some((chosen.token, -(f64::from(chosen.score) / total).log2() as f32));
        Some(chosen.token)
    }

    fn temperature(&self, candidates: &[Candidate]) -> Option<f32> {
        let temperature = self.settings.temperature;
        let Some((range, exponent)) = self.settings.extra.dynamic_temperature else {
            return Some(temperature);
        };
        let mut weighed = candidates.to_vec();
        weigh(&mut weighed, 1.0)?;
        let doubt = (truncation::entropy(&weighed) / (weighed.len() as f64).ln()) as f32;
        let lowest = (temperature - range).max(1e-6);
        Some(lowest + (temperature + range - lowest) * doubt.powf(exponent))
    }

    /// At least one candidate is left.
    fn truncate(&mut self, candidates: &mut Vec<Candidate>) {
        let Sampling { top_p, min_p, .. } = self.settings;
        let ExtraSamplers { typical_p, top_a, xtc, mirostat, .. } = self.settings.extra;
        let least = if mirostat.is_some() {
            (-self.most_surprise).exp2() * total(candidates) as f32
        } else {
            let by_top_a = top_a.map_or(0.0, |top_a| top_a / total(candidates) as f32);
            if top_p < 1.0 {
                truncation::keep_nucleus(candidates, top_p.into());
            }
            min_p.max(by_top_a)
        };
        candidates.retain(|candidate| candidate.score >= least.min(1.0));
        if mirostat.is_some() {
            return;
        }
        if let Some(typical_p) = typical_p {
            truncation::keep_typical(candidates, typical_p.into());
        }
        if let Some((_, threshold)) = xtc.filter(|&(chance, _)| self.random.random::<f32>() < chance) {
            truncation::exclude_top_choices(candidates, threshold.into());
        }
    }
}

/// Turns logits into weights, of which the best is 1. `None` if there are none.
fn weigh(candidates: &mut [Candidate], temperature: f32) -> Option<()> {
    let top = candidates.iter().map(|candidate| candidate.score).reduce(f32::max)?;
    for candidate in candidates {
        candidate.score = ((candidate.score - top) / temperature).exp();
    }
    Some(())
}

/// The `count` highest logits that are numbers, the highest first.
pub(super) fn highest(logits: &[f32], count: usize) -> Vec<(Token, f32)> {
    let mut candidates = if count == 0 { Vec::new() } else { best(logits, count.min(logits.len())) };
    candidates.sort_unstable_by(highest_first);
    candidates.into_iter().map(|candidate| (candidate.token, candidate.score)).collect()
}

/// The `keep` highest logits that are numbers, in no order. Of equal ones, the lower token wins.
fn best(logits: &[f32], keep: usize) -> Vec<Candidate> {
    const GROUP: usize = 64;
    let cut = |candidates: &mut Vec<Candidate>| {
        let lowest = candidates.select_nth_unstable_by(keep - 1, highest_first).1.score;
        candidates.truncate(keep);
        lowest
    };
    // After the first few cuts nearly every group fails the one comparison, which is made on whole vectors.
    let mut floor = f32::NEG_INFINITY;
    let mut candidates = Vec::new();
    for (first, group) in (0..).step_by(GROUP).zip(logits.chunks(GROUP)) {
        if !group.iter().fold(false, |any, &score| any | (score > floor)) {
            continue;
        }
        for (token, &score) in (first..).zip(group) {
            if score > floor {
                candidates.push(Candidate { token, score });
                if candidates.len() == 2 * keep {
                    floor = cut(&mut candidates);
                }
            }
        }
    }
    if candidates.len() > keep {
        cut(&mut candidates);
    }
    candidates
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Sampler {
        fn sample(&mut self, logits: &mut [f32]) -> Option<Token> {
            self.adjust(logits);
            self.pick(logits).inspect(|&token| self.accept(token))
        }
    }

    fn plain() -> Sampling {
        Sampling { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, seed: Some(1), ..Sampling::default() }
    }

    fn with(set: fn(&mut ExtraSamplers)) -> Sampling {
        let mut settings = plain();
        set(&mut settings.extra);
        settings
    }

    fn draws(settings: Sampling, prompt: &[Token], logits: &[f32], count: usize) -> Vec<Token> {
        let mut sampler = Sampler::new(settings, prompt);
        (0..count).map(|_| sampler.sample(&mut logits.to_vec()).unwrap()).collect()
    }

    #[test]
    fn tokens_are_drawn_in_the_proportions_that_the_settings_give() {
        let logits = [0.1_f32, 0.4, 0.2, 0.3].map(f32::ln);
        for (settings, weights) in [
            (plain(), [1.0, 4.0, 2.0, 3.0]),
            (Sampling { temperature: 0.0, ..plain() }, [0.0, 1.0, 0.0, 0.0]),
            (Sampling { temperature: 0.5, ..plain() }, [1.0, 16.0, 4.0, 9.0]),
            (Sampling { top_k: 3, ..plain() }, [0.0, 4.0, 2.0, 3.0]),
            (Sampling { top_p: 0.65, ..plain() }, [0.0, 4.0, 0.0, 3.0]),
            (Sampling { top_p: 0.0, ..plain() }, [0.0, 1.0, 0.0, 0.0]),
            (Sampling { min_p: 0.4, ..plain() }, [0.0, 4.0, 2.0, 3.0]),
            (with(|extra| extra.typical_p = Some(0.45)), [0.0, 0.0, 2.0, 3.0]),
            (with(|extra| extra.top_n_sigma = Some(1.0)), [0.0, 4.0, 0.0, 3.0]),
            (with(|extra| extra.top_a = Some(1.0)), [0.0, 4.0, 2.0, 3.0]),
            (with(|extra| extra.xtc = Some((1.0, 0.25))), [1.0, 0.0, 2.0, 3.0]),
            // The entropy is 92% of the most, so the temperature is 0.5 + 0.92.
            (with(|extra| extra.dynamic_temperature = Some((0.5, 1.0))), [1.0, 2.65, 1.63, 2.16]),
            // It keeps what is less surprising than twice its target, and here it learns nothing.
            (with(|extra| extra.mirostat = Some((1.0, 0.0))), [0.0, 4.0, 0.0, 3.0]),
        ] {
            let drawn = draws(settings.clone(), &[], &logits, 20_000);
            for (token, weight) in (0..).zip(weights) {
                let share = drawn.iter().filter(|&&drawn| drawn == token).count() as f64 / 20_000.0;
                let expected = weight / weights.iter().sum::<f64>();
                assert!(
                    (share - expected).abs() <= expected.min(0.012),
                    "{token}: {share} under {settings:?}"
                );
            }
        }
    }

    #[test]
    fn mirostat_holds_the_mean_surprise_to_its_target() {
        let logits = Vec::from_iter((1..2000).map(|rank| -(rank as f32).ln()));
        let mut sampler = Sampler::new(with(|extra| extra.mirostat = Some((3.0, 0.1))), &[]);
        let surprises = (0..1000).map(|_| {
            let token = sampler.pick(&logits).unwrap();
            let (_, surprise) = sampler.drawn.unwrap();
            sampler.accept(token);
            surprise
        });
        assert!((surprises.sum::<f32>() / 1000.0 - 3.0).abs() < 0.1);
    }

    #[test]
    fn a_seed_fixes_the_draws() {
        let with_seed = |seed| draws(Sampling { seed, ..plain() }, &[], &[0.0; 50], 20);
        assert_eq!(with_seed(Some(5)), with_seed(Some(5)));
        assert_ne!(with_seed(Some(5)), with_seed(Some(6)));
        assert_ne!(with_seed(None), with_seed(None));
    }

    #[test]
    fn presence_counts_once_frequency_each_time_and_repetition_sees_the_prompt() {
        let greedy = || Sampling { temperature: 0.0, ..plain() };
        let logits = [4.0, 2.5];
        assert_eq!(draws(Sampling { presence_penalty: 2.0, ..greedy() }, &[0], &logits, 4), [0, 1, 0, 0]);
        assert_eq!(draws(Sampling { frequency_penalty: 1.0, ..greedy() }, &[0], &logits, 5), [0, 0, 1, 0, 1]);
        assert_eq!(draws(Sampling { repetition_penalty: 2.0, ..greedy() }, &[0, 0], &logits, 2), [1, 0]);
    }

    #[test]
    fn logits_that_are_not_numbers_give_no_token() {
        assert_eq!(Sampler::new(plain(), &[]).sample(&mut [f32::NAN; 4]), None);
    }

    proptest! {
        #[test]
        fn best_agrees_with_a_full_sort(logits in prop::collection::vec(-8..8_i8, 1..200), keep in 1..50_usize) {
            let logits: Vec<f32> = logits.into_iter().map(f32::from).collect();
            let mut sorted: Vec<_> = (0..).zip(&logits).map(|(token, &score)| Candidate { token, score }).collect();
            sorted.sort_by(highest_first);
            let mut found = best(&logits, keep);
            found.sort_by(highest_first);
            prop_assert!(found.iter().map(|found| found.token).eq(sorted.iter().take(keep).map(|best| best.token)));
        }
    }
}
