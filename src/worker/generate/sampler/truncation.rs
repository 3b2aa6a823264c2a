//! The ways to drop unlikely tokens. Each takes candidates whose scores are weights, of which the best is 1.

use crate::shared::job::Token;

#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate {
    pub token: Token,
    /// A logit, and later a weight in proportion to the probability.
    pub score: f32,
}

pub(super) fn total(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|candidate| f64::from(candidate.score)).sum()
}

pub(super) fn highest_first(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    b.score.total_cmp(&a.score).then(a.token.cmp(&b.token))
}

/// Keeps the fewest candidates that together have `top_p` of the weight.
pub(super) fn keep_nucleus(candidates: &mut Vec<Candidate>, top_p: f64) {
    let total = total(candidates);
    // Those below this weight cannot add up to the tail, so they are in it, and need no sorting.
    let negligible = ((1.0 - top_p) * total / candidates.len() as f64).min(1.0) as f32;
    candidates.retain(|candidate| candidate.score >= negligible);
    candidates.sort_unstable_by(highest_first);
    keep_first(candidates, top_p * total);
}

/// Keeps those whose surprise is nearest to the expected one, until they have `typical_p` of the weight.
pub(super) fn keep_typical(candidates: &mut Vec<Candidate>, typical_p: f64) {
    let total = total(candidates);
    let expected = entropy(candidates);
    let distance = |candidate: &Candidate| (-(f64::from(candidate.score) / total).ln() - expected).abs();
    candidates.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    keep_first(candidates, typical_p * total);
}

/// Drops all but the last of those that have at least this probability.
pub(super) fn exclude_top_choices(candidates: &mut Vec<Candidate>, threshold: f64) {
    let least = threshold * total(candidates);
    candidates.sort_unstable_by(highest_first);
    let above = candidates.partition_point(|candidate| f64::from(candidate.score) >= least);
    candidates.drain(..above.saturating_sub(1));
}

/// In nats.
pub(super) fn entropy(candidates: &[Candidate]) -> f64 {
    let total = total(candidates);
    let chances = candidates.iter().map(|candidate| f64::from(candidate.score) / total);
    -chances.filter(|&chance| chance > 0.0).map(|chance| chance * chance.ln()).sum::<f64>()
}

/// The lowest logit that is within so many standard deviations of the highest.
pub(super) fn sigma_floor(logits: &[f32], sigmas: f32) -> f32 {
    let finite = || logits.iter().copied().filter(|logit| logit.is_finite()).map(f64::from);
    let count = finite().count() as f64;
    let mean = finite().sum::<f64>() / count;
    let deviation = (finite().map(|logit| (logit - mean).powi(2)).sum::<f64>() / count).sqrt();
    (finite().fold(f64::MIN, f64::max) - f64::from(sigmas) * deviation) as f32
}

fn keep_first(candidates: &mut Vec<Candidate>, weight: f64) {
    let mut sum = 0.0;
    let last = candidates.iter().position(|candidate| {
        sum += f64::from(candidate.score);
        sum >= weight
    });
    candidates.truncate(last.map_or(usize::MAX, |last| last + 1));
}
