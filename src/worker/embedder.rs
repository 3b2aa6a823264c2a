//! Packs the texts of embedding jobs into steps: commands in, events out.
//!
//! The jobs give a text each in turn, so a query does not wait for a batch of documents.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::engine::{Chunk, Engine, EngineError, Limits};
use crate::shared::{
    ipc::{Command, Report},
    job::{Completion, Event, FinishReason, Job, JobId, Output, Token},
};

struct Batch {
    id: JobId,
    /// Those that no step has taken. There is one at least.
    texts: VecDeque<Vec<Token>>,
    tokens: usize,
    started: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Step {
    chunks: Vec<Chunk>,
    /// The job of each chunk.
    jobs: Vec<JobId>,
    finished: Vec<Batch>,
}

pub(super) struct Embedder {
    limits: Limits,
    batches: VecDeque<Batch>,
}

impl Embedder {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, batches: VecDeque::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command) {
        match command {
            Command::Run(id, job, _) => {
                let tokens = job.prompt_tokens();
                let Job::Embed(job) = job else {
                    unreachable!("an embedding model is sent only embedding jobs")
                };
                self.batches.push_back(Batch { id, texts: job.texts.into(), tokens, started: None });
            }
            Command::Cancel(id) => self.batches.retain(|batch| batch.id != id),
            Command::Flush => {}
        }
    }

    /// The next step, and the jobs that it starts.
    pub(super) fn plan(&mut self, now: Instant) -> (Step, Report) {
        let (mut step, mut report, mut tokens) = (Step::default(), Report::default(), 0);
        while step.chunks.len() < self.limits.slots
            && let Some(mut batch) = self
                .batches
                .pop_front_if(|next| tokens == 0 || tokens + next.texts[0].len() <= self.limits.batch)
        {
            if batch.started.is_none() {
                batch.started = Some(now);
                report.events.push((batch.id, Event::Started));
            }
            let text = batch.texts.pop_front().expect("a batch with no text left is finished");
            tokens += text.len();
            step.chunks.push(Chunk::new(step.jobs.len(), 0, text));
            step.jobs.push(batch.id);
            if batch.texts.is_empty() { step.finished.push(batch) } else { self.batches.push_back(batch) }
        }
        (step, report)
    }

    pub(super) fn run(
        &self,
        step: Step,
        engine: &mut dyn Engine,
        clock: impl Fn() -> Instant,
    ) -> Result<Report, EngineError> {
        let (mut report, began) = (Report::default(), clock());
        if !step.chunks.is_empty() {
            engine.evaluate(&step.chunks)?;
            report.step = Some((step.chunks.iter().map(|chunk| chunk.tokens.len()).sum(), clock() - began));
        }
        for (output, id) in step.jobs.into_iter().enumerate() {
            let vector = engine.logits(output).to_vec();
            if !vector.iter().all(|number| number.is_finite()) {
                return Err(EngineError::BadLogits);
            }
            report.events.push((id, Event::Output(Output::Embedding(vector))));
        }
        for batch in step.finished {
            let completion = Completion {
                reason: FinishReason::EndOfText,
                prompt_tokens: batch.tokens,
                cached_tokens: 0,
                generated_tokens: 0,
                reasoning_tokens: 0,
                acceptance: Default::default(),
                prefill: clock() - batch.started.unwrap_or(began),
                encoding: Duration::ZERO,
                decode: Duration::ZERO,
            };
            report.events.push((batch.id, Event::Finished(completion)));
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        shared::job::{EmbedJob, Purpose, Stage},
        worker::engine::Reuse,
    };

    #[test]
    fn jobs_take_turns_and_a_long_text_goes_alone() {
        let mut embedder = Embedder::new(Limits {
            cells: 50,
            slots: 3,
            batch: 10,
            spare_outputs: 0,
            reuse: Reuse::Whole,
            is_recurrent: false,
        });
        for (id, lengths) in [(0, vec![2, 2, 2, 50, 2]), (1, vec![3])] {
            let texts = lengths.into_iter().map(|length| vec![1; length]).collect();
            embedder.handle(Command::Run(
                JobId(id),
                Job::Embed(EmbedJob { texts, purpose: Purpose::Answer }),
                Stage::Whole,
            ));
        }
        let mut steps = Vec::new();
        while !embedder.is_idle() {
            steps.push(Vec::from_iter(
                embedder.plan(Instant::now()).0.chunks.iter().map(|chunk| chunk.tokens.len()),
            ));
        }
        assert_eq!(steps, [vec![2, 3, 2], vec![2], vec![50], vec![2]]);
    }
}
