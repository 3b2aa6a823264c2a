//! The terminal chat of `infer` and `run`. Both are clients of the chat route.

mod reply;

use std::io::{self, IsTerminal};

use anyhow::Result;
use rustyline::{DefaultEditor, error::ReadlineError};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::reply::Reply;

pub(super) const ROUTE: &str = "/v1/chat/completions";
const HELP: &str = "/clear forgets the conversation, /exit or Ctrl-D leaves, and Ctrl-C stops a reply.";

/// What is serialised goes into the request under its own name, for the server to check.
#[derive(clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub(super) struct ChatOptions {
    /// Answer this and exit. Repeat it for more turns
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(skip)]
    prompt: Vec<String>,
    /// The system message
    #[arg(short, long, value_name = "TEXT")]
    #[serde(skip)]
    system_prompt: Option<String>,
    /// The most tokens in a reply
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// 0 is greedy [default: the model's own, or 0.8]
    #[arg(long, value_name = "X")]
    temperature: Option<f64>,
    /// Sample from the likeliest tokens that together have this probability [default: the model's own, or 0.95]
    #[arg(long, value_name = "X")]
    top_p: Option<f64>,
    /// Sample from this many tokens; 0 is all [default: the model's own, or 40]
    #[arg(long, value_name = "N")]
    top_k: Option<i32>,
    /// Drop tokens below this share of the best one's probability [default: the model's own, or 0.05]
    #[arg(long, value_name = "X")]
    min_p: Option<f64>,
    /// Lower the logit of every token already in the reply [default: the model's own, or 0]
    #[arg(long, value_name = "X")]
    presence_penalty: Option<f64>,
    /// The same, for each time that it is there [default: the model's own, or 0]
    #[arg(long, value_name = "X")]
    frequency_penalty: Option<f64>,
    /// Scale down the logits of the last 64 tokens [default: the model's own, or 1]
    #[arg(long, value_name = "X")]
    repetition_penalty: Option<f64>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    seed: Option<i64>,
    /// End a reply before this text. May be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
}

struct Conversation<Post> {
    /// The fields that every turn sends.
    request: Value,
    opening: Vec<Value>,
    turns: Vec<Value>,
    post: Post,
}

/// Chats until the prompts or the input end. `request` has the fields that the command adds,
/// and `post` sends a body to [`ROUTE`].
pub(super) async fn chat(
    options: ChatOptions,
    mut request: Value,
    post: impl AsyncFn(String) -> Result<Reply>,
) -> Result<()> {
    for (field, value) in json!(options).as_object().into_iter().flatten() {
        request[field] = value.clone();
    }
    request["stream"] = json!(true);
    let opening =
        options.system_prompt.iter().map(|text| json!({"role": "system", "content": text})).collect();
    let mut conversation = Conversation { request, opening, turns: Vec::new(), post };
    if options.prompt.is_empty() {
        return conversation.interact().await;
    }
    for prompt in &options.prompt {
        conversation.say(prompt).await?;
    }
    Ok(())
}

impl<Post: AsyncFn(String) -> Result<Reply>> Conversation<Post> {
    async fn interact(&mut self) -> Result<()> {
        let at_terminal = io::stdin().is_terminal();
        if at_terminal {
            eprintln!("{HELP}");
        }
        let mut editor = DefaultEditor::new()?;
        loop {
            // Off the runtime's thread, which has connections and children to look after.
            let read = tokio::task::spawn_blocking(move || {
                (editor.readline(if at_terminal { "> " } else { "" }), editor)
            });
            let line;
            (line, editor) = read.await?;
            let line = match line {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                line => line?,
            };
            editor.add_history_entry(&line)?;
            match line.trim_start_matches('\u{feff}').trim() {
                "" => {}
                "/exit" => return Ok(()),
                "/clear" => self.turns.clear(),
                "/?" | "/h" | "/help" => eprintln!("{HELP}"),
                text if !at_terminal => self.say(text).await?,
                text => tokio::select! {
                    said = self.say(text) => said.unwrap_or_else(|error| eprintln!("error: {error:#}")),
                    _ = tokio::signal::ctrl_c() => println!(),
                },
            }
        }
    }

    /// A turn that fails or is interrupted leaves the conversation as it was.
    async fn say(&mut self, text: &str) -> Result<()> {
        let question = json!({"role": "user", "content": text});
        self.request["messages"] =
            self.opening.iter().chain(&self.turns).chain([&question]).cloned().collect();
        let answer = (self.post)(self.request.to_string()).await?.print().await?;
        self.turns.extend([question, json!({"role": "assistant", "content": answer})]);
        Ok(())
    }
}
