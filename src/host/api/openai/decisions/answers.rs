//! The answers, in OpenAI's form.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::questions::{ChoiceValue, Form, Kind};
use crate::host::service::decide::Decisions;

#[derive(Serialize, ToSchema)]
pub(crate) struct DecisionObject {
    model: String,
    /// Where the first question ran.
    device: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(required = false)]
    warnings: BTreeSet<String>,
    /// In the order of the questions.
    answers: Vec<DecisionAnswer>,
    usage: DecisionUsage,
}

/// A confidence is 1 when one option has all of the probability, and 0 when all have the same.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
enum DecisionAnswer {
    Predicate {
        name: Option<String>,
        probability: f64,
    },
    Choice {
        name: Option<String>,
        choice: ChoiceValue,
        confidence: f64,
        probabilities: Vec<ChoiceProbability>,
    },
    /// The score is the mean of the levels' values, weighted by their probabilities.
    Score {
        name: Option<String>,
        score: f64,
        confidence: f64,
        probabilities: Vec<LevelProbability>,
    },
}

#[derive(Serialize, ToSchema)]
struct ChoiceProbability {
    value: ChoiceValue,
    probability: f64,
}

#[derive(Serialize, ToSchema)]
struct LevelProbability {
    /// The level's place, from 0.
    value: usize,
    label: String,
    probability: f64,
}

#[derive(Default, Serialize, ToSchema)]
struct DecisionUsage {
    /// The input counts for every question.
    input_tokens: usize,
    input_tokens_details: DecisionInputTokens,
    /// Always 0, because nothing is generated.
    output_tokens: usize,
    output_tokens_details: DecisionOutputTokens,
    total_tokens: usize,
}

#[derive(Default, Serialize, ToSchema)]
struct DecisionInputTokens {
    cached_tokens: usize,
    /// Always 0, because the cache is free.
    cache_write_tokens: usize,
}

#[derive(Default, Serialize, ToSchema)]
struct DecisionOutputTokens {
    reasoning_tokens: usize,
}

impl DecisionObject {
    pub(super) fn new(decisions: Decisions, forms: Vec<Form>, ignored: Vec<String>) -> Self {
        let device = decisions.answers[0].device.clone();
        let mut usage = DecisionUsage::default();
        let mut warnings = BTreeSet::from_iter(ignored);
        let mut answers = Vec::new();
        for (decision, form) in decisions.answers.into_iter().zip(forms) {
            usage.input_tokens += decision.prompt_tokens;
            usage.input_tokens_details.cached_tokens += decision.cached_tokens;
            warnings.extend(decision.warnings);
            answers.push(DecisionAnswer::new(form, &decision.probabilities));
        }
        usage.total_tokens = usage.input_tokens;
        Self { model: decisions.model, device, warnings, answers, usage }
    }
}

impl DecisionAnswer {
    fn new(Form { name, kind }: Form, shares: &[f64]) -> Self {
        let entropy: f64 = shares.iter().filter(|&&share| share > 0.0).map(|share| -share * share.ln()).sum();
        let confidence = (1.0 - entropy / (shares.len() as f64).ln()).clamp(0.0, 1.0);
        match kind {
            Kind::Predicate => Self::Predicate { name, probability: shares[0] },
            Kind::Choice(values) => {
                let options = values.into_iter().zip(shares);
                let probabilities = Vec::from_iter(
                    options.map(|(value, &probability)| ChoiceProbability { value, probability }),
                );
                let best = probabilities.iter().max_by(|a, b| a.probability.total_cmp(&b.probability));
                let choice = best.expect("a question has options").value.clone();
                Self::Choice { name, choice, confidence, probabilities }
            }
            Kind::Score(labels) => {
                let levels = labels.into_iter().zip(shares).enumerate();
                let probabilities =
                    Vec::from_iter(levels.map(|(value, (label, &probability))| LevelProbability {
                        value,
                        label,
                        probability,
                    }));
                let score = probabilities.iter().map(|level| level.value as f64 * level.probability).sum();
                Self::Score { name, score, confidence, probabilities }
            }
        }
    }
}
