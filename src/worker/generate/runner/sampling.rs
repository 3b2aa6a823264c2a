//! Makes events of a step's logits, while the device is free for others.

use std::time::{Duration, Instant};

use super::Runner;
use crate::{
    shared::{
        ipc::Report,
        job::{Event, JobId, Occupancy, Token},
    },
    worker::{
        engine::{Decoder, EngineError},
        generate::{
            batcher::{RowUse, Step},
            chooser::Failure,
            reply::Advance,
        },
    },
};

/// A step waits for constraints for half as long as it took to compute, within these bounds. If no other job
/// could go on meanwhile, it waits for the longer.
const LEAST_PATIENCE: Duration = Duration::from_millis(2);
const MOST_PATIENCE: Duration = Duration::from_millis(50);

impl<E: Decoder + ?Sized> Runner<E> {
    /// Whether the next token of some job is still being chosen.
    pub(in crate::worker::generate) fn is_choosing(&self) -> bool {
        self.started.values().any(|reply| reply.is_choosing)
    }

    /// Ends a step that has been computed. It also takes in the tokens that came too late for an earlier one.
    pub(in crate::worker::generate) fn sample(
        &mut self,
        step: Step,
        report: &mut Report,
        clock: impl Fn() -> Instant,
    ) -> Result<(), EngineError> {
        for (id, depth) in step.at_depth {
            self.started.entry(id).and_modify(|reply| reply.restart(depth, clock()));
        }
        let late =
            Vec::from_iter(self.started.iter().filter(|(_, reply)| reply.is_choosing).map(|(&id, _)| id));
        let patience = match report.step {
            Some((_, time)) if self.started.len() > 1 => (time / 2).clamp(LEAST_PATIENCE, MOST_PATIENCE),
            _ => MOST_PATIENCE,
        };
        self.use_logits(&step.rows, clock() + patience, report, &clock)?;
        for id in late {
            let reply = self.started.get_mut(&id).expect("it has started");
            let advance = reply.poll(&*self.language.vocabulary, Duration::ZERO, &clock);
            self.go_on(id, advance, report)?;
        }
        self.due_edits = self.batcher.settle();
        report.cached = std::mem::take(&mut self.has_news_of_cache).then(|| self.digests());
        report.occupancy =
            Some(Occupancy { cells: self.batcher.slots().busy_cells(None), bytes: self.archive.resident() });
        Ok(())
    }

    fn use_logits(
        &mut self,
        rows: &[RowUse],
        deadline: Instant,
        report: &mut Report,
        clock: impl Fn() -> Instant,
    ) -> Result<(), EngineError> {
        // The token that was sampled from the row before, if its job goes on.
        let mut pushed = None;
        for (index, &row) in rows.iter().enumerate() {
            let logits = match row {
                RowUse::SampleAfterSpan(_) => {
                    self.engine.media_encoder().ok_or(EngineError::NoProjector)?.span_logits()
                }
                _ => self.engine.logits(index),
            };
            let vocabulary = &*self.language.vocabulary;
            let (id, drafted) = match row {
                RowUse::Prompt(id, token) => {
                    let events = self.started[&id].prompt_events(logits, token, vocabulary);
                    report.events.extend(events.into_iter().map(|event| (id, event)));
                    continue;
                }
                RowUse::Sample(id) | RowUse::SampleAfterSpan(id) => (id, None),
                RowUse::Drafted(id, token) => (id, Some(token)),
            };
            self.speculator.recycle(id, drafted, logits);
            if drafted.is_some() && pushed.take() != drafted {
                continue;
            }
            let reply = self.started.get_mut(&id).expect("the batcher samples started jobs");
            if drafted.is_some() {
                reply.acceptance.accepted_tokens += 1;
            } else {
                let length =
                    rows[index + 1..].iter().take_while(|next| matches!(next, RowUse::Drafted(..))).count();
                reply.acceptance.drafts += usize::from(length > 0);
                reply.acceptance.drafted_tokens += length;
            }
            let advance =
                reply.advance(logits, vocabulary, deadline.saturating_duration_since(clock()), &clock);
            pushed = self.go_on(id, advance, report)?;
        }
        Ok(())
    }

    /// Acts on what a job has made of its logits. Gives its token, if that has come and the job goes on.
    fn go_on(
        &mut self,
        id: JobId,
        advance: Result<Option<Advance>, Failure>,
        report: &mut Report,
    ) -> Result<Option<Token>, EngineError> {
        match advance {
            Ok(Some(Advance { token, is_last, events })) => {
                report.events.extend(events.into_iter().map(|event| (id, event)));
                self.speculator.observe(id, token);
                if !is_last {
                    self.batcher.push(id, token);
                    return Ok(Some(token));
                }
            }
            Ok(None) => {
                self.batcher.await_token(id);
                return Ok(None);
            }
            Err(Failure::Constraint(cause)) => report.events.push((id, Event::Failed(cause))),
            Err(Failure::NotNumbers) if self.engine.keeps_sequences_apart() => {
                report.events.push((id, Event::NotNumbers));
                self.batcher.remove(id, false);
            }
            Err(Failure::NotNumbers) => return Err(EngineError::BadLogits),
        }
        self.remove(id);
        Ok(None)
    }
}
