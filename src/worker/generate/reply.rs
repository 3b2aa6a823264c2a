//! One job's reply: who chooses its tokens, its counts and its clock.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    chooser::{Choice, Chooser, Failure},
    constrained::{ConstrainedChooser, Language},
    output,
};
use crate::{
    shared::job::{Acceptance, Completion, Event, GenerateJob, Media, Output, OutputRequest, Token},
    worker::engine::Vocabulary,
};

pub(super) struct Reply {
    chooser: Choosing,
    /// Whether it has been given logits, and its token has not come yet.
    pub is_choosing: bool,
    outputs: OutputRequest,
    pub media: Media,
    prompt: Vec<Token>,
    pub cached_tokens: usize,
    pub acceptance: Acceptance,
    pub encoding: Duration,
    generated_tokens: usize,
    started: Instant,
    first_token: Option<Instant>,
}

enum Choosing {
    Free(Box<Chooser>),
    Constrained(ConstrainedChooser),
}

/// A token that was sampled, and its events.
pub(super) struct Advance {
    pub token: Token,
    pub is_last: bool,
    pub events: Vec<Event>,
}

impl Reply {
    pub(super) fn start(
        job: GenerateJob,
        cached_tokens: usize,
        language: &Arc<Language>,
        now: Instant,
    ) -> io::Result<Self> {
        let chooser = Chooser::new(&job);
        let chooser = match job.format.constraint {
            Some(constraint) => {
                let is_drafted = job.speculation.is_some();
                Choosing::Constrained(ConstrainedChooser::start(
                    chooser,
                    constraint,
                    is_drafted,
                    language.clone(),
                )?)
            }
            None => Choosing::Free(chooser.into()),
        };
        Ok(Self {
            chooser,
            is_choosing: false,
            outputs: job.outputs,
            media: job.media,
            prompt: job.prompt,
            cached_tokens,
            acceptance: Acceptance::default(),
            encoding: Duration::ZERO,
            generated_tokens: 0,
            started: now,
            first_token: None,
        })
    }

    /// Takes so many tokens as cached, and starts its clock again.
    pub(super) fn restart(&mut self, cached_tokens: usize, now: Instant) {
        self.cached_tokens = cached_tokens;
        self.started = now;
    }

    /// The tokens that its constraint is likely to have it go on with.
    pub(super) fn forced(&self) -> Vec<Token> {
        match &self.chooser {
            Choosing::Free(_) => Vec::new(),
            Choosing::Constrained(chooser) => chooser.forced.clone(),
        }
    }

    /// What the job asked to know of the logits that follow the prompt's token at `index`.
    pub(super) fn prompt_events(
        &self,
        logits: &[f32],
        index: usize,
        vocabulary: &dyn Vocabulary,
    ) -> Vec<Event> {
        let output = output::of(&self.outputs, logits, Some(self.prompt[index + 1]), vocabulary);
        self.opening(vocabulary, index).into_iter().chain(output).map(Event::Output).collect()
    }

    /// The prompt's first token has no logits before it, so it comes with those after it.
    fn opening(&self, vocabulary: &dyn Vocabulary, index: usize) -> Option<Output> {
        let is_wanted = index == 0 && matches!(self.outputs, OutputRequest::Logprobs { of_prompt: true, .. });
        is_wanted.then(|| output::unpredicted(self.prompt[0], vocabulary))
    }

    /// Samples the next token. If a constraint takes longer than `patience`, that is left to [`Self::poll`].
    pub(super) fn advance(
        &mut self,
        logits: &mut [f32],
        vocabulary: &dyn Vocabulary,
        patience: Duration,
        clock: impl Fn() -> Instant,
    ) -> Result<Option<Advance>, Failure> {
        match &mut self.chooser {
            Choosing::Free(chooser) => {
                let choice = chooser.choose(logits, vocabulary, None)?;
                Ok(Some(self.take_in(choice, vocabulary, clock())))
            }
            Choosing::Constrained(chooser) => {
                chooser.give(logits);
                self.poll(vocabulary, patience, clock)
            }
        }
    }

    /// The token that it [is choosing](Self::is_choosing), if that comes within `patience`.
    pub(super) fn poll(
        &mut self,
        vocabulary: &dyn Vocabulary,
        patience: Duration,
        clock: impl Fn() -> Instant,
    ) -> Result<Option<Advance>, Failure> {
        let Choosing::Constrained(chooser) = &mut self.chooser else { return Ok(None) };
        let choice = chooser.take(patience, clock())?;
        self.is_choosing = choice.is_none();
        Ok(choice.map(|choice| self.take_in(choice, vocabulary, clock())))
    }

    fn take_in(&mut self, choice: Choice, vocabulary: &dyn Vocabulary, now: Instant) -> Advance {
        let opening = self.opening(vocabulary, self.prompt.len() + self.generated_tokens - 1);
        let first_token = *self.first_token.get_or_insert(now);
        self.generated_tokens += 1;
        let mut events = Vec::from_iter(opening.into_iter().chain(choice.output).map(Event::Output));
        events.push(Event::Token(choice.text));
        events.extend(choice.end.map(|reason| {
            Event::Finished(Completion {
                reason,
                prompt_tokens: self.prompt.len(),
                cached_tokens: self.cached_tokens,
                generated_tokens: self.generated_tokens,
                reasoning_tokens: 0,
                acceptance: self.acceptance,
                prefill: first_token - self.started,
                encoding: self.encoding,
                decode: now - first_token,
            })
        }));
        Advance { token: choice.token, is_last: choice.end.is_some(), events }
    }
}
