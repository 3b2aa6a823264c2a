//! The preparer: turns chats and texts into prompts of tokens, without loading the model's weights.

mod attachments;
mod begun;
mod builder;
mod chat;
pub(crate) mod control;
mod format;
mod generic_calls;
mod infill;
mod inputs;
mod native_calls;
mod pair;
mod raw;
mod results;
mod tokenizer;

use std::path::{Path, PathBuf};

use self::builder::PromptBuilder;
use super::{channel::Channel, engine::LoadedModel};
use crate::shared::{config::WorkerSettings, ipc::ModelInfo, job::PromptInput, store};

/// Describes the model to the server, and then answers each list of inputs with their prompts.
pub(super) fn serve(
    channel: &Channel,
    path: &Path,
    projector: Option<PathBuf>,
    settings: &WorkerSettings,
) -> anyhow::Result<()> {
    let projector = projector.or_else(|| store::projector_of(path));
    let Some(model) = channel.or_refuse(LoadedModel::without_weights(path))? else { return Ok(()) };
    let Some(info) = channel.or_refuse(model.inspect(projector.as_deref(), settings))? else { return Ok(()) };
    let Some(builder) = channel.or_refuse(PromptBuilder::new(
        &model,
        info.projection.clone(),
        settings.chat_template.as_deref(),
    ))?
    else {
        return Ok(());
    };
    channel.succeed(ModelInfo { prompting: builder.prompting(), ..info })?;
    loop {
        let inputs: Vec<PromptInput> = channel.receive()?;
        let prompts: Result<Vec<_>, _> = inputs.into_iter().map(|input| builder.prompt(input)).collect();
        channel.succeed(prompts)?;
    }
}
