//! Parses replies that have markup, on a thread of its own, so that no step waits for it.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::channel::Output;
use crate::{
    chat::Reader,
    protocol::{Command, Event, FinishReason, Form, JobId, Report, Stage},
};

/// A parse takes longer as its reply grows, on a core that the engine needs. So the next waits this
/// many times as long as the last took.
const REST: u32 = 50;

enum Input {
    Begin(JobId, Form),
    Event(JobId, Event),
    Cancel(JobId),
}

pub(super) struct Reading {
    inputs: mpsc::Sender<Input>,
    jobs: HashSet<JobId>,
}

impl Reading {
    pub(super) fn start(output: Output) -> io::Result<Self> {
        let (inputs, received) = mpsc::channel();
        thread::Builder::new()
            .name("reading".into())
            .stack_size(8 << 20)
            .spawn(move || read(&received, &output))?;
        Ok(Self { inputs, jobs: HashSet::new() })
    }

    pub(super) fn observe(&mut self, command: &Command) {
        match command {
            Command::Run(id, job, Stage::Whole | Stage::Decode(_)) if job.form.syntax.is_some() => {
                self.jobs.insert(*id);
                _ = self.inputs.send(Input::Begin(*id, Form { guide: None, ..job.form.clone() }));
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

fn read(inputs: &mpsc::Receiver<Input>, output: &Output) -> io::Result<()> {
    let mut readers: HashMap<JobId, (Reader, Instant)> = HashMap::new();
    for input in inputs {
        let (id, events) = match input {
            Input::Begin(id, form) => match Reader::new(&form).transpose() {
                Ok(reader) => {
                    readers.extend(reader.map(|reader| (id, (reader, Instant::now()))));
                    continue;
                }
                Err(error) => (id, vec![Event::Failed(format!("its parser cannot be loaded: {error}"))]),
            },
            Input::Cancel(id) => {
                readers.remove(&id);
                continue;
            }
            Input::Event(id, event) => match readers.get_mut(&id) {
                Some((reader, due)) => (id, translate(event, reader, due)),
                None => continue,
            },
        };
        if events.iter().any(Event::is_last) {
            readers.remove(&id);
        }
        output.report(Report {
            events: events.into_iter().map(|event| (id, event)).collect(),
            ..Report::default()
        })?;
    }
    Ok(())
}

fn translate(event: Event, reader: &mut Reader, due: &mut Instant) -> Vec<Event> {
    let began = Instant::now();
    match event {
        Event::Token(text) => {
            reader.push(&text);
            let mut events = vec![Event::Token(String::new())];
            if began >= *due && !text.is_empty() {
                events.extend(reader.read(false).into_iter().map(Event::Part));
                *due = began + (began.elapsed() * REST).min(Duration::from_secs(1));
            }
            events
        }
        Event::Finished(mut completion) => {
            let parts = reader.read(completion.reason != FinishReason::Length);
            completion.reasoning_tokens = reader.reasoning_tokens();
            if completion.reason == FinishReason::EndOfText && reader.has_calls() {
                completion.reason = FinishReason::ToolCalls;
            }
            parts.into_iter().map(Event::Part).chain([Event::Finished(completion)]).collect()
        }
        event => vec![event],
    }
}
