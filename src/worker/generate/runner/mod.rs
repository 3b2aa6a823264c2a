//! Runs the batcher's steps on an engine: commands in, events out. It has no pipes and no clock.
//!
//! [`Runner::plan`] and [`Runner::compute`] use the device, and [`sampling`] does not.

mod sampling;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use super::{
    batcher::{Batcher, RowUse, Step, Transfer},
    cache::{Archive, Edit, Recall},
    constrained::Language,
    pace::Pace,
    reply::Reply,
    speculation::Speculator,
};
use crate::{
    shared::{
        ipc::{Command, Report},
        job::{Event, GenerateJob, JobId, Prefix, Purpose, Stage, prefix},
    },
    worker::engine::{Decoder, EngineError, Reuse, Slot},
};

pub(super) struct Runner<E: ?Sized> {
    engine: Box<E>,
    language: Arc<Language>,
    batcher: Batcher,
    archive: Archive,
    speculator: Speculator,
    pace: Pace,
    unstarted: HashMap<JobId, GenerateJob>,
    started: HashMap<JobId, Reply>,
    /// The jobs that need the engine's exact mode.
    exact: HashSet<JobId>,
    /// What takes the last step's wrong drafts out of the cache. It is done before any other use of the cache.
    due_edits: Vec<Edit>,
    /// Whether a job has ended since the server was last told what is cached.
    has_news_of_cache: bool,
}

impl<E: Decoder + ?Sized> Runner<E> {
    pub(super) fn new(engine: Box<E>, language: Language, archive: Archive) -> Self {
        Self {
            batcher: Batcher::new(engine.limits(), engine.vocabulary().end_tokens().into()),
            archive,
            speculator: Speculator::default(),
            pace: Pace::default(),
            engine,
            language: language.into(),
            unstarted: HashMap::new(),
            started: HashMap::new(),
            exact: HashSet::new(),
            due_edits: Vec::new(),
            has_news_of_cache: false,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unstarted.is_empty() && self.started.is_empty()
    }

    pub(super) fn handle(&mut self, command: Command<GenerateJob>) -> Result<(), EngineError> {
        match command {
            Command::Run(id, mut job, stage) => {
                job.scope = self.engine.scope(&job);
                if self.engine.limits().has_exact_mode
                    && job.purpose == Purpose::Answer
                    && job.sampling.seed.is_some()
                {
                    // What other jobs have cached was rounded otherwise.
                    job.scope = job.scope.within(b"exact");
                    self.exact.insert(id);
                }
                self.archive.recognise(job.scope, &job.prompt);
                self.batcher.add(id, &job, stage.clone());
                if matches!(stage, Stage::Prefill(_)) {
                    job.format.constraint = None;
                }
                // The choices of one request share one copy of its pixels.
                let known = self.unstarted.values().map(|job| &job.media);
                let mut known = known.chain(self.started.values().map(|reply| &reply.media));
                if let Some(media) = known.find(|&media| *media == job.media) {
                    job.media = media.clone();
                }
                self.unstarted.insert(id, job);
            }
            Command::Cancel(id) => self.remove(id),
            Command::Flush => self.flush(true)?,
        }
        Ok(())
    }

    /// Starts to write what was reused to disk. If `is_last`, writes all of it, and waits.
    pub(super) fn flush(&mut self, is_last: bool) -> Result<(), EngineError> {
        self.catch_up()?;
        self.archive.flush(&mut *self.engine, self.batcher.slots().prefixes(), is_last);
        Ok(())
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

    /// The next step, which must be computed and sampled before any other call, and the jobs that it starts.
    pub(super) fn plan(&mut self, clock: impl Fn() -> Instant) -> anyhow::Result<(Step, Report)> {
        self.catch_up()?;
        self.attend_to_encoder()?;
        if let Some(costs) = self.pace.for_drafts() {
            let forced = |id| self.started.get(&id).map(Reply::forced).unwrap_or_default();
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
            self.started.insert(id, Reply::start(job, cached_tokens, &self.language, clock())?);
            report.events.push((id, Event::Started));
        }
        Ok((step, report))
    }

    /// Lets the batcher know of a span that is encoded, and frees an encoder that no job has.
    fn attend_to_encoder(&mut self) -> Result<(), EngineError> {
        let Some(encoder) = self.engine.media_encoder() else { return Ok(()) };
        match self.batcher.encoding() {
            Some((id, true)) => {
                if let Some(encoded) = encoder.poll()? {
                    self.started.entry(id).and_modify(|reply| reply.encoding += encoded.time);
                    self.batcher.handle_encoded(encoded);
                }
            }
            Some((_, false)) => {}
            None => encoder.abandon(),
        }
        Ok(())
    }

    /// Does the step's work on the device. `clock` times that work.
    pub(super) fn compute(
        &mut self,
        step: &mut Step,
        clock: impl Fn() -> Instant,
    ) -> Result<Report, EngineError> {
        let mut report = Report::default();
        self.engine.set_exact(!self.exact.is_empty());
        self.engine.set_adapters(&step.adapters);
        self.edit(std::mem::take(&mut step.edits))?;
        if let Some((id, slot, recall)) = step.recall.take() {
            report.events.extend(self.recall(id, slot, recall).map(|event| (id, event)));
        }
        for (scope, tokens) in &step.reused {
            self.archive.note_reuse(*scope, tokens);
        }
        if let Some(restore) = step.restore.take() {
            report.events.push((restore.job, self.restore(&restore, step, &clock)));
        }
        if let Some((id, slot, span)) = &step.encode {
            let signal = &self.started[id].media.signals[span.signal];
            self.engine.media_encoder().ok_or(EngineError::NoProjector)?.begin(*slot, span, signal)?;
        }
        if let Some((id, slot, span, part)) = step.append.take() {
            let time =
                self.engine.media_encoder().ok_or(EngineError::NoProjector)?.append(slot, &span, part)?;
            self.started.entry(id).and_modify(|reply| reply.encoding += time);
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
        for save in &step.saves {
            report.events.push((save.job, self.save(save, &clock)));
        }
        Ok(report)
    }

    fn catch_up(&mut self) -> Result<(), EngineError> {
        let edits = std::mem::take(&mut self.due_edits);
        self.edit(edits)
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
        self.batcher.remove(id, true);
        self.has_news_of_cache = true;
        self.speculator.end(id);
        self.exact.remove(&id);
        self.unstarted.remove(&id);
        self.started.remove(&id);
    }
}
