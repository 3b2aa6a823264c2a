//! The service, over the fake worker.

use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use tokio::time::timeout;

use super::*;
use crate::{
    host::{
        error::{Error, RefusalKind},
        scheduler::EngineId,
        supervisor::{Program, fake::CONTEXT},
    },
    shared::{
        config::Config,
        job::{FinishReason, Message, Role},
    },
};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// A service that has not been started. Its models are the fake worker's.
pub(crate) async fn fake(config: Config) -> Service {
    Service::with_program(config, Program::Fake).await.unwrap()
}

/// Settings that name a model for each stem, in an empty file of this folder.
pub(crate) fn config(dir: &Path, stems: &[&str]) -> Config {
    let mut config = Config { data_dir: dir.into(), ..Config::default() };
    for stem in stems {
        let path = dir.join(format!("{stem}.gguf"));
        fs::write(&path, "").unwrap();
        config.models.push(path.display().to_string());
    }
    config
}

async fn started(config: Config) -> Service {
    let service = fake(config).await;
    service.start().await.unwrap();
    service
}

fn chat(text: &str) -> GenerateRequest {
    GenerateRequest::chat(vec![Message::text(Role::User, text)])
}

fn refusal<T>(result: Result<T, Error>) -> (RefusalKind, String) {
    match result.err() {
        Some(Error::Refused { kind, param, .. }) => (kind, param),
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test]
async fn each_choice_begins_with_the_prompts_length_and_ends_once() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    let mut reply = service.generate(GenerateRequest { n: 2, ..chat("abc") }).await.unwrap();
    let mut events = [Vec::new(), Vec::new()];
    while let Some((choice, event)) = reply.next().await.unwrap() {
        events[choice].push(event);
    }
    for events in events {
        use ReplyEvent::{Finished, Part, Started};
        assert!(
            matches!(
                events[..],
                [Started { prompt_tokens: 3 }, Part(..), Part(..), Part(..), Finished { .. }]
            ),
            "{events:?}"
        );
    }
    assert_eq!((reply.model.as_str(), reply.device()), ("echo", Some("cpu")));
}

#[tokio::test]
async fn a_reply_names_the_stop_string_that_matched_unless_it_was_the_templates() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    let answer = async |text| {
        let request = GenerateRequest { stop: vec!["never".into(), "two".into()], ..chat(text) };
        let choice = service.generate(request).await.unwrap().finish().await.unwrap().remove(0);
        (choice.text(), choice.outcome.completion.reason, choice.stop)
    };
    assert_eq!(answer("one two").await, ("one ".into(), FinishReason::StopString(1), Some("two".into())));
    assert_eq!(answer("one# two").await, ("one".into(), FinishReason::EndOfText, None));
}

#[tokio::test]
async fn the_service_itself_refuses_what_no_engine_could_run() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    for (request, kind, param) in [
        (GenerateRequest::new(Vec::new()), RefusalKind::Invalid, "inputs"),
        (GenerateRequest::chat(Vec::new()), RefusalKind::Invalid, "messages"),
        (GenerateRequest { n: 0, ..chat("a") }, RefusalKind::Invalid, "n"),
        (GenerateRequest { stop_tokens: vec![-1], ..chat("a") }, RefusalKind::Invalid, "stop_token_ids"),
        (GenerateRequest { logit_bias: vec![(256, 1.0)], ..chat("a") }, RefusalKind::Invalid, "logit_bias"),
        (chat(&"a".repeat(CONTEXT)), RefusalKind::ContextExceeded, "messages"),
    ] {
        assert_eq!(refusal(service.generate(request).await), (kind, param.into()));
    }
    assert_eq!(
        refusal(service.embed(EmbedRequest::texts(["a"])).await),
        (RefusalKind::WrongModel, "model".into())
    );
    let long = service.tokenize(chat(&"a".repeat(2 * CONTEXT))).await.unwrap();
    assert_eq!(long[0].tokens.len(), 2 * CONTEXT);
}

#[tokio::test]
async fn an_embedding_model_gives_unit_vectors_and_no_text() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["embed"])).await;
    let embeddings = service.embed(EmbedRequest::texts(["four"])).await.unwrap();
    assert_eq!((embeddings.vectors, embeddings.prompt_tokens), (vec![vec![0.6, 0.8]], 4));
    assert_eq!(refusal(service.generate(chat("a")).await), (RefusalKind::WrongModel, "model".into()));
}

#[tokio::test]
async fn a_models_own_settings_reach_its_workers_and_no_others() {
    let dir = tempfile::tempdir().unwrap();
    let mut config = config(dir.path(), &["one", "two"]);
    config.set_for_model("TWO", "nctx", 16);
    config.set_for_model("two", "image_pixels", 70_000);
    let service = started(config).await;
    let contexts = Vec::from_iter(service.models().await.into_iter().take(2).map(|model| model.context));
    assert_eq!(contexts, [Some(CONTEXT), Some(16)]);
    let engines = service.supervisor.engines().await;
    assert_eq!(
        Vec::from_iter(engines.iter().map(|engine| engine.spec.settings.image_pixels)),
        [1 << 20, 70_000]
    );
}

#[tokio::test]
async fn a_benchmark_reports_each_run_and_is_stored() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    let input = bench::BenchInput::Text("eight by".into());
    let cell = bench::Cell {
        input,
        n_gen: 4,
        repetitions: 2,
        cool_down: Default::default(),
        ..bench::Cell::default()
    };
    let report = service.bench(&cell, drop).await.unwrap();
    assert_eq!(
        Vec::from_iter(report.runs.iter().map(|run| (run.prompt_tokens, run.gen_tokens))),
        [(8, 4); 2]
    );
    assert_eq!(fs::read_dir(dir.path().join("bench")).unwrap().count(), 1);
}

/// Waits until the engines that were retired are gone, and so many are left.
async fn engines_come_to(service: &Service, count: usize) -> Vec<EngineId> {
    loop {
        let engines = service.supervisor.engines().await;
        if engines.len() == count {
            return engines.into_iter().map(|engine| engine.id).collect();
        }
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn an_unloaded_model_finishes_its_request_leaves_no_engine_and_can_be_used_again() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    let mut reply = service.generate(chat("abc")).await.unwrap();
    service.unload("echo").await.unwrap();
    assert_eq!(reply.finish().await.unwrap()[0].text(), "abc");
    timeout(PATIENCE, engines_come_to(&service, 0)).await.unwrap();
    assert_eq!(service.model("echo").await.unwrap().context, None);
    assert_eq!(service.generate(chat("d")).await.unwrap().finish().await.unwrap()[0].text(), "d");
}

#[tokio::test]
async fn a_model_whose_file_is_replaced_gives_way_to_the_new_one() {
    let dir = tempfile::tempdir().unwrap();
    let service = started(config(dir.path(), &["echo"])).await;
    let old = engines_come_to(&service, 1).await;
    let file = fs::File::options().write(true).open(dir.path().join("echo.gguf")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    service.load(&Default::default()).await.unwrap();
    assert_ne!(timeout(PATIENCE, engines_come_to(&service, 1)).await.unwrap(), old);
}
