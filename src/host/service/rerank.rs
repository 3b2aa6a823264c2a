//! Scores documents by how well they answer a query.

use std::time::Instant;

use super::{
    core::{Service, TEXT_BYTES, wrong_model},
    embed::Embeddings,
};
use crate::{
    host::{
        error::{Error, at_least_one, at_most},
        registry::ModelChoice,
    },
    shared::{
        ipc::{ModelKind, Score},
        job::PromptInput,
    },
};

/// What [`Service::rerank`] is asked. Start from [`Self::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RerankRequest {
    /// The model, and how it is to run.
    pub model: ModelChoice,
    /// What the documents are to answer.
    pub query: String,
    /// Each gets a score. One that does not fit the context with the query is cut, with a warning.
    pub documents: Vec<String>,
    /// Whether scores are probabilities, from 0 to 1, or else logits. By default they are as sentence-transformers
    /// gives them for the model.
    pub as_probabilities: Option<bool>,
}

impl RerankRequest {
    /// Asks for the model's own kind of score.
    pub fn new(query: impl Into<String>, documents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let documents = documents.into_iter().map(Into::into).collect();
        Self { model: ModelChoice::default(), query: query.into(), documents, as_probabilities: None }
    }
}

/// The answer to a [`RerankRequest`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Scores {
    /// One for each document, in the request's order. Higher is better.
    pub scores: Vec<f32>,
    /// The tokens of all documents together, each with the query.
    pub prompt_tokens: usize,
    /// The name that the request knows the model by.
    pub model: String,
    /// The device that served.
    pub device: String,
    /// What was done otherwise than was asked.
    pub warnings: Vec<String>,
}

impl Service {
    /// Gives a score for each document.
    ///
    /// # Errors
    ///
    /// If the model is no reranker or cannot be run, there is no document, or the queue is full.
    pub async fn rerank(&self, request: RerankRequest) -> Result<Scores, Error> {
        let arrived = Instant::now();
        let RerankRequest { model, query, documents, as_probabilities } = request;
        at_least_one("documents", Some(documents.len()))?;
        let copies = query.len().saturating_mul(documents.len());
        at_most("query", copies, TEXT_BYTES, "bytes, counted once for each document")?;
        let plan = self.registry.plan(&model).await?;
        let ModelKind::Reranker(kind) = plan.model.info.kind else {
            return Err(wrong_model(&plan, "does not score documents"));
        };
        let pair = |document| PromptInput::Pair { query: query.clone(), document, context: plan.context };
        let prompts = self.prepare(&plan, documents.into_iter().map(pair).collect()).await?;
        let warnings = Vec::from_iter(prompts.iter().find_map(|prompt| prompt.warnings.first().cloned()));
        let texts = prompts.into_iter().map(|prompt| prompt.tokens).collect();
        let Embeddings { vectors, prompt_tokens, model, device, warnings } =
            self.encode(plan, texts, warnings, arrived).await?;
        let as_probabilities = as_probabilities.unwrap_or(kind != Score::Logit);
        let scores = vectors.iter().map(|vector| convert(vector[0], kind, as_probabilities)).collect();
        Ok(Scores { scores, prompt_tokens, model, device, warnings })
    }
}

fn convert(computed: f32, kind: Score, as_probability: bool) -> f32 {
    match (kind, as_probability) {
        (Score::Logit | Score::LogitOfProbability, true) => 1.0 / (1.0 + (-computed).exp()),
        (Score::Probability, false) => {
            let probability = computed.clamp(f32::MIN_POSITIVE, 1.0_f32.next_down());
            (probability / (1.0 - probability)).ln()
        }
        _ => computed,
    }
}
