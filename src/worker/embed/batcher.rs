//! Packs the texts of embedding jobs into steps: commands in, events out.
//!
//! The jobs give a text each in turn, so a query does not wait for a batch of documents.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{
    shared::{
        ipc::{Command, Report},
        job::{Completion, EmbedJob, Event, FinishReason, JobId, Output, Token},
    },
    worker::engine::{Encoder, EngineError},
};

struct Pending {
    id: JobId,
    /// The texts that no step has taken. There is at least one.
    texts: VecDeque<Vec<Token>>,
    tokens: usize,
    started: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Step {
    texts: Vec<Vec<Token>>,
    /// The job of each text.
    jobs: Vec<JobId>,
    finished: Vec<Pending>,
}

pub(super) struct Batcher {
    most_texts: usize,
    /// The most tokens in a step, unless it has only one text.
    most_tokens: usize,
    jobs: VecDeque<Pending>,
}

impl Batcher {
    pub(super) fn new(most_texts: usize, most_tokens: usize) -> Self {
        Self { most_texts, most_tokens, jobs: VecDeque::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command<EmbedJob>) {
        match command {
            Command::Run(id, EmbedJob { texts, .. }, _) => {
                let tokens = texts.iter().map(Vec::len).sum();
                self.jobs.push_back(Pending { id, texts: texts.into(), tokens, started: None });
            }
            Command::Cancel(id) => self.jobs.retain(|job| job.id != id),
            Command::Flush => {}
        }
    }

    /// The next step, and the jobs that it starts.
    pub(super) fn plan(&mut self, now: Instant) -> (Step, Report) {
        let mut step = Step::default();
        let mut report = Report::default();
        let mut tokens = 0;
        while step.texts.len() < self.most_texts
            && let Some(mut job) =
                self.jobs.pop_front_if(|next| tokens == 0 || tokens + next.texts[0].len() <= self.most_tokens)
        {
            if job.started.is_none() {
                job.started = Some(now);
                report.events.push((job.id, Event::Started));
            }
            let text = job.texts.pop_front().expect("a job with no text left is finished");
            tokens += text.len();
            step.texts.push(text);
            step.jobs.push(job.id);
            if job.texts.is_empty() { step.finished.push(job) } else { self.jobs.push_back(job) }
        }
        (step, report)
    }
}

impl Step {
    /// `clock` times the device's work.
    pub(super) fn run(
        self,
        encoder: &mut Encoder,
        clock: impl Fn() -> Instant,
    ) -> Result<Report, EngineError> {
        let mut report = Report::default();
        if self.texts.is_empty() {
            return Ok(report);
        }
        let began = clock();
        let vectors = encoder.encode(&self.texts)?;
        report.step = Some((self.texts.iter().map(Vec::len).sum(), clock() - began));
        for (id, vector) in self.jobs.into_iter().zip(vectors) {
            if !vector.iter().all(|number| number.is_finite()) {
                return Err(EngineError::BadLogits);
            }
            report.events.push((id, Event::Output(Output::Embedding(vector))));
        }
        for job in self.finished {
            let completion = Completion {
                reason: FinishReason::EndOfText,
                prompt_tokens: job.tokens,
                cached_tokens: 0,
                generated_tokens: 0,
                reasoning_tokens: 0,
                acceptance: Default::default(),
                prefill: job.started.unwrap_or(began).elapsed(),
                encoding: Duration::ZERO,
                decode: Duration::ZERO,
            };
            report.events.push((job.id, Event::Finished(completion)));
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::job::{Purpose, Stage};

    #[test]
    fn jobs_take_turns_and_a_long_text_goes_alone() {
        let mut batcher = Batcher::new(3, 10);
        for (id, lengths) in [(0, vec![2, 2, 2, 50, 2]), (1, vec![3])] {
            let texts = lengths.into_iter().map(|length| vec![1; length]).collect();
            batcher.handle(Command::Run(
                JobId(id),
                EmbedJob { texts, purpose: Purpose::Answer },
                Stage::Whole,
            ));
        }
        let mut steps = Vec::new();
        while !batcher.is_idle() {
            steps.push(Vec::from_iter(batcher.plan(Instant::now()).0.texts.iter().map(Vec::len)));
        }
        assert_eq!(steps, [vec![2, 3, 2], vec![2], vec![50], vec![2]]);
    }
}
