//! A model, and the ways in which one request may run on it.

use std::{sync::Arc, time::Instant};

use super::model::Model;
use crate::{
    host::{
        error::{Error, RefusalKind},
        scheduler::Route,
        supervisor::Submission,
        telemetry::EngineMetrics,
    },
    shared::{
        device::PowerMode,
        job::{AdapterMix, Job, PromptInput, SamplingChoices, Speculation},
    },
};

#[derive(Clone)]
pub(crate) struct Plan {
    /// The name that the request knows the model by.
    pub name: String,
    pub model: Arc<Model>,
    /// The tokens that the request may use.
    pub context: usize,
    /// `None` if its reply is not to be drafted.
    pub speculation: Option<Speculation>,
    pub power_mode: Option<PowerMode>,
    /// Whether the model may reason.
    pub think: bool,
    /// For what the request leaves unset: the settings', or else the model's own.
    pub sampling: SamplingChoices,
    /// For a chat that has none.
    pub system_prompt: Option<String>,
    pub adapters: AdapterMix,
    /// Never empty.
    pub routes: Vec<Route>,
    /// What is done otherwise than was asked.
    pub warnings: Vec<String>,
    /// The first engine's metrics, which count a request that is refused before it has a route.
    pub metrics: Arc<EngineMetrics>,
}

impl Plan {
    /// This plan with only one route.
    pub(crate) fn pinned(&self, route: Route) -> Self {
        Self { routes: vec![route], ..self.clone() }
    }

    /// For a job that is not streamed, and whose request came in at `arrived`.
    pub(crate) fn submission(&self, job: impl Into<Job>, arrived: Instant) -> Submission {
        let mut job = job.into();
        let mut warnings = self.warnings.clone();
        if let Job::Generate(job) = &mut job {
            job.power_mode = self.power_mode;
            job.adapters = self.adapters.clone();
            if let Some(window) = self.model.info.window.filter(|&window| job.prompt.len() > window) {
                warnings.push(format!("the prompt is longer than the sliding window of {window} tokens, so the model does not see all of it"));
            }
        }
        Submission {
            job,
            routes: self.routes.clone(),
            warnings,
            is_streamed: false,
            arrived,
            beside: None,
            follows: None,
        }
    }

    /// Spares the tokenising of a text that is far beyond the context. Real text has some 4 bytes a token.
    pub(crate) fn check_size(&self, input: &PromptInput) -> Result<(), Error> {
        let bytes = input.text().1;
        let limit = (64 * self.context).max(1 << 20);
        if bytes > limit {
            return Err(
                self.too_long(format!("have {bytes} bytes, and the limit for that context is {limit}"))
            );
        }
        Ok(())
    }

    /// Cuts a token limit to the room that the prompt leaves in the context.
    pub(crate) fn token_limit(&self, prompt_tokens: usize, limit: Option<usize>) -> Result<usize, Error> {
        match self.context.saturating_sub(prompt_tokens) {
            0 => Err(self.too_long(format!(
                "resulted in {prompt_tokens} tokens, and the reply needs at least one more"
            ))),
            room => Ok(limit.map_or(room, |limit| limit.min(room))),
        }
    }

    /// Agents match OpenAI's wording of this error to know when to compact a conversation.
    fn too_long(&self, size: String) -> Error {
        let message = format!(
            "This model's maximum context length is {} tokens. However, your messages {size}. Please reduce the \
             length of the messages.",
            self.context
        );
        RefusalKind::ContextExceeded.worded("messages", message)
    }
}
