//! Reads the user's turns, and keeps the conversation.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result};
use rustyline::{DefaultEditor, error::ReadlineError};

use super::{options::ChatOptions, printer::Printer};
use crate::shared::{
    job::{Message, Role},
    text_file,
};

const HELP: &str = "/clear forgets the conversation, /exit or Ctrl-D leaves, and Ctrl-C stops a reply.";

struct Conversation<Reply> {
    opening: Vec<Message>,
    turns: Vec<Message>,
    reply: Reply,
}

/// Chats until the prompts or the input end. `reply` gives the printer the reply to some messages.
pub(in crate::cli) async fn chat(
    options: &ChatOptions,
    reply: impl AsyncFn(Vec<Message>, &mut Printer) -> Result<()>,
) -> Result<()> {
    let opening = options.system_prompt.iter().map(|text| Message::text(Role::System, text)).collect();
    let mut conversation = Conversation { opening, turns: Vec::new(), reply };
    let Some((first, later)) = options.prompt.split_first() else { return conversation.interact().await };
    let input = tokio::task::spawn_blocking(piped_input).await?.context("cannot read standard input")?;
    conversation.say(&if input.is_empty() { first.clone() } else { format!("{input}\n\n{first}") }).await?;
    for prompt in later {
        conversation.say(prompt).await?;
    }
    Ok(())
}

/// All of standard input, unless that is a terminal.
fn piped_input() -> io::Result<String> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().read_to_end(&mut bytes)?;
    }
    Ok(text_file::decode(&bytes)?.replace("\r\n", "\n").trim_end().into())
}

impl<Reply: AsyncFn(Vec<Message>, &mut Printer) -> Result<()>> Conversation<Reply> {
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
        let question = Message::text(Role::User, text);
        let messages = self.opening.iter().chain(&self.turns).chain([&question]).cloned().collect();
        let mut printer = Printer::default();
        (self.reply)(messages, &mut printer).await?;
        self.turns.extend([question, Message::text(Role::Assistant, printer.answer)]);
        Ok(())
    }
}
