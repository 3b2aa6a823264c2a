//! Turns texts into vectors.

use std::time::Instant;

use super::core::{Service, wrong_model};
use crate::{
    host::{
        error::{Error, RefusalKind, at_least_one, within},
        registry::{ModelChoice, Plan},
    },
    shared::{
        ipc::ModelKind,
        job::{EmbedJob, Job, Output, PromptInput, Purpose, Token},
    },
};

/// What [`Service::embed`] is asked. Start from [`Self::texts`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EmbedRequest {
    /// The model, and how it is to run.
    pub model: ModelChoice,
    /// Each gets a vector.
    pub inputs: Vec<PromptInput>,
    /// Keep only the first so many numbers of each vector. That suits a model that was trained for it.
    pub dimensions: Option<usize>,
    /// Whether an input beyond the context is cut to it, with a warning. Otherwise it is refused.
    pub truncates: bool,
}

impl EmbedRequest {
    /// Asks for the whole vector of each text.
    pub fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let plain = |(index, text): (usize, _)| PromptInput::Plain { param: format!("input[{index}]"), text };
        let inputs = texts.into_iter().map(Into::into).enumerate().map(plain).collect();
        Self { model: ModelChoice::default(), inputs, dimensions: None, truncates: false }
    }
}

/// The answer to an [`EmbedRequest`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Embeddings {
    /// One for each input, in order. Each has a length of 1.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens of all inputs together.
    pub prompt_tokens: usize,
    /// The name that the request knows the model by.
    pub model: String,
    /// The device that served.
    pub device: String,
    /// What was done otherwise than was asked.
    pub warnings: Vec<String>,
}

impl Service {
    /// Gives a vector for each input.
    ///
    /// # Errors
    ///
    /// If the model is no embedding model or cannot be run, an input does not fit its context, or the queue is full.
    pub async fn embed(&self, request: EmbedRequest) -> Result<Embeddings, Error> {
        let arrived = Instant::now();
        at_least_one("input", Some(request.inputs.len()))?;
        let plan = self.registry.plan(&request.model).await?;
        let ModelKind::Embedder { dimensions: all } = plan.model.info.kind else {
            return Err(wrong_model(&plan, "gives no embeddings"));
        };
        let dimensions = within("dimensions", request.dimensions, 1..=all, all)?;
        let mut texts = Vec::from_iter(
            self.prepare(&plan, request.inputs).await?.into_iter().map(|prompt| prompt.tokens),
        );
        let mut warnings = Vec::new();
        if request.truncates && texts.iter().any(|text| text.len() > plan.context) {
            warnings.push(format!("an input was cut to the model's context of {} tokens", plan.context));
            for text in texts.iter_mut().filter(|text| text.len() > plan.context) {
                // Most models need the token that ends a text.
                text.drain(plan.context - 1..text.len() - 1);
            }
        }
        if let Some(index) = texts.iter().position(|text| text.len() > plan.context) {
            let complaint = format!(
                "has {} tokens in text {index}, and this model's maximum context length is {} tokens",
                texts[index].len(),
                plan.context
            );
            return Err(RefusalKind::ContextExceeded.of("input", complaint));
        }

        let mut embeddings = self.encode(plan, texts, warnings, arrived).await?;
        for vector in &mut embeddings.vectors {
            *vector = normalised(&vector[..dimensions]);
        }
        Ok(embeddings)
    }

    /// Gives the vectors as the model computes them.
    pub(super) async fn encode(
        &self,
        plan: Plan,
        texts: Vec<Vec<Token>>,
        warnings: Vec<String>,
        arrived: Instant,
    ) -> Result<Embeddings, Error> {
        let job = Job::Embed(EmbedJob { texts, purpose: Purpose::Answer });
        let mut ticket = self.submit(&plan, plan.submission(job, arrived)).await?;
        let (outputs, outcome) = ticket.finish().await?;
        let vectors = outputs.into_iter().filter_map(|output| match output {
            Output::Embedding(vector) => Some(vector),
            _ => None,
        });
        let placement = ticket.placement().clone();
        Ok(Embeddings {
            vectors: vectors.collect(),
            prompt_tokens: outcome.completion.prompt_tokens,
            model: plan.name,
            device: placement.device,
            warnings: [warnings, placement.warnings].concat(),
        })
    }
}

fn normalised(vector: &[f32]) -> Vec<f32> {
    let length =
        vector.iter().map(|&number| f64::from(number).powi(2)).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    vector.iter().map(|&number| (f64::from(number) / length) as f32).collect()
}
