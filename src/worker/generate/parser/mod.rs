//! Parses replies that have markup and validates those that have a schema, on a thread of its own, so
//! that no step waits for it.

mod conformance;
mod generic_calls;
mod markup;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use self::{conformance::Conformance, markup::MarkupReader};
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

enum ToParser {
    Begin(JobId, ReplyFormat),
    Event(JobId, Event),
    Cancel(JobId),
}

pub(super) struct OutputParser {
    inputs: mpsc::Sender<ToParser>,
    jobs: HashSet<JobId>,
}

impl OutputParser {
    pub(super) fn start(output: Reporter) -> io::Result<Self> {
        let (inputs, received) = mpsc::channel();
        thread::Builder::new()
            .name("parser".into())
            .stack_size(8 << 20)
            .spawn(move || read(&received, &output))?;
        Ok(Self { inputs, jobs: HashSet::new() })
    }

    /// Takes on the jobs whose replies need parsing or validating.
    pub(super) fn observe(&mut self, command: &Command<GenerateJob>) {
        match command {
            Command::Run(id, job, Stage::Whole | Stage::Decode(_))
                if job.format.has_markup() || job.format.strict_schemas.content.is_some() =>
            {
                self.jobs.insert(*id);
                _ = self
                    .inputs
                    .send(ToParser::Begin(*id, ReplyFormat { constraint: None, ..job.format.clone() }));
            }
            Command::Cancel(id) if self.jobs.remove(id) => _ = self.inputs.send(ToParser::Cancel(*id)),
            _ => {}
        }
    }

    /// Takes the events of its jobs out of a step's report. It reports them itself, in order.
    pub(super) fn divert(&mut self, report: &mut Report) {
        let diverted: Vec<_> = report.events.extract_if(.., |(id, _)| self.jobs.contains(id)).collect();
        for (id, event) in diverted {
            if event.is_last() {
                self.jobs.remove(&id);
            }
            _ = self.inputs.send(ToParser::Event(id, event));
        }
    }
}

fn read(inputs: &mpsc::Receiver<ToParser>, output: &Reporter) -> io::Result<()> {
    let mut replies: HashMap<JobId, ReplyParser> = HashMap::new();
    for input in inputs {
        let (id, events) = match input {
            ToParser::Begin(id, format) => match MarkupReader::new(&format).transpose() {
                Ok(reader) => {
                    let due = format.is_streamed.then(Instant::now);
                    replies.insert(
                        id,
                        ReplyParser { reader, due, conformance: Conformance::new(format.strict_schemas) },
                    );
                    continue;
                }
                Err(error) => (id, vec![Event::Failed(format!("its parser cannot be loaded: {error}"))]),
            },
            ToParser::Cancel(id) => {
                replies.remove(&id);
                continue;
            }
            ToParser::Event(id, event) => match replies.get_mut(&id) {
                Some(reply) => (id, reply.translate(event)),
                None => continue,
            },
        };
        if events.iter().any(Event::is_last) {
            replies.remove(&id);
        }
        output.report(Report {
            events: events.into_iter().map(|event| (id, event)).collect(),
            ..Report::default()
        })?;
    }
    Ok(())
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
