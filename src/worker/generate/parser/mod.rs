//! Parses replies that have markup and validates those that have a schema, each on a thread of its
//! own, so that neither a step nor another reply waits for it.

mod conformance;
mod generic_calls;
mod markup;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use self::{conformance::Conformance, markup::MarkupReader};
use super::helper::{Helper, Tasks};
use crate::{
    shared::{
        ipc::{Command, Report},
        job::{Completion, Event, FinishReason, GenerateJob, JobId, Part, ReplyFormat, Stage},
    },
    worker::channel::Reporter,
};

/// A parse takes longer as its reply grows, on a core that the engine needs. So the next waits this
/// many times as long as the last took.
const PAUSE_RATIO: u32 = 50;

pub(super) struct OutputParser {
    output: Reporter,
    /// A job is here from its first event until its thread has reported its end.
    running: HashMap<JobId, Running>,
    waiting: HashMap<JobId, ReplyFormat>,
}

struct Running {
    helper: Helper<Event>,
    has_last_event: bool,
}

impl OutputParser {
    pub(super) fn new(output: Reporter) -> Self {
        Self { output, running: HashMap::new(), waiting: HashMap::new() }
    }

    /// Takes on the jobs whose replies need parsing or validating.
    pub(super) fn observe(&mut self, command: &Command<GenerateJob>) {
        match command {
            Command::Run(id, job, Stage::Whole | Stage::Decode(_))
                if job.format.has_markup() || job.format.strict_schemas.content.is_some() =>
            {
                self.running.remove(id);
                self.waiting.insert(*id, ReplyFormat { constraint: None, ..job.format.clone() });
            }
            Command::Cancel(id) => {
                self.waiting.remove(id);
                self.running.remove(id);
            }
            _ => {}
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.running.values().any(|running| running.helper.is_busy())
    }

    /// Takes the events of its jobs out of a report, and reports them itself, in order. It adds the failure
    /// of any job whose thread has broken down or is over its budget.
    pub(super) fn divert(&mut self, report: &mut Report, now: Instant) -> io::Result<()> {
        let is_own =
            |(id, _): &mut (JobId, Event)| self.running.contains_key(id) || self.waiting.contains_key(id);
        for (id, event) in Vec::from_iter(report.events.extract_if(.., is_own)) {
            if let Some(format) = self.waiting.remove(&id) {
                let output = self.output.clone();
                let helper = Helper::start("parser", move |events| read(id, format, events, &output))?;
                self.running.insert(id, Running { helper, has_last_event: false });
            }
            let running = self.running.get_mut(&id).expect("it has been started");
            running.has_last_event = event.is_last();
            running.helper.give(event);
        }
        self.running.retain(|&id, running| match running.helper.check(now) {
            Ok(()) => !running.has_last_event || running.helper.is_busy(),
            Err(fault) => {
                report.events.push((id, Event::Failed(format!("its parser {fault}"))));
                false
            }
        });
        Ok(())
    }
}

fn read(id: JobId, format: ReplyFormat, events: Tasks<Event>, output: &Reporter) {
    let mut parser = MarkupReader::new(&format).transpose().map(|reader| ReplyParser {
        reader,
        due: format.is_streamed.then(Instant::now),
        conformance: Conformance::new(format.strict_schemas),
    });
    for event in events {
        let events = match &mut parser {
            Ok(parser) => parser.translate(event),
            Err(error) => vec![Event::Failed(format!("its parser cannot be loaded: {error}"))],
        };
        // If the server is gone, the process is about to end.
        _ = output.report(Report {
            events: events.into_iter().map(|event| (id, event)).collect(),
            ..Report::default()
        });
    }
}

struct ReplyParser {
    /// `None` for a reply that has no markup.
    reader: Option<MarkupReader>,
    /// When it may next be parsed. A reply that is not streamed is parsed only at its end.
    due: Option<Instant>,
    conformance: Conformance,
}

impl ReplyParser {
    fn translate(&mut self, event: Event) -> Vec<Event> {
        match (event, &mut self.reader) {
            (Event::Token(text), Some(reader)) => {
                let began = Instant::now();
                let mut parts = Vec::new();
                reader.push(&text);
                if !text.is_empty() && self.due.is_some_and(|due| began >= due) {
                    parts = reader.read(false);
                    self.due = Some(began + (began.elapsed() * PAUSE_RATIO).min(Duration::from_secs(1)));
                }
                [vec![Event::Token(String::new())], self.give(parts)].concat()
            }
            (Event::Token(text), None) => {
                let parts = Vec::from_iter((!text.is_empty()).then_some(Part::Content(text)));
                [vec![Event::Token(String::new())], self.give(parts)].concat()
            }
            (Event::Finished(completion), _) => self.finish(completion),
            (event, _) => vec![event],
        }
    }

    fn finish(&mut self, mut completion: Completion) -> Vec<Event> {
        let is_whole = completion.reason != FinishReason::Length;
        let mut events = Vec::new();
        if let Some(reader) = &mut self.reader {
            let parts = reader.read(is_whole);
            if is_whole && reader.has_diverged() {
                let cause = "a call turned out otherwise than it was streamed; ask again without `stream`";
                return vec![Event::Failed(cause.into())];
            }
            completion.reasoning_tokens = reader.reasoning_tokens();
            if completion.reason == FinishReason::EndOfText && reader.has_calls() {
                completion.reason = FinishReason::ToolCalls;
            }
            events = self.give(parts);
        }
        events.extend(self.conformance.release().map(Event::Part));
        if is_whole && let Err(cause) = self.conformance.verify() {
            return vec![Event::Failed(cause)];
        }
        events.push(Event::Finished(completion));
        events
    }

    fn give(&mut self, parts: Vec<Part>) -> Vec<Event> {
        parts.into_iter().flat_map(|part| self.conformance.pass(part)).map(Event::Part).collect()
    }
}
