//! The events of a request's jobs, as one reply.

use std::{
    future::poll_fn,
    mem,
    task::{Context, Poll, ready},
};

use crate::{
    host::{
        error::Error,
        supervisor::{Outcome, Progress, Ticket},
    },
    shared::job::{FinishReason, Logprobs, Output, Part, Sampling},
};

/// What one choice adds to a reply. Each gives `Started`, then any number of `Part`s, then `Finished`.
#[derive(Debug, Clone)]
pub enum ReplyEvent {
    /// The prompt is tokenised and queued. This comes without any wait for an engine.
    Started {
        /// The length of the prompt, cached tokens included.
        prompt_tokens: usize,
    },
    /// A piece of the reply, and the log-probabilities that came since the last piece.
    Part(Part, Vec<Logprobs>),
    /// The choice has ended.
    Finished {
        /// Why it ended, its counts of tokens, and its times.
        outcome: Outcome,
        /// The request's stop string that matched, if one did.
        stop: Option<String>,
        /// The log-probabilities that came since the last piece.
        logprobs: Vec<Logprobs>,
    },
}

/// All that one choice gave.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Choice {
    /// Its pieces, in order.
    pub parts: Vec<Part>,
    /// One for each token, if they were asked for.
    pub logprobs: Vec<Logprobs>,
    /// Why it ended, its counts of tokens, and its times.
    pub outcome: Outcome,
    /// The request's stop string that matched, if one did.
    pub stop: Option<String>,
}

impl Choice {
    /// The answer, without any reasoning or calls.
    pub fn text(&self) -> String {
        let content = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Content(text) = part { Some(&**text) } else { None });
        content.collect()
    }
}

/// The choices that a request is being given. Dropping it cancels those that have not finished.
pub struct Reply {
    /// The name that the request knows the model by.
    pub model: String,
    /// The text of each prompt.
    pub prompts: Vec<String>,
    /// With the model's defaults where the request set nothing.
    pub(crate) sampling: Sampling,
    pub(crate) warnings: Vec<String>,
    /// Whether no token was asked for. A job samples at least one, which is then left out.
    pub(super) is_prompt_only: bool,
    device: Option<String>,
    stops: Vec<String>,
    /// `None` for a choice that has finished.
    running: Vec<Option<Running>>,
}

struct Running {
    ticket: Ticket,
    /// Taken by the choice's first event.
    prompt_tokens: Option<usize>,
    logprobs: Vec<Logprobs>,
}

impl Reply {
    pub(super) fn new(model: String, sampling: Sampling, stops: Vec<String>) -> Self {
        Self {
            model,
            prompts: Vec::new(),
            sampling,
            warnings: Vec::new(),
            is_prompt_only: false,
            device: None,
            stops,
            running: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, ticket: Ticket, prompt_tokens: usize) {
        self.running.push(Some(Running { ticket, prompt_tokens: Some(prompt_tokens), logprobs: Vec::new() }));
    }

    /// The number of choices, for all prompts together.
    pub fn choices(&self) -> usize {
        self.running.len()
    }

    /// The device that serves, or for a split the two, as in `gpu+cpu`. It is known from the first part on.
    pub fn device(&self) -> Option<&str> {
        self.device.as_deref()
    }

    /// What was done otherwise than was asked, since the last call. More may come with the first part.
    pub fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }

    /// The next event, with the index of its choice. It is `None` once all have finished. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If a choice fails. That ends the reply, and cancels the other choices.
    pub async fn next(&mut self) -> Result<Option<(usize, ReplyEvent)>, Error> {
        let next = poll_fn(|context| {
            for index in 0..self.running.len() {
                if let Poll::Ready(event) = self.poll_choice(index, context)? {
                    return Poll::Ready(Ok(Some((index, event))));
                }
            }
            if self.running.iter().all(Option::is_none) { Poll::Ready(Ok(None)) } else { Poll::Pending }
        });
        next.await.inspect_err(|_| self.running.fill_with(|| None))
    }

    /// Waits for every choice. No part must have been taken with [`Self::next`].
    ///
    /// # Errors
    ///
    /// If a choice fails.
    pub async fn finish(&mut self) -> Result<Vec<Choice>, Error> {
        let mut parts = vec![Vec::new(); self.choices()];
        let mut tokens = vec![Vec::new(); self.choices()];
        let mut choices = vec![None; self.choices()];
        while let Some((index, event)) = self.next().await? {
            match event {
                ReplyEvent::Started { .. } => {}
                ReplyEvent::Part(part, logprobs) => {
                    parts[index].push(part);
                    tokens[index].extend(logprobs);
                }
                ReplyEvent::Finished { outcome, stop, logprobs } => {
                    let logprobs = [mem::take(&mut tokens[index]), logprobs].concat();
                    choices[index] =
                        Some(Choice { parts: mem::take(&mut parts[index]), logprobs, outcome, stop });
                }
            }
        }
        Ok(choices.into_iter().flatten().collect())
    }

    fn poll_choice(&mut self, index: usize, context: &mut Context) -> Poll<Result<ReplyEvent, Error>> {
        let Some(running) = &mut self.running[index] else { return Poll::Pending };
        if let Some(prompt_tokens) = running.prompt_tokens.take() {
            return Poll::Ready(Ok(ReplyEvent::Started { prompt_tokens }));
        }
        loop {
            let progress = ready!(running.ticket.poll_next(context))?;
            if self.device.is_none() {
                let placement = running.ticket.placement();
                self.device = Some(placement.device.clone());
                self.warnings.extend_from_slice(&placement.warnings);
            }
            match progress {
                Progress::Output(Output::Logprobs(token)) => running.logprobs.push(token),
                Progress::Output(_) => {}
                Progress::Part(_) if self.is_prompt_only => {}
                Progress::Part(part) => {
                    return Poll::Ready(Ok(ReplyEvent::Part(part, mem::take(&mut running.logprobs))));
                }
                Progress::Finished(outcome) => {
                    let logprobs = mem::take(&mut running.logprobs);
                    self.running[index] = None;
                    return Poll::Ready(Ok(self.finished(outcome, logprobs)));
                }
            }
        }
    }

    fn finished(&self, mut outcome: Outcome, mut logprobs: Vec<Logprobs>) -> ReplyEvent {
        if self.is_prompt_only {
            let has_prompts = logprobs.first().is_some_and(|first| first.logprob.is_none());
            logprobs.truncate(if has_prompts { outcome.completion.prompt_tokens } else { 0 });
            outcome.completion.generated_tokens = 0;
            outcome.completion.reason = FinishReason::Length;
        }
        let mut stop = None;
        if let FinishReason::StopString(index) = outcome.completion.reason {
            stop = self.stops.get(index).cloned();
            // The template's stop strings follow the request's. To the caller, one of them is an end token.
            if stop.is_none() {
                outcome.completion.reason = FinishReason::EndOfText;
            }
        }
        ReplyEvent::Finished { outcome, stop, logprobs }
    }
}
