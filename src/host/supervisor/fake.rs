//! A worker for the tests of the service and the routes. It is a task that speaks the protocol, with no model.
//!
//! A token is a byte. Its decoder repeats the prompt, and its template has the stop string `#`. A model
//! with `embed` in its file's name is an embedder.

use std::{io, path::Path, time::Duration};

use serde::Serialize;
use tokio::io::{AsyncWriteExt, DuplexStream};

use super::child::Child;
use crate::shared::{
    ipc::{
        Assignment, BUILD_ID, Command, Fetching, Installation, Loaded, ModelInfo, ModelKind, Report, frame,
    },
    job::{Completion, Event, FinishReason, GenerateJob, Job, Output, Prompt, PromptInput, Refusal},
};

pub(crate) const CONTEXT: usize = 64;

pub(super) fn spawn() -> Child {
    let (server, worker) = tokio::io::duplex(1 << 20);
    tokio::spawn(work(worker));
    let (output, input) = tokio::io::split(server);
    Child::of_pipes(input, output)
}

async fn work(mut pipe: DuplexStream) -> io::Result<()> {
    pipe.write_all(&frame::encode(&*BUILD_ID)?).await?;
    match frame::decode(&frame::read_async(&mut pipe).await?)? {
        Assignment::Describe => {
            let installation = Installation {
                llama_cpp_version: "fake".into(),
                dir: "/".into(),
                is_dynamic: false,
                modules: Vec::new(),
                unused_cpu_features: Vec::new(),
                missing_cpu_features: Vec::new(),
            };
            answer(&mut pipe, installation).await
        }
        Assignment::Fetch { model, .. } => {
            answer(&mut pipe, Fetching::Done(String::new(), model.into())).await
        }
        Assignment::Prepare { path, settings, .. } => {
            answer(&mut pipe, describe(&path, settings.nctx.unwrap_or(CONTEXT), settings.parallel)).await?;
            loop {
                let inputs: Vec<PromptInput> = frame::decode(&frame::read_async(&mut pipe).await?)?;
                answer(&mut pipe, inputs.into_iter().map(prepare).collect::<Result<Vec<_>, _>>()).await?;
            }
        }
        Assignment::Engine(_) => {
            answer(
                &mut pipe,
                Loaded { time: Duration::ZERO, costs: None, check: None, setup: Default::default() },
            )
            .await?;
            loop {
                let report = match frame::decode(&frame::read_async(&mut pipe).await?)? {
                    Command::Run(id, job, _) => Report {
                        events: run(&job).into_iter().map(|event| (id, event)).collect(),
                        ..Report::default()
                    },
                    command => Report { is_flushed: matches!(command, Command::Flush), ..Report::default() },
                };
                pipe.write_all(&frame::encode(&report)?).await?;
            }
        }
        _ => Ok(()),
    }
}

async fn answer(pipe: &mut DuplexStream, value: impl Serialize) -> io::Result<()> {
    pipe.write_all(&frame::encode(&Ok::<_, String>(value))?).await
}

fn describe(path: &Path, context: usize, slots: usize) -> ModelInfo {
    let embeds = path.file_name().is_some_and(|name| name.to_string_lossy().contains("embed"));
    ModelInfo {
        context,
        slots,
        memory: 1 << 20,
        cache_memory: 0,
        layers: 2,
        width: 2,
        heads: 1,
        vocabulary_size: 256,
        quantisation: None,
        step_bytes: 1,
        prefill_width: None,
        window: None,
        bos: None,
        has_template: true,
        prompting: Default::default(),
        sampling: Default::default(),
        unsupported_samplers: Vec::new(),
        kind: if embeds { ModelKind::Embedder { dimensions: 2 } } else { ModelKind::Decoder },
        projection: None,
        runtime: crate::shared::device::Runtime::LlamaCpp,
        llama_cpp_version: "fake".into(),
    }
}

fn prepare(input: PromptInput) -> Result<Prompt, Refusal> {
    let text = match input {
        PromptInput::Chat(chat) => chat.messages.into_iter().map(|message| message.content).collect(),
        PromptInput::Raw { text, .. } | PromptInput::Plain { text, .. } | PromptInput::Prediction(text) => {
            text
        }
        other => return Err(Refusal::new(other.text().0, "the fake takes only text")),
    };
    Ok(Prompt {
        tokens: text.bytes().map(Into::into).collect(),
        text,
        stop: vec!["#".into()],
        ..Prompt::default()
    })
}

fn run(job: &Job) -> Vec<Event> {
    let (mut events, reason) = match job {
        Job::Generate(job) => repeat(job),
        Job::Embed(job) => {
            let vectors = job.texts.iter().map(|text| vec![3.0, text.len() as f32]);
            (
                vectors.map(|vector| Event::Output(Output::Embedding(vector))).collect(),
                FinishReason::EndOfText,
            )
        }
    };
    let completion = Completion {
        reason,
        prompt_tokens: job.prompt_tokens(),
        cached_tokens: 0,
        generated_tokens: events.iter().filter(|event| matches!(event, Event::Token(_))).count(),
        reasoning_tokens: 0,
        acceptance: Default::default(),
        prefill: Duration::ZERO,
        encoding: Duration::ZERO,
        decode: Duration::ZERO,
    };
    events.insert(0, Event::Started);
    events.push(Event::Finished(completion));
    events
}

fn repeat(job: &GenerateJob) -> (Vec<Event>, FinishReason) {
    let text: String = job.prompt.iter().take(job.max_tokens).map(|&token| char::from(token as u8)).collect();
    let stop = job.stop.iter().enumerate().filter_map(|(index, stop)| Some((text.find(stop)?, index))).min();
    let (end, reason) = match stop {
        Some((at, index)) => (at, FinishReason::StopString(index)),
        None if job.prompt.len() > job.max_tokens => (text.len(), FinishReason::Length),
        None => (text.len(), FinishReason::EndOfText),
    };
    (text[..end].chars().map(|character| Event::Token(character.into())).collect(), reason)
}
