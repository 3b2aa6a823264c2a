//! A prompt, before and after it is rendered and tokenised.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Chat, Media, Refusal, ReplyFormat, Token};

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
    /// Vectors that the model takes in place of its tokens' own.
    Vectors {
        /// What errors call this input.
        param: String,
        /// The vectors one after another, as little-endian 32-bit floats.
        values: Bytes,
        /// The values in each. It must be the model's embedding length.
        width: usize,
    },
    /// An input that is no chat, and a grammar in GBNF that its reply must match.
    WithGrammar(Box<PromptInput>, String),
    /// A gap in a text, for a model that has tokens for filling one in.
    Infill(Box<Infill>),
    /// A text that is only to be tokenised. It may be empty.
    Encode {
        /// The text.
        text: String,
        /// Whether it gets the tokens that the model puts around a text.
        adds_special: bool,
        /// Whether control tokens in it count as such.
        parses_special: bool,
    },
    /// Tokens that are only to be spelled. There may be none.
    Decode(Vec<Token>),
    /// What a reply is expected to be. It gets no tokens around it, and may be empty.
    Prediction(String),
    /// A text to embed. Control tokens in it stay text.
    Plain {
        /// What errors call this input.
        param: String,
        /// The text.
        text: String,
    },
    /// A document for a reranker to score. Control tokens in the two texts stay text.
    Pair {
        /// What the document is to answer.
        query: String,
        /// The document.
        document: String,
        /// The texts are cut so that the prompt has no more tokens, with a warning.
        context: usize,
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

/// The texts around a gap. Control tokens in them stay text.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Infill {
    /// What errors call this input.
    pub param: String,
    /// The text before the gap.
    pub prefix: String,
    /// The text after the gap.
    pub suffix: String,
    /// The name and the text of each other file that the model is to see.
    pub files: Vec<(String, String)>,
}

impl PromptInput {
    /// The bytes that there are to tokenise, and the field that has them, or most of them.
    pub(crate) fn text(&self) -> (&str, usize) {
        match self {
            Self::Chat(chat) => ("messages", chat.text_bytes()),
            Self::Raw { param, text } | Self::Plain { param, text } => (param, text.len()),
            Self::Infill(infill) => {
                let files = infill.files.iter().map(|(name, text)| name.len() + text.len());
                (&infill.param, infill.prefix.len() + infill.suffix.len() + files.sum::<usize>())
            }
            Self::Encode { text, .. } => ("content", text.len()),
            Self::Pair { query, document, .. } => ("documents", query.len() + document.len()),
            Self::Decode(_) => ("tokens", 0),
            Self::Prediction(text) => ("prediction", text.len()),
            Self::Tokens { param, .. } | Self::UnknownTokens { param, .. } | Self::Vectors { param, .. } => {
                (param, 0)
            }
            Self::WithGrammar(input, _) => input.text(),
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
    /// The bytes of each token, if the input was only to be spelled.
    pub pieces: Vec<Vec<u8>>,
    /// Stop strings that the template's format needs.
    pub(crate) stop: Vec<String>,
    pub(crate) format: ReplyFormat,
    pub(crate) media: Media,
    /// What the reply will not honour.
    pub warnings: Vec<String>,
    /// The parts of a schema that no grammar enforces, so that a reply which breaks one fails.
    pub(crate) unenforced: Vec<Refusal>,
}
