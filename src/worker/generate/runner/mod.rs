//! Runs the batcher's steps on an engine: commands in, events out. It has no pipes and no clock.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Instant};

use super::{
    batcher::{Batcher, RowUse, Step, Transfer},
    cache::{Archive, Edit, Recall},
    constraint::ConstraintCompiler,
    pace::Pace,
    reply::{Failure, ReplyGenerator},
    speculation::Speculator,
};
use crate::{
    shared::{
        ipc::{Command, Report},
        job::{Event, GenerateJob, JobId, Occupancy, Prefix, Token, prefix},
    },
    worker::engine::{Decoder, EngineError, Reuse, Slot},
};

pub(super) struct Runner<E: ?Sized> {
    engine: Box<E>,
    /// It is `None` only in tests, whose decoder has no vocabulary for a grammar to use.
    compiler: Option<ConstraintCompiler>,
    batcher: Batcher,
    archive: Archive,
    speculator: Speculator,
    pace: Pace,
    unstarted: HashMap<JobId, GenerateJob>,
    started: HashMap<JobId, ReplyGenerator>,
}

impl<E: Decoder + ?Sized> Runner<E> {
    pub(super) fn new(engine: Box<E>, compiler: Option<ConstraintCompiler>, archive: Archive) -> Self {
        Self {
            batcher: Batcher::new(engine.limits(), engine.vocabulary().end_tokens().into()),
            archive,
            speculator: Speculator::default(),
            pace: Pace::default(),
            engine,
            compiler,
            unstarted: HashMap::new(),
            started: HashMap::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unstarted.is_empty() && self.started.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command<GenerateJob>) {
        match command {
            Command::Run(id, job, stage) => {
                self.archive.recognise(job.scope, &job.prompt);
                self.batcher.add(id, &job, stage);
                self.unstarted.insert(id, job);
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
            let forced = |id| self.started.get_mut(&id).map(ReplyGenerator::forced).unwrap_or_default();
            let drafts = self.speculator.draft(
                &mut *self.engine,
                self.batcher.streams(),
                (costs, self.pace.interruption()),
                forced,
                &clock,
            );
            for (id, draft) in drafts {
                self.batcher.set_draft(id, draft);
            }
        }
        let step = self.batcher.plan(&self.archive, self.pace.step_budget());
        let mut report = Report::default();
        for &(id, cached_tokens) in &step.started {
            let job = self.unstarted.remove(&id).expect("the batcher starts a job once");
            self.engine.start(&job);
            self.speculator.start(id, &job);
            self.started.insert(id, ReplyGenerator::start(job, cached_tokens, clock()));
            report.events.push((id, Event::Started));
        }
        (step, report)
    }

    pub(super) fn run(&mut self, mut step: Step, clock: impl Fn() -> Instant) -> Result<Report, EngineError> {
        let mut report = Report::default();
        let jobs = self.started.len();
        self.edit(std::mem::take(&mut step.edits))?;
        if let Some((id, slot, recall)) = step.recall.take() {
            report.events.extend(self.recall(id, slot, recall).map(|event| (id, event)));
        }
        for (scope, tokens) in &step.reused {
            self.archive.note_reuse(*scope, tokens);
        }
        if let Some(restore) = step.restore.take() {
            report.events.push((restore.job, self.restore(&restore, &mut step, &clock)));
        }
        if let Some((id, slot, span)) = &step.span {
            let reply = self.started.get_mut(id).expect("it has started");
            let encoder = self.engine.media_encoder().ok_or(EngineError::NoProjector)?;
            reply.encoding += encoder.encode_media(*slot, span, &reply.media.attachments[span.attachment])?;
        }
        if !step.chunks.is_empty() {
            if let Some(drafter) = self.engine.drafter() {
                drafter.set_in_use(self.speculator.uses_model());
            }
            let began = clock();
            self.engine.evaluate(&step.chunks)?;
            let time = clock() - began;
            let tokens = step.chunks.iter().map(|chunk| chunk.tokens.len()).sum();
            let drafted = step.rows.iter().filter(|output| matches!(output, RowUse::Drafted(..))).count();
            self.pace.observe(tokens, drafted, time);
            report.step = Some((tokens, time));
        }
        for (id, depth) in step.at_depth {
            self.started.entry(id).and_modify(|reply| reply.restart(depth, clock()));
        }
        self.use_logits(&step.rows, &mut report, &clock)?;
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
            self.started.entry(id).and_modify(|reply| reply.cached_tokens = 0);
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
    fn use_logits(
        &mut self,
        rows: &[RowUse],
        report: &mut Report,
        clock: impl Fn() -> Instant,
    ) -> Result<(), EngineError> {
        // The token that was sampled from the row before, if its job goes on.
        let mut pushed = None;
        for (index, &output) in rows.iter().enumerate() {
            match output {
                RowUse::Sample(id) => self.speculator.recycle(id, None, self.engine.logits(index)),
                RowUse::Drafted(id, token) => {
                    self.speculator.recycle(id, Some(token), self.engine.logits(index))
                }
                RowUse::Prompt(..) => {}
            }
            let (id, events) = match output {
                RowUse::Prompt(id, token) => {
                    let outputs = self.started[&id].prompt_outputs(&mut *self.engine, index, token);
                    (id, outputs.into_iter().map(Event::Output).collect())
                }
                RowUse::Drafted(_, token) if pushed.take() != Some(token) => continue,
                RowUse::Sample(id) | RowUse::Drafted(id, _) => {
                    let acceptance = &mut self.started.get_mut(&id).expect("it has started").acceptance;
                    if let RowUse::Sample(_) = output {
                        let draft =
                            rows[index + 1..].iter().take_while(|next| matches!(next, RowUse::Drafted(..)));
                        let length = draft.count();
                        acceptance.drafts += usize::from(length > 0);
                        acceptance.drafted_tokens += length;
                    } else {
                        acceptance.accepted_tokens += 1;
                    }
                    let (token, events) = self.sample(id, index, &clock)?;
                    pushed = token;
                    (id, events)
                }
            };
            report.events.extend(events.into_iter().map(|event| (id, event)));
        }
        Ok(())
    }

    /// Samples a job's next token. Gives that token, unless the job ends with it, and the events.
    fn sample(
        &mut self,
        id: JobId,
        output: usize,
        clock: impl Fn() -> Instant,
    ) -> Result<(Option<Token>, Vec<Event>), EngineError> {
        let reply = self.started.get_mut(&id).expect("the batcher samples started jobs");
        let advance = match reply.advance(&mut *self.engine, output, self.compiler.as_mut(), clock) {
            Ok(advance) => advance,
            Err(Failure::Decoder(error)) => return Err(error),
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

    fn restore(&mut self, restore: &Transfer, step: &mut Step, clock: impl Fn() -> Instant) -> Event {
        let began = clock();
        let mut read_and_restore = || -> anyhow::Result<()> {
            let state = restore.file.read()?;
            Ok(self.engine.sequence_store().ok_or(EngineError::CannotMove)?.restore(restore.slot, &state)?)
        };
        match read_and_restore() {
            Ok(()) => Event::Restored { time: clock() - began },
            Err(error) => {
                self.batcher.abandon(restore, step);
                self.remove(restore.job);
                Event::NotMoved(format!("cannot restore the sequence: {error}"))
            }
        }
    }

    fn save(&mut self, save: &Transfer, clock: impl Fn() -> Instant) -> Event {
        let began = clock();
        let cached_tokens = self.started[&save.job].cached_tokens;
        let mut save_and_write = || -> anyhow::Result<()> {
            let state = self.engine.sequence_store().ok_or(EngineError::CannotMove)?.save(save.slot)?;
            Ok(save.file.write(&state)?)
        };
        let saved = save_and_write();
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
