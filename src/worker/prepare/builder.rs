//! What prompts are built with: a model's vocabulary, chat template and projector.

use llama_cpp_2::token_type::LlamaTokenAttr;
use serde_json::Value;

use super::control::{ControlToken, ControlTokens};
use crate::{
    shared::job::{Projection, Prompt, PromptInput, Refusal},
    worker::llama::{GgufModel, LlamaError, Projector, Rendered, Template},
};

pub(super) struct PromptBuilder<'model> {
    pub model: &'model GgufModel,
    /// A broken template fails chats alone: the model can still be measured.
    template: Result<Template, LlamaError>,
    pub control: ControlTokens,
    /// The model's projector, if it has one, or why that cannot be used.
    pub projector: Option<Result<Projector<'model>, String>>,
}

impl<'model> PromptBuilder<'model> {
    pub(super) fn new(model: &'model GgufModel, projection: Option<Result<Projection, String>>) -> Self {
        let vocabulary = model.vocab();
        let control = vocabulary.tokens().filter_map(|token| {
            let attributes = vocabulary.attr(token);
            attributes.intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown).then_some(ControlToken {
                id: token.0,
                text: vocabulary.text(token)?.to_str().ok()?.into(),
                strips_left: attributes.contains(LlamaTokenAttr::LStrip),
                strips_right: attributes.contains(LlamaTokenAttr::RStrip),
            })
        });
        let describe =
            |projection| Projector::describe(model, &projection).map_err(|error| error.to_string());
        let projector = projection.map(|projection| projection.and_then(describe));
        Self { model, template: Template::new(model), control: ControlTokens::new(control), projector }
    }

    pub(super) fn prompt(&self, input: PromptInput) -> Result<Prompt, Refusal> {
        match input {
            PromptInput::Chat(chat) => self.chat(*chat),
            PromptInput::Raw { param, text } => self.raw(param, text),
            PromptInput::Prediction(text) => Ok(self.prediction(&text)),
            PromptInput::Plain { param, text } => self.plain(param, &text),
            PromptInput::Tokens { param, tokens } => self.given(param, tokens),
            PromptInput::UnknownTokens { param, tokens } => self.recognised(param, tokens),
        }
    }

    pub(super) fn template(&self) -> Result<&Template, Refusal> {
        let broken =
            |error| Refusal::new("messages", format!("the model's chat template cannot be parsed: {error}"));
        self.template.as_ref().map_err(broken)
    }

    pub(super) fn render(&self, inputs: &Value) -> Result<Rendered, Refusal> {
        self.template()?.render(inputs).map_err(|error| refused(&last_line(&error.to_string())))
    }
}

pub(super) fn refused(reason: &str) -> Refusal {
    Refusal::new("messages", format!("the model's chat template refused the messages: {reason}"))
}

/// A Jinja error quotes the template's source first, and gives the reason last.
fn last_line(error: &str) -> String {
    error.trim().lines().next_back().unwrap_or_default().trim_start_matches("Error: ").into()
}
