//! Runs the batcher's steps on an engine: commands in, events out. It has no pipes and no clock.

#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    time::Instant,
};

use super::{
    batcher::{Batcher, Move, Output, Step},
    generation::{Failure, Generation},
    guidance::Guides,
};
use crate::{
    engine::{Engine, EngineError},
    protocol::{Command, Event, Job, JobId, Report},
};

pub(super) struct Runner<E: ?Sized> {
    engine: Box<E>,
    /// An engine with no vocabulary takes no guided jobs.
    guides: Option<Guides>,
    batcher: Batcher,
    unstarted: HashMap<JobId, Job>,
    started: HashMap<JobId, Generation>,
}

impl<E: Engine + ?Sized> Runner<E> {
    pub(super) fn new(engine: Box<E>, guides: Option<Guides>) -> Self {
        Self {
            batcher: Batcher::new(engine.limits()),
            engine,
            guides,
            unstarted: HashMap::new(),
            started: HashMap::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unstarted.is_empty() && self.started.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command) {
        match command {
            Command::Run(id, job, stage) => {
                self.batcher.add(id, &job, stage);
                self.unstarted.insert(id, *job);
            }
            Command::Cancel(id) => self.remove(id),
        }
    }

    /// The next step, which must be run before any other call, and the jobs that it starts.
    pub(super) fn plan(&mut self, now: Instant) -> (Step, Report) {
        let step = self.batcher.plan();
        let mut report = Report::default();
        for &(id, cached_tokens) in &step.started {
            let job = self.unstarted.remove(&id).expect("the batcher starts a job once");
            self.started.insert(id, Generation::start(job, cached_tokens, now));
            report.events.push((id, Event::Started));
        }
        (step, report)
    }

    pub(super) fn run(&mut self, mut step: Step, clock: impl Fn() -> Instant) -> Result<Report, EngineError> {
        let (mut report, jobs) = (Report::default(), self.started.len());
        for edit in step.edits.drain(..) {
            self.engine.edit(edit)?;
        }
        if let Some(restore) = step.restore.take() {
            report.events.push((restore.job, self.restore(&restore, &mut step, &clock)));
        }
        if let Some((id, slot, span)) = &step.span {
            self.engine.perceive(*slot, span, &self.started[id].media.attachments[span.attachment])?;
        }
        if !step.chunks.is_empty() {
            let began = clock();
            self.engine.evaluate(&step.chunks)?;
            report.step = Some((step.chunks.iter().map(|chunk| chunk.tokens.len()).sum(), clock() - began));
        }
        for (index, output) in step.outputs.into_iter().enumerate() {
            match output {
                Output::Read(id, token) => {
                    let readouts = self.started[&id].read(&mut *self.engine, index, token);
                    report.events.extend(readouts.into_iter().map(|readout| (id, Event::Readout(readout))));
                }
                Output::Sample(id) => {
                    report
                        .events
                        .extend(self.sample(id, index, &clock)?.into_iter().map(|event| (id, event)));
                }
            }
        }
        for save in step.saves {
            report.events.push((save.job, self.save(&save, &clock)));
        }
        report.cached = (self.started.len() < jobs).then(|| self.batcher.slots().digests());
        Ok(report)
    }

    fn sample(
        &mut self,
        id: JobId,
        output: usize,
        clock: impl Fn() -> Instant,
    ) -> Result<Vec<Event>, EngineError> {
        let generation = self.started.get_mut(&id).expect("the batcher samples started jobs");
        let advance = match generation.advance(&mut *self.engine, output, self.guides.as_mut(), clock) {
            Ok(advance) => advance,
            Err(Failure::Engine(error)) => return Err(error),
            Err(Failure::Guide(error)) => {
                self.remove(id);
                return Ok(vec![Event::Failed(error.to_string())]);
            }
        };
        match advance.completion {
            Some(_) => self.remove(id),
            None => self.batcher.push(id, advance.token),
        }
        let readouts = advance.readouts.into_iter().map(Event::Readout);
        Ok(readouts
            .chain([Event::Token(advance.text)])
            .chain(advance.completion.map(Event::Finished))
            .collect())
    }

    fn restore(&mut self, restore: &Move, step: &mut Step, clock: impl Fn() -> Instant) -> Event {
        let began = clock();
        let state = fs::read(&restore.path).map_err(anyhow::Error::from);
        match state.and_then(|state| Ok(self.engine.restore(restore.slot, state)?)) {
            Ok(()) => Event::Restored { time: clock() - began },
            Err(error) => {
                self.batcher.abandon(restore, step);
                self.remove(restore.job);
                Event::NotMoved(format!("cannot restore the sequence: {error}"))
            }
        }
    }

    fn save(&mut self, save: &Move, clock: impl Fn() -> Instant) -> Event {
        let (began, cached_tokens) = (clock(), self.started[&save.job].cached_tokens());
        // The server removes a cancelled job's file, which must then stay removed.
        let write = |state: Vec<u8>| Ok(File::options().write(true).open(&save.path)?.write_all(&state)?);
        let saved = self.engine.save(save.slot).map_err(anyhow::Error::from).and_then(write);
        self.remove(save.job);
        match saved {
            Ok(()) => Event::Saved { cached_tokens, time: clock() - began },
            Err(error) => {
                Event::NotMoved(format!("cannot save the sequence to {}: {error}", save.path.display()))
            }
        }
    }

    fn remove(&mut self, id: JobId) {
        self.batcher.remove(id);
        self.unstarted.remove(&id);
        self.started.remove(&id);
    }
}
