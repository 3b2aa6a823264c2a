//! Runs a valid request's jobs, and gives what comes of them as one reply. Chats, completions and
//! responses differ only in what they read before this, and write after.

use std::{
    future::poll_fn,
    task::Poll,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use serde::Serialize;
use utoipa::ToSchema;

use super::{App, access::Caller, error::ApiError, settings::Settings, target::Need};
use crate::{
    pool::{Outcome, Progress, Ticket},
    protocol::{Draft, Form, Job, Logprobs, Part, Readout, Sampling, Wants},
};

#[derive(Debug)]
pub(super) struct Generation {
    pub settings: Settings,
    /// Never empty.
    pub drafts: Vec<Draft>,
    /// The choices for each.
    pub n: usize,
    pub max_tokens: Option<usize>,
    pub wants: Wants,
}

/// What a whole reply and each of its chunks say alike.
#[derive(Clone, Default, Serialize, ToSchema)]
pub(super) struct Envelope {
    pub id: String,
    /// In Unix seconds.
    pub created: u64,
    pub model: String,
    /// The device that serves, or for a split the two, as in `gpu+cpu`.
    pub device: String,
    /// What was done otherwise than was asked, such as passing over a failed device. In a stream, in the first chunk.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<String>,
}

/// What a choice adds to the reply. Each has the log-probabilities that came since the last.
pub(super) enum Update {
    Part(Part, Vec<Logprobs>),
    Finished(Outcome, Vec<Logprobs>),
}

pub(super) struct Choice {
    pub parts: Vec<Part>,
    pub logprobs: Vec<Logprobs>,
    pub outcome: Outcome,
}

/// Dropping it cancels its jobs.
pub(super) struct Reply {
    /// Its device is known from the first update on.
    envelope: Envelope,
    /// With the model's defaults where the request set nothing.
    pub sampling: Sampling,
    /// The text of each prompt.
    pub prompts: Vec<String>,
    /// For each choice that has not finished.
    running: Vec<Option<(Ticket, Vec<Logprobs>)>>,
}

impl App {
    /// A prompt's choices are neighbours. `prefix` begins the reply's id.
    pub(super) async fn generate(
        &self,
        generation: Generation,
        caller: Caller,
        prefix: &str,
        arrived: Instant,
    ) -> Result<Reply, ApiError> {
        let Generation { settings, drafts, n, max_tokens, wants } = generation;
        let Settings { target, sampling, bias, seed, stop, ignore_eos, prediction, stream, .. } = settings;
        let (scope, nctx) = (target.scope(caller), target.nctx);
        let (model, mut plan) = self.plan(target, caller, Need::Text).await?;
        let sampling = Sampling { bias, seed, ..sampling.or(plan.model.info.sampling).resolve() };
        let mut warnings = Vec::new();
        if let Some(nctx) = nctx.filter(|&nctx| max_tokens >= Some(nctx)) {
            warnings.push(format!("the token limit is cut to the room that an `nctx` of {nctx} leaves"));
        }
        plan.is_held_back = !stream;
        drafts.iter().try_for_each(|draft| plan.check_size(draft))?;
        let size = plan.model.info.vocabulary_size;
        if let Some((token, _)) = sampling.bias.iter().find(|(token, _)| *token >= size) {
            return Err(ApiError::invalid(
                "logit_bias",
                format_args!("names token {token}, and the model has {size}"),
            ));
        }
        let mut speculation = plan.speculation.clone();
        if let Some((speculation, text)) = speculation.as_mut().zip(prediction) {
            speculation.prediction =
                self.pool.prepare(&plan, vec![Draft::Prediction(text)]).await?.remove(0).tokens;
            // It is searched at every step.
            speculation.prediction.truncate(2 * plan.context);
        }
        let (mut prompts, mut jobs) = (Vec::new(), Vec::new());
        for prompt in self.pool.prepare(&plan, drafts).await? {
            let max_tokens = plan.token_limit(prompt.tokens.len(), max_tokens)?;
            prompts.push(prompt.text);
            warnings.extend(prompt.warnings);
            jobs.push(Job {
                sampling: sampling.clone(),
                stop: [stop.clone(), prompt.stop].concat(),
                ignore_eos,
                form: Form { is_streamed: stream, ..prompt.form },
                media: prompt.media,
                wants: wants.clone(),
                scope,
                speculation: speculation.clone(),
                ..Job::new(prompt.tokens, max_tokens)
            });
        }
        let mut tickets = Vec::new();
        for job in jobs {
            let first = tickets.len();
            tickets.push(self.pool.submit(&plan, job.clone(), arrived).await?);
            for index in 1..n as u64 {
                let seed = sampling.seed.map(|seed| seed.wrapping_add(index));
                let twin = Job { sampling: Sampling { seed, ..sampling.clone() }, ..job.clone() };
                tickets.push(self.pool.submit_twin(&plan, twin, &tickets[first], arrived).await?);
            }
        }
        Ok(Reply {
            envelope: Envelope { id: new_id(prefix), created: now(), model, warnings, ..Envelope::default() },
            sampling,
            prompts,
            running: tickets.into_iter().map(|ticket| Some((ticket, Vec::new()))).collect(),
        })
    }
}

impl Reply {
    pub(super) fn choices(&self) -> usize {
        self.running.len()
    }

    /// A warning is in the first that is taken after it is known, and in no other.
    pub(super) fn envelope(&mut self) -> Envelope {
        let warnings = std::mem::take(&mut self.envelope.warnings);
        Envelope { warnings, ..self.envelope.clone() }
    }

    /// The next update, with the index of its choice. `None` once all have finished.
    pub(super) async fn next(&mut self) -> Result<Option<(usize, Update)>, ApiError> {
        poll_fn(|context| {
            for (index, running) in self.running.iter_mut().enumerate() {
                while let Some((ticket, logprobs)) = running
                    && let Poll::Ready(progress) = ticket.poll_next(context)?
                {
                    if self.envelope.device.is_empty() {
                        self.envelope.device.clone_from(&ticket.placement().device);
                        self.envelope.warnings.extend_from_slice(&ticket.placement().warnings);
                    }
                    let update = match progress {
                        Progress::Readout(Readout::Logprobs(token)) => {
                            logprobs.push(token);
                            continue;
                        }
                        Progress::Readout(_) => continue,
                        Progress::Part(part) => Update::Part(part, std::mem::take(logprobs)),
                        Progress::Finished(outcome) => Update::Finished(outcome, std::mem::take(logprobs)),
                    };
                    running.take_if(|_| matches!(update, Update::Finished(..)));
                    return Poll::Ready(Ok(Some((index, update))));
                }
            }
            if self.running.iter().all(Option::is_none) { Poll::Ready(Ok(None)) } else { Poll::Pending }
        })
        .await
    }

    /// Waits for every choice.
    pub(super) async fn finish(&mut self) -> Result<Vec<Choice>, ApiError> {
        let mut choices = vec![(Vec::new(), Vec::new(), None); self.choices()];
        while let Some((index, update)) = self.next().await? {
            let (parts, logprobs, end) = &mut choices[index];
            match update {
                Update::Part(part, tokens) => {
                    parts.push(part);
                    logprobs.extend(tokens);
                }
                Update::Finished(outcome, tokens) => {
                    *end = Some(outcome);
                    logprobs.extend(tokens);
                }
            }
        }
        Ok(choices
            .into_iter()
            .filter_map(|(parts, logprobs, end)| Some(Choice { parts, logprobs, outcome: end? }))
            .collect())
    }
}

pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}{:032x}", rand::random::<u128>())
}

/// In Unix seconds.
pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
