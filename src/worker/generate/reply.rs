//! One job's reply: its sampler, its text, its clock, and when it ends.

use std::time::{Duration, Instant};

use super::{
    constraint::{ConstraintCompiler, ConstraintState},
    output,
    sampler::Sampler,
    text::TextStream,
};
use crate::shared::job::{
    Acceptance, Completion, Constraint, FinishReason, GenerateJob, Media, Output, OutputRequest, Token,
};
use crate::worker::engine::{Decoder, EngineError, Vocabulary};

pub(super) struct ReplyGenerator {
    sampler: Sampler,
    /// It is compiled into `state` for the first token: a prefill stage never needs it.
    constraint: Option<Constraint>,
    state: Option<ConstraintState>,
    markers: Vec<(Token, String)>,
    text: TextStream,
    max_tokens: usize,
    stop_tokens: Vec<Token>,
    /// No end token is sampled before the reply has so many tokens.
    min_tokens: usize,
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

/// What one sampled token adds to a reply.
pub(super) struct Advance {
    pub token: Token,
    pub text: String,
    pub outputs: Vec<Output>,
    pub completion: Option<Completion>,
}

pub(super) enum Failure {
    /// The engine is of no further use.
    Decoder(EngineError),
    /// This reply cannot be held to its constraint.
    Constraint(anyhow::Error),
}

impl ReplyGenerator {
    pub(super) fn start(job: GenerateJob, cached_tokens: usize, now: Instant) -> Self {
        Self {
            sampler: Sampler::new(job.sampling, &job.prompt),
            constraint: job.format.constraint,
            state: None,
            markers: job.format.markers,
            text: TextStream::new(job.stop),
            max_tokens: job.max_tokens,
            stop_tokens: job.stop_tokens,
            min_tokens: if job.ignore_eos { usize::MAX } else { job.min_tokens },
            outputs: job.outputs,
            media: job.media,
            prompt: job.prompt,
            cached_tokens,
            acceptance: Acceptance::default(),
            encoding: Duration::ZERO,
            generated_tokens: 0,
            started: now,
            first_token: None,
        }
    }

    /// Takes so many tokens as cached, and starts its clock again.
    pub(super) fn restart(&mut self, cached_tokens: usize, now: Instant) {
        self.cached_tokens = cached_tokens;
        self.started = now;
    }

    /// The tokens that its constraint is likely to have it go on with.
    pub(super) fn forced(&mut self) -> Vec<Token> {
        self.state.as_mut().map(ConstraintState::forced).unwrap_or_default()
    }

    /// What the job asked to know of the engine's `output`th logits, which follow the prompt's token at `index`.
    pub(super) fn prompt_outputs(
        &self,
        engine: &mut (impl Decoder + ?Sized),
        output: usize,
        index: usize,
    ) -> Vec<Output> {
        let logits = engine.logits(output).to_vec();
        let mut outputs = self.opening(engine.vocabulary(), index);
        outputs.extend(output::of(&self.outputs, &logits, Some(self.prompt[index + 1]), engine.vocabulary()));
        outputs
    }

    /// The prompt's first token has no logits before it, so it comes with those after it.
    fn opening(&self, vocabulary: &dyn Vocabulary, index: usize) -> Vec<Output> {
        let is_wanted = index == 0 && matches!(self.outputs, OutputRequest::Logprobs { of_prompt: true, .. });
        Vec::from_iter(is_wanted.then(|| output::unpredicted(self.prompt[0], vocabulary)))
    }

    /// Samples the next token from the engine's `output`th logits.
    pub(super) fn advance(
        &mut self,
        engine: &mut (impl Decoder + ?Sized),
        output: usize,
        compiler: Option<&mut ConstraintCompiler>,
        clock: impl Fn() -> Instant,
    ) -> Result<Advance, Failure> {
        let mut end_tokens = engine.vocabulary().end_tokens().to_vec();
        if let Some((constraint, compiler)) = self.constraint.take().zip(compiler) {
            self.state = Some(compiler.compile(constraint, &end_tokens).map_err(Failure::Constraint)?);
        }
        end_tokens.extend(&self.stop_tokens);
        let may_end = self.generated_tokens >= self.min_tokens;
        let banned =
            [engine.vocabulary().suppressed_tokens(), if may_end { &[] } else { &end_tokens }].concat();
        let penalties = self.sampler.repetition_penalties(|token| engine.vocabulary().piece(token));
        let logits = engine.logits(output);
        let own_logits = if self.outputs == OutputRequest::Text { Vec::new() } else { logits.to_vec() };
        self.sampler.adjust(logits);
        for (token, penalty) in penalties {
            logits[token as usize] -= penalty;
        }
        for token in banned {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let token = match &mut self.state {
            Some(state) => state
                .choose(logits, &end_tokens, |logits| self.sampler.pick(logits))
                .map_err(Failure::Constraint)?,
            None => self.sampler.pick(logits),
        };
        let token = token.ok_or(Failure::Decoder(EngineError::BadLogits))?;
        self.sampler.accept(token);
        let mut outputs = self.opening(engine.vocabulary(), self.prompt.len() + self.generated_tokens - 1);
        let said = Some(token).filter(|token| !end_tokens.contains(token));
        outputs.extend(output::of(&self.outputs, &own_logits, said, engine.vocabulary()));
        let now = clock();
        let first_token = *self.first_token.get_or_insert(now);
        self.generated_tokens += 1;

        let (piece, end) = if end_tokens.contains(&token) {
            (Vec::new(), Some(FinishReason::EndOfText))
        } else {
            let marker = self.markers.iter().find(|(marker, _)| *marker == token);
            let piece = marker
                .map_or_else(|| engine.vocabulary().piece(token), |(_, text)| text.clone().into_bytes());
            if let Some(state) = &mut self.state {
                state.accept(token, &piece).map_err(Failure::Constraint)?;
            }
            (piece, (self.generated_tokens == self.max_tokens).then_some(FinishReason::Length))
        };
        // A stop string within a call's arguments would leave them cut off.
        let is_in_call =
            self.text.has_stops() && self.state.as_mut().is_some_and(|state| state.is_in_call(&end_tokens));
        let released =
            if is_in_call { self.text.pass(&piece) } else { self.text.push(&piece, end.is_some()) };
        let completion = released.stopped.map(FinishReason::StopString).or(end).map(|reason| Completion {
            reason,
            prompt_tokens: self.prompt.len(),
            cached_tokens: self.cached_tokens,
            generated_tokens: self.generated_tokens,
            reasoning_tokens: 0,
            acceptance: self.acceptance,
            prefill: first_token - self.started,
            encoding: self.encoding,
            decode: now - first_token,
        });
        Ok(Advance { token, text: released.text, outputs, completion })
    }
}
