//! Goes from a row of logits to a reply's next token and its text.

use super::{constraint::ConstraintState, output, sampler::Sampler, text::TextStream};
use crate::{
    shared::job::{FinishReason, GenerateJob, Output, OutputRequest, Token},
    worker::engine::Vocabulary,
};

pub(super) struct Chooser {
    sampler: Sampler,
    markers: Vec<(Token, String)>,
    text: TextStream,
    max_tokens: usize,
    stop_tokens: Vec<Token>,
    /// No end token is sampled before the reply has so many tokens.
    min_tokens: usize,
    outputs: OutputRequest,
    generated_tokens: usize,
}

/// What one sampled token adds to a reply.
pub(super) struct Choice {
    pub token: Token,
    pub text: String,
    pub output: Option<Output>,
    pub end: Option<FinishReason>,
}

pub(super) enum Failure {
    NotNumbers,
    /// The reply cannot be held to its constraint.
    Constraint(String),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Constraint(error.to_string())
    }
}

impl Chooser {
    pub(super) fn new(job: &GenerateJob) -> Self {
        Self {
            sampler: Sampler::new(job.sampling.clone(), &job.prompt),
            markers: job.format.markers.clone(),
            text: TextStream::new(job.stop.clone()),
            max_tokens: job.max_tokens,
            stop_tokens: job.stop_tokens.clone(),
            min_tokens: if job.ignore_eos { usize::MAX } else { job.min_tokens },
            outputs: job.outputs.clone(),
            generated_tokens: 0,
        }
    }

    pub(super) fn choose(
        &mut self,
        logits: &mut [f32],
        vocabulary: &dyn Vocabulary,
        mut constraint: Option<&mut ConstraintState>,
    ) -> Result<Choice, Failure> {
        let end_tokens = [vocabulary.end_tokens(), &self.stop_tokens].concat();
        let may_end = self.generated_tokens >= self.min_tokens;
        let own_logits = if self.outputs == OutputRequest::Text { Vec::new() } else { logits.to_vec() };
        self.sampler.adjust(logits);
        for (token, penalty) in self.sampler.repetition_penalties(|token| vocabulary.piece(token)) {
            logits[token as usize] -= penalty;
        }
        for &token in vocabulary.suppressed_tokens().iter().chain(end_tokens.iter().filter(|_| !may_end)) {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let token = match &mut constraint {
            Some(constraint) => constraint.choose(logits, &end_tokens, |logits| self.sampler.pick(logits))?,
            None => self.sampler.pick(logits),
        };
        let token = token.ok_or(Failure::NotNumbers)?;
        self.sampler.accept(token);
        self.generated_tokens += 1;
        let said = Some(token).filter(|token| !end_tokens.contains(token));
        let output = output::of(&self.outputs, &own_logits, said, vocabulary);

        let (piece, end) = if said.is_none() {
            (Vec::new(), Some(FinishReason::EndOfText))
        } else {
            let marker = self.markers.iter().find(|(marker, _)| *marker == token);
            let piece = marker.map_or_else(|| vocabulary.piece(token), |(_, text)| text.clone().into_bytes());
            if let Some(constraint) = &mut constraint {
                constraint.accept(token, &piece)?;
            }
            (piece, (self.generated_tokens == self.max_tokens).then_some(FinishReason::Length))
        };
        // A stop string within a call's arguments would leave them cut off.
        let is_in_call =
            self.text.has_stops() && constraint.is_some_and(|constraint| constraint.is_in_call(&end_tokens));
        let released =
            if is_in_call { self.text.pass(&piece) } else { self.text.push(&piece, end.is_some()) };
        Ok(Choice {
            token,
            text: released.text,
            output,
            end: released.stopped.map(FinishReason::StopString).or(end),
        })
    }
}
