//! Runs the batcher's steps on an engine: commands in, events out. It has no pipes and no clock.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Instant};

use super::{
    batcher::{Batcher, Move, Output, Step},
    cache::{Archive, Edit, Recall},
    engine::{Engine, EngineError, Reuse, Slot},
    generation::{Failure, Generation},
    guidance::Guides,
    pace::Pace,
    speculation::Speculator,
};
use crate::shared::{
    ipc::{Command, Report},
    job::{Event, GenerateJob, Job, JobId, Occupancy, Prefix, Token, prefix},
};

pub(super) struct Runner<E: ?Sized> {
    engine: Box<E>,
    /// An engine with no vocabulary takes no guided jobs.
    guides: Option<Guides>,
    batcher: Batcher,
    archive: Archive,
    speculator: Speculator,
    pace: Pace,
    unstarted: HashMap<JobId, GenerateJob>,
    started: HashMap<JobId, Generation>,
}

impl<E: Engine + ?Sized> Runner<E> {
    pub(super) fn new(engine: Box<E>, guides: Option<Guides>, archive: Archive) -> Self {
        Self {
            batcher: Batcher::new(engine.limits(), engine.end_tokens().into()),
            archive,
            speculator: Speculator::default(),
            pace: Pace::default(),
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
            Command::Run(_, Job::Embed(_), _) => unreachable!("a decoder is sent no embedding job"),
            Command::Run(id, Job::Generate(job), stage) => {
                self.archive.recognise(job.scope, &job.prompt);
                self.batcher.add(id, &job, stage);
                self.unstarted.insert(id, *job);
            }
            Command::Cancel(id) => self.remove(id),
            Command::Flush => self.flush(true),
        }
    }

    /// Starts to write what was reused to disk. If `is_last`, writes all of it, and waits.
    pub(super) fn flush(&mut self, is_last: bool) {
        self.archive.flush(&mut *self.engine, self.batcher.slots().prefixes(), is_last);
    }

    /// The digests of the prefixes that a prompt could reuse.
    pub(super) fn digests(&self) -> Vec<u64> {
        let usable = |Prefix { scope, tokens, .. }: &Prefix| {
            let mut digests = prefix::digests(*scope, tokens);
            if self.engine.limits().reuse == Reuse::AnyPrefix {
                digests
            } else {
                Vec::from_iter(digests.pop())
            }
        };
        self.batcher.slots().prefixes().chain(self.archive.prefixes()).flat_map(usable).collect()
    }

    /// The next step, which must be run before any other call, and the jobs that it starts.
    pub(super) fn plan(&mut self, clock: impl Fn() -> Instant) -> (Step, Report) {
        if let Some(costs) = self.pace.for_drafts() {
            let forced = |id| self.started.get_mut(&id).map(Generation::forced).unwrap_or_default();
            let drafts =
                self.speculator.draft(&mut *self.engine, self.batcher.streams(), costs, forced, &clock);
            drafts.into_iter().for_each(|(id, draft)| self.batcher.set_draft(id, draft));
        }
        let step = self.batcher.plan(&self.archive, self.pace.brisk());
        let mut report = Report::default();
        for &(id, cached_tokens) in &step.started {
            let job = self.unstarted.remove(&id).expect("the batcher starts a job once");
            self.speculator.start(id, &job);
            self.started.insert(id, Generation::start(job, cached_tokens, clock()));
            report.events.push((id, Event::Started));
        }
        (step, report)
    }

    pub(super) fn run(&mut self, mut step: Step, clock: impl Fn() -> Instant) -> Result<Report, EngineError> {
        let (mut report, jobs) = (Report::default(), self.started.len());
        self.edit(std::mem::take(&mut step.edits))?;
        if let Some((id, slot, recall)) = step.recall.take() {
            report.events.extend(self.recall(id, slot, recall).map(|event| (id, event)));
        }
        step.reused.iter().for_each(|(scope, tokens)| self.archive.note_reuse(*scope, tokens));
        if let Some(restore) = step.restore.take() {
            report.events.push((restore.job, self.restore(&restore, &mut step, &clock)));
        }
        if let Some((id, slot, span)) = &step.span {
            let generation = self.started.get_mut(id).expect("it has started");
            generation.encoding +=
                self.engine.perceive(*slot, span, &generation.media.attachments[span.attachment])?;
        }
        if !step.chunks.is_empty() {
            self.engine.set_drafting(self.speculator.uses_model());
            let began = clock();
            self.engine.evaluate(&step.chunks)?;
            report.step = Some((step.chunks.iter().map(|chunk| chunk.tokens.len()).sum(), clock() - began));
            let drafted = step.outputs.iter().filter(|output| matches!(output, Output::Drafted(..))).count();
            report.step.into_iter().for_each(|(tokens, time)| self.pace.observe(tokens, drafted, time));
        }
        for (id, depth) in step.deep {
            self.started.entry(id).and_modify(|generation| generation.restart(depth, clock()));
        }
        self.read(&step.outputs, &mut report, &clock)?;
        for save in step.saves {
            report.events.push((save.job, self.save(&save, &clock)));
        }
        let edits = self.batcher.settle();
        self.edit(edits)?;
        report.cached = (self.started.len() < jobs).then(|| self.digests());
        report.occupancy =
            Some(Occupancy { cells: self.batcher.slots().busy_cells(None), bytes: self.archive.resident() });
        Ok(report)
    }

    fn recall(&mut self, id: JobId, slot: Slot, recall: Recall) -> Option<Event> {
        let recalled = self.archive.recall(&mut *self.engine, slot, recall).inspect_err(|error| {
            tracing::warn!("a saved prefix cannot be used, and is computed again: {error}");
            self.batcher.miss(slot);
            self.started.entry(id).and_modify(|generation| generation.cached_tokens = 0);
        });
        recalled.ok().map(Event::Recalled)
    }

    fn edit(&mut self, edits: Vec<Edit>) -> Result<(), EngineError> {
        for edit in edits {
            match edit {
                Edit::Cache(edit) => self.engine.edit(edit)?,
                Edit::Evict(slot, prefix) => self.archive.keep(&mut *self.engine, slot, prefix, true),
                Edit::Checkpoint(slot, prefix) => self.archive.keep(&mut *self.engine, slot, prefix, false),
            }
        }
        Ok(())
    }

    /// Makes events of the step's logits.
    fn read(
        &mut self,
        outputs: &[Output],
        report: &mut Report,
        clock: impl Fn() -> Instant,
    ) -> Result<(), EngineError> {
        // What the job of the row before went on with.
        let mut pushed = None;
        for (index, &output) in outputs.iter().enumerate() {
            let (id, events) = match output {
                Output::Read(id, token) => {
                    let outputs = self.started[&id].read(&mut *self.engine, index, token);
                    (id, outputs.into_iter().map(Event::Output).collect())
                }
                Output::Drafted(_, token) if pushed.take() != Some(token) => continue,
                Output::Sample(id) | Output::Drafted(id, _) => {
                    let acceptance = &mut self.started.get_mut(&id).expect("it has started").acceptance;
                    if let Output::Sample(_) = output {
                        let draft = outputs[index + 1..]
                            .iter()
                            .take_while(|next| matches!(next, Output::Drafted(..)));
                        let length = draft.count();
                        acceptance.drafts += usize::from(length > 0);
                        acceptance.drafted_tokens += length;
                    } else {
                        acceptance.accepted_tokens += 1;
                    }
                    let events;
                    (pushed, events) = self.sample(id, index, &clock)?;
                    (id, events)
                }
            };
            report.events.extend(events.into_iter().map(|event| (id, event)));
        }
        Ok(())
    }

    /// Gives the token too, if the job goes on with it.
    fn sample(
        &mut self,
        id: JobId,
        output: usize,
        clock: impl Fn() -> Instant,
    ) -> Result<(Option<Token>, Vec<Event>), EngineError> {
        let generation = self.started.get_mut(&id).expect("the batcher samples started jobs");
        let advance = match generation.advance(&mut *self.engine, output, self.guides.as_mut(), clock) {
            Ok(advance) => advance,
            Err(Failure::Engine(error)) => return Err(error),
            Err(Failure::Constraint(error)) => {
                self.remove(id);
                return Ok((None, vec![Event::Failed(error.to_string())]));
            }
        };
        self.speculator.observe(id, advance.token);
        let pushed = advance.completion.is_none().then_some(advance.token);
        match pushed {
            Some(token) => self.batcher.push(id, token),
            None => self.remove(id),
        }
        let outputs = advance.outputs.into_iter().map(Event::Output);
        let events =
            outputs.chain([Event::Token(advance.text)]).chain(advance.completion.map(Event::Finished));
        Ok((pushed, events.collect()))
    }

    fn restore(&mut self, restore: &Move, step: &mut Step, clock: impl Fn() -> Instant) -> Event {
        let began = clock();
        let state = restore.file.read().map_err(anyhow::Error::from);
        match state.and_then(|state| Ok(self.engine.restore(restore.slot, &state)?)) {
            Ok(()) => Event::Restored { time: clock() - began },
            Err(error) => {
                self.batcher.abandon(restore, step);
                self.remove(restore.job);
                Event::NotMoved(format!("cannot restore the sequence: {error}"))
            }
        }
    }

    fn save(&mut self, save: &Move, clock: impl Fn() -> Instant) -> Event {
        let (began, cached_tokens) = (clock(), self.started[&save.job].cached_tokens);
        let write = |state: Vec<u8>| Ok(save.file.write(&state)?);
        let saved = self.engine.save(save.slot).map_err(anyhow::Error::from).and_then(write);
        self.remove(save.job);
        match saved {
            Ok(()) => Event::Saved { cached_tokens, time: clock() - began },
            Err(error) => {
                Event::NotMoved(format!("cannot save the sequence to {}: {error}", save.file.path.display()))
            }
        }
    }

    fn remove(&mut self, id: JobId) {
        self.batcher.remove(id);
        self.speculator.end(id);
        self.unstarted.remove(&id);
        self.started.remove(&id);
    }
}
