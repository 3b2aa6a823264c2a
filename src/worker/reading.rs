//! Parses replies that have markup and validates those that have a schema, on a thread of its own, so
//! that no step waits for it.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{
    channel::Reporter,
    chat::{Conformance, Reader},
};
use crate::shared::{
    ipc::{Command, Report},
    job::{Completion, Event, FinishReason, Job, JobId, Part, ReplyFormat, Stage},
};

/// A parse takes longer as its reply grows, on a core that the engine needs. So the next waits this
/// many times as long as the last took.
const REST: u32 = 50;

enum Input {
    Begin(JobId, ReplyFormat),
    Event(JobId, Event),
    Cancel(JobId),
}

pub(super) struct Reading {
    inputs: mpsc::Sender<Input>,
    jobs: HashSet<JobId>,
}

impl Reading {
    pub(super) fn start(output: Reporter) -> io::Result<Self> {
        let (inputs, received) = mpsc::channel();
        thread::Builder::new()
            .name("reading".into())
            .stack_size(8 << 20)
            .spawn(move || read(&received, &output))?;
        Ok(Self { inputs, jobs: HashSet::new() })
    }

    pub(super) fn observe(&mut self, command: &Command) {
        match command {
            Command::Run(id, Job::Generate(job), Stage::Whole | Stage::Decode(_))
                if job.format.syntax.is_some() || job.format.strict_schemas.content.is_some() =>
            {
                self.jobs.insert(*id);
                _ = self
                    .inputs
                    .send(Input::Begin(*id, ReplyFormat { constraint: None, ..job.format.clone() }));
            }
            Command::Cancel(id) if self.jobs.remove(id) => _ = self.inputs.send(Input::Cancel(*id)),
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
            _ = self.inputs.send(Input::Event(id, event));
        }
    }
}

fn read(inputs: &mpsc::Receiver<Input>, output: &Reporter) -> io::Result<()> {
    let mut replies: HashMap<JobId, Reply> = HashMap::new();
    for input in inputs {
        let (id, events) = match input {
            Input::Begin(id, format) => match Reader::new(&format).transpose() {
                Ok(reader) => {
                    let due = format.is_streamed.then(Instant::now);
                    replies.insert(
                        id,
                        Reply { reader, due, conformance: Conformance::new(format.strict_schemas) },
                    );
                    continue;
                }
                Err(error) => (id, vec![Event::Failed(format!("its parser cannot be loaded: {error}"))]),
            },
            Input::Cancel(id) => {
                replies.remove(&id);
                continue;
            }
            Input::Event(id, event) => match replies.get_mut(&id) {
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

struct Reply {
    /// `None` for a reply that has no markup.
    reader: Option<Reader>,
    /// When it may next be parsed. A reply that is not streamed is parsed only at its end.
    due: Option<Instant>,
    conformance: Conformance,
}

impl Reply {
    fn translate(&mut self, event: Event) -> Vec<Event> {
        match (event, &mut self.reader) {
            (Event::Token(text), Some(reader)) => {
                let (began, mut parts) = (Instant::now(), Vec::new());
                reader.push(&text);
                if !text.is_empty() && self.due.is_some_and(|due| began >= due) {
                    parts = reader.read(false);
                    self.due = Some(began + (began.elapsed() * REST).min(Duration::from_secs(1)));
                }
                [vec![Event::Token(String::new())], self.give(parts)].concat()
            }
            (Event::Token(text), None) => {
                self.conformance.observe(&Part::Content(text.clone()));
                vec![Event::Token(text)]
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
        if is_whole && let Err(cause) = self.conformance.verify() {
            return vec![Event::Failed(cause)];
        }
        events.push(Event::Finished(completion));
        events
    }

    fn give(&mut self, parts: Vec<Part>) -> Vec<Event> {
        parts.iter().for_each(|part| self.conformance.observe(part));
        parts.into_iter().map(Event::Part).collect()
    }
}
