//! A prompt, before and after it is rendered and tokenised.

use serde::{Deserialize, Serialize};

use super::{Chat, Media, ReplyFormat, Token};

/// What a prompt is made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PromptInput {
    /// Messages, which the model's chat template renders.
    Chat(Box<Chat>),
    /// A text to continue. No template is applied, and control tokens in it count as such.
    Raw {
        /// What errors call this input.
        param: String,
        /// The text.
        text: String,
    },
    /// What a reply is expected to be. It gets no tokens around it, and may be empty.
    Prediction(String),
    /// A text to embed. Control tokens in it stay text.
    Plain {
        /// What errors call this input.
        param: String,
        /// The text.
        text: String,
    },
    /// Tokens of the model's own vocabulary.
    Tokens {
        /// What errors call this input.
        param: String,
        /// The tokens.
        tokens: Vec<Token>,
    },
    /// Tokens to embed, from a client that may have used OpenAI's tokenizer.
    UnknownTokens {
        /// What errors call this input.
        param: String,
        /// The tokens.
        tokens: Vec<Token>,
    },
}

impl PromptInput {
    /// The bytes that there are to tokenise, and the field that has them, or most of them.
    pub(crate) fn text(&self) -> (&str, usize) {
        match self {
            Self::Chat(chat) => ("messages", chat.text_bytes()),
            Self::Raw { param, text } | Self::Plain { param, text } => (param, text.len()),
            Self::Prediction(text) => ("prediction", text.len()),
            Self::Tokens { param, .. } | Self::UnknownTokens { param, .. } => (param, 0),
        }
    }
}

/// A prompt as the model is given it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Prompt {
    /// A negative token stands for one vector of an image or a sound.
    pub tokens: Vec<Token>,
    /// The prompt for a person to read. It is empty for a text that is to be embedded.
    pub text: String,
    /// Stop strings that the template's format needs.
    pub(crate) stop: Vec<String>,
    pub(crate) format: ReplyFormat,
    pub(crate) media: Media,
    /// What the reply will not honour.
    pub warnings: Vec<String>,
}
