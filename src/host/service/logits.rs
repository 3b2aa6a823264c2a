//! Reads a model's raw logits for a prompt.

use std::time::Instant;

use super::core::Service;
use crate::{
    host::{
        error::{Error, RefusalKind},
        registry::{ModelChoice, Plan},
        supervisor::Placement,
    },
    shared::job::{GenerateJob, Output, OutputRequest, PromptInput, Scope, Token},
};

/// The most logits in one answer. As JSON, they are about 100 MB.
const MAX_LOGITS: usize = 1 << 23;

pub(crate) struct Logits {
    pub model: String,
    pub placement: Placement,
    pub vocabulary_size: usize,
    /// As it was asked for, but cut to the vocabulary.
    pub top_n: usize,
    /// Each is some tokens and their logits, the highest first. For a `top_n` of 0 it has no tokens, and
    /// every logit in the vocabulary's order.
    pub rows: Vec<(Vec<Token>, Vec<f32>)>,
}

impl Service {
    /// Gives the row that follows the last token, or with `of_prompt` the row that follows each.
    pub(crate) async fn logits(
        &self,
        model: &ModelChoice,
        tokens: Vec<Token>,
        top_n: usize,
        of_prompt: bool,
    ) -> Result<Logits, Error> {
        let arrived = Instant::now();
        let plan = self.plan_text(model).await?;
        plan.token_limit(tokens.len(), None)?;
        let all = plan.model.info.vocabulary_size as usize;
        let rows = if of_prompt { tokens.len() } else { 1 };
        let count = rows * if top_n == 0 { all } else { top_n.min(all) };
        if count > MAX_LOGITS {
            let complaint = format!(
                "asks for {count} logits, and a reply has room for {MAX_LOGITS}; lower it, or set `last_only`"
            );
            return Err(RefusalKind::Invalid.of("top_n", complaint));
        }
        let prompt =
            self.prepare_one(&plan, PromptInput::Tokens { param: "input_ids".into(), tokens }).await?;
        self.read_logits(&plan, prompt.tokens, top_n, of_prompt, model.scope(), arrived).await
    }

    pub(super) async fn read_logits(
        &self,
        plan: &Plan,
        prompt: Vec<Token>,
        top_n: usize,
        of_prompt: bool,
        scope: Scope,
        arrived: Instant,
    ) -> Result<Logits, Error> {
        let vocabulary_size = plan.model.info.vocabulary_size as usize;
        let top_n = top_n.min(vocabulary_size);
        let job = GenerateJob {
            outputs: OutputRequest::Logits { top: top_n, of_prompt },
            scope,
            ..GenerateJob::new(prompt, 1)
        };
        let mut ticket = self.submit(plan, plan.submission(job, arrived)).await?;
        let (outputs, _) = ticket.finish().await?;
        let rows = outputs.into_iter().filter_map(|output| match output {
            Output::Logits { tokens, logits } => Some((tokens, logits)),
            _ => None,
        });
        Ok(Logits {
            model: plan.name.clone(),
            placement: ticket.placement().clone(),
            vocabulary_size,
            top_n,
            rows: rows.collect(),
        })
    }
}
