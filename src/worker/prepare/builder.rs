//! What prompts are built with: a model's vocabulary, chat template and projector.

use std::{cell::OnceCell, path::Path};

use anyhow::{anyhow, ensure};
use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use serde_json::{Value, json};

use super::{
    control::{ControlToken, ControlTokens},
    tokenizer::BundleTokenizer,
};
use crate::{
    shared::{
        ipc::Prompting,
        job::{Projection, Prompt, PromptInput, Refusal, Token},
        store::bundle::Vision,
        text_file,
    },
    worker::{
        engine::LoadedModel,
        llama::{GgufModel, LlamaError, Projector, Rendered, Template},
    },
};

/// What tells the tokens that an image or a sound takes.
pub(super) enum Sight<'model> {
    Projector(Projector<'model>),
    Bundle { vision: &'model Vision, max_pixels: u32 },
}

/// What is known of a syntax for calls that llama.cpp can read.
pub(super) struct NativeSyntax {
    /// The tag that opens a call, if one does.
    pub marker: Option<String>,
}

pub(super) struct PromptBuilder<'model> {
    pub model: &'model GgufModel,
    /// A broken template fails chats alone: the model can still be measured.
    template: Result<Template, LlamaError>,
    /// It is empty if there is no template.
    template_source: String,
    /// It is worked out for the first chat that has tools.
    pub native_syntax: OnceCell<Option<NativeSyntax>>,
    pub control: ControlTokens,
    /// `None` for a GGUF model, whose tokenizer is llama.cpp's.
    tokenizer: Option<BundleTokenizer>,
    /// If the model has an encoder for attachments: that, or why it cannot be used.
    pub sight: Option<Result<Sight<'model>, String>>,
}

impl<'model> PromptBuilder<'model> {
    pub(super) fn new(
        loaded: &'model LoadedModel,
        projection: Option<Result<Projection, String>>,
        template_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let model = loaded.gguf();
        let (template, template_source) = match template_file {
            Some(path) => {
                let named = |cause: anyhow::Error| {
                    anyhow!("the chat template {}: {}", path.display(), last_line(&cause.to_string()))
                };
                read_template(model, path).map(|(template, source)| (Ok(template), source)).map_err(named)?
            }
            None => {
                let source = model.chat_template(None).ok().and_then(|source| source.to_string().ok());
                (Template::new(model, ""), source.unwrap_or_default())
            }
        };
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
        let mut control = Vec::from_iter(control);
        let tokenizer =
            loaded.bundle().map(|bundle| BundleTokenizer::open(bundle, &mut control)).transpose()?;
        let describe =
            |projection: Projection| match loaded.bundle().and_then(|bundle| bundle.usable_vision()) {
                Some(vision) => Ok(Sight::Bundle { vision, max_pixels: projection.max_pixels }),
                None => Projector::describe(model, &projection)
                    .map(Sight::Projector)
                    .map_err(|error| error.to_string()),
            };
        Ok(Self {
            model,
            template,
            template_source,
            native_syntax: OnceCell::new(),
            control: ControlTokens::new(control.into_iter()),
            tokenizer,
            sight: projection.map(|projection| projection.and_then(describe)),
        })
    }

    /// Tokenises text that the template wrote, in which control tokens count as such.
    pub(super) fn tokenize(&self, markup: &str) -> Vec<Token> {
        match &self.tokenizer {
            Some(tokenizer) => tokenizer.markup(markup),
            None => self
                .model
                .vocab()
                .tokenize(markup.as_bytes(), false, true)
                .iter()
                .map(|token| token.0)
                .collect(),
        }
    }

    /// Tokenises text in which control tokens stay text. It `is_first` if nothing comes before it in its prompt.
    pub(super) fn tokenize_text(&self, text: &str, is_first: bool) -> Vec<Token> {
        match &self.tokenizer {
            Some(tokenizer) => tokenizer.text(text, is_first),
            None => self
                .model
                .vocab()
                .tokenize(text.as_bytes(), false, false)
                .iter()
                .map(|token| token.0)
                .collect(),
        }
    }

    pub(super) fn prompt(&self, input: PromptInput) -> Result<Prompt, Refusal> {
        match input {
            PromptInput::Chat(chat) => self.chat(*chat),
            PromptInput::Raw { param, text } => self.raw(param, text),
            PromptInput::Vectors { param, values, width } => self.vectors(&param, values, width),
            PromptInput::WithGrammar(input, grammar) => self.with_grammar(*input, grammar),
            PromptInput::Infill(infill) => self.infill(*infill),
            PromptInput::Encode { text, adds_special, parses_special } => {
                Ok(self.encode(&text, adds_special, parses_special))
            }
            PromptInput::Decode(tokens) => self.decode("tokens", tokens),
            PromptInput::Prediction(text) => Ok(self.prediction(&text)),
            PromptInput::Plain { param, text } => self.plain(param, &text),
            PromptInput::Pair { query, document, context } => self.pair(&query, &document, context),
            PromptInput::Tokens { param, tokens } => self.given(param, tokens),
            PromptInput::UnknownTokens { param, tokens } => self.recognised(param, tokens),
        }
    }

    pub(super) fn prompting(&self) -> Prompting {
        let vocabulary = self.model.vocab();
        let text = |token: LlamaToken| {
            let piece = (token.0 >= 0).then(|| vocabulary.token_to_piece(token, true, None))?;
            String::from_utf8(piece).ok()
        };
        let (sees, hears) = match &self.sight {
            Some(Ok(Sight::Projector(projector))) => (projector.sees(), projector.sample_rate().is_some()),
            Some(Ok(Sight::Bundle { .. })) => (true, false),
            _ => (false, false),
        };
        Prompting {
            sees,
            hears,
            template: self.template_source.clone(),
            bos_text: text(vocabulary.bos()),
            eos_text: text(vocabulary.eos()),
            reasons: self.reasoning_tags().is_some(),
            infills: self.infill_tokens().is_some(),
        }
    }

    /// The texts that open and close the model's reasoning, if it reasons.
    pub(super) fn reasoning_tags(&self) -> Option<(String, String)> {
        let rendered = self.render(&json!({"messages": [{"role": "user", "content": "?"}]})).ok()?;
        Some((rendered.thinking_start, rendered.thinking_ends.into_iter().next()?))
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

/// A template's line ends become part of every prompt, so they are read as Python reads them.
fn read_template(model: &GgufModel, path: &Path) -> anyhow::Result<(Template, String)> {
    let source = text_file::read(path)?.replace("\r\n", "\n");
    ensure!(!source.trim().is_empty(), "it is empty");
    Ok((Template::new(model, &source)?, source))
}

pub(super) fn refused(reason: &str) -> Refusal {
    Refusal::new("messages", format!("the model's chat template refused the messages: {reason}"))
}

/// A Jinja error quotes the template's source first, and gives the reason last.
fn last_line(error: &str) -> String {
    error.trim().lines().next_back().unwrap_or_default().trim_start_matches("Error: ").into()
}
