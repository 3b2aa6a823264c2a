//! Runs the batcher's steps on an engine: commands in, events out. It has no pipes and no clock.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Instant};

use super::{
    batcher::{Batcher, Step},
    generation::Generation,
};
use crate::{
    engine::{Engine, EngineError},
    protocol::{Command, Event, Job, JobId, Report},
};

pub(super) struct Runner<E: ?Sized> {
    engine: Box<E>,
    batcher: Batcher,
    unstarted: HashMap<JobId, Job>,
    started: HashMap<JobId, Generation>,
}

impl<E: Engine + ?Sized> Runner<E> {
    pub(super) fn new(engine: Box<E>) -> Self {
        Self {
            batcher: Batcher::new(engine.limits()),
            engine,
            unstarted: HashMap::new(),
            started: HashMap::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unstarted.is_empty() && self.started.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command) {
        match command {
            Command::Run(id, job) => {
                self.batcher.add(id, &job);
                self.unstarted.insert(id, job);
            }
            Command::Cancel(id) => self.remove(id),
        }
    }

    /// The next step, which must be run before any other call, and the jobs that it starts.
    pub(super) fn plan(&mut self, now: Instant) -> (Step, Report) {
        let step = self.batcher.plan();
        let mut report = Report::new();
        for &(id, cached_tokens) in &step.started {
            let job = self.unstarted.remove(&id).expect("the batcher starts a job once");
            self.started.insert(id, Generation::start(job, cached_tokens, now));
            report.push((id, Event::Started));
        }
        (step, report)
    }

    pub(super) fn run(&mut self, step: Step, clock: impl Fn() -> Instant) -> Result<Report, EngineError> {
        for edit in step.edits {
            self.engine.edit(edit)?;
        }
        if !step.chunks.is_empty() {
            self.engine.evaluate(&step.chunks)?;
        }
        let mut report = Report::new();
        for (output, id) in step.sampled.into_iter().enumerate() {
            let generation = self.started.get_mut(&id).expect("the batcher samples started jobs");
            let advance = generation.advance(&mut *self.engine, output, &clock)?;
            report.push((id, Event::Token(advance.text)));
            match advance.completion {
                Some(completion) => {
                    report.push((id, Event::Finished(completion)));
                    self.remove(id);
                }
                None => self.batcher.push(id, advance.token),
            }
        }
        Ok(report)
    }

    fn remove(&mut self, id: JobId) {
        self.batcher.remove(id);
        self.unstarted.remove(&id);
        self.started.remove(&id);
    }
}
