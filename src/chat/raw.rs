//! Prompts that no template renders: texts and tokens as the client gave them.

use llama_cpp_2::token::LlamaToken;

use super::Prompter;
use crate::protocol::{Prompt, Refusal, Token};

impl Prompter<'_> {
    pub(super) fn raw(&self, param: String, text: String) -> Result<Prompt, Refusal> {
        let mut tokens = self.tokenize(&text);
        tokens.splice(..0, self.missing_bos(&tokens));
        Ok(Prompt { tokens: not_empty(param, tokens)?, text, ..Prompt::default() })
    }

    pub(super) fn plain(&self, param: String, text: &str) -> Result<Prompt, Refusal> {
        let tokens = self.model.vocab().tokenize(text.as_bytes(), true, false);
        Ok(Prompt {
            tokens: not_empty(param, tokens.iter().map(|token| token.0).collect())?,
            ..Prompt::default()
        })
    }

    pub(super) fn prediction(&self, text: &str) -> Prompt {
        let tokens = self.model.vocab().tokenize(text.as_bytes(), false, false);
        Prompt { tokens: tokens.iter().map(|token| token.0).collect(), ..Prompt::default() }
    }

    pub(super) fn given(&self, param: String, tokens: Vec<Token>) -> Result<Prompt, Refusal> {
        let refuse = |complaint: &str| Err(Refusal::new(&param, format!("`{param}` {complaint}")));
        // LangChain sends the tokens of OpenAI's tokenizer unless told not to, and they would embed as nonsense.
        if self.model.pooling().is_some() && !self.is_framed(&tokens) {
            return refuse(
                "lacks the tokens that this model's tokenizer puts around a text, so it seems to be another's. \
                 Send the text; in LangChain, set `check_embedding_ctx_length=False`",
            );
        }
        let (vocabulary, size) = (self.model.vocab(), self.model.n_vocab());
        if let Some(token) = tokens.iter().find(|token| !(0..size).contains(*token)) {
            return refuse(&format!("has token {token}, and the model has {size}"));
        }
        let text = tokens.iter().flat_map(|&token| vocabulary.token_to_piece(LlamaToken(token), true, None));
        let text = String::from_utf8_lossy(&Vec::from_iter(text)).into_owned();
        Ok(Prompt { tokens: not_empty(param, tokens)?, text, ..Prompt::default() })
    }

    /// Whether they begin or end with each token that the tokenizer adds to any text.
    fn is_framed(&self, tokens: &[Token]) -> bool {
        let frame = self.model.vocab().tokenize(b"", true, false);
        frame.iter().all(|added| [tokens.first(), tokens.last()].contains(&Some(&added.0)))
    }

    /// The token that the model wants a prompt to begin with, unless these do.
    pub(super) fn missing_bos(&self, tokens: &[Token]) -> Option<Token> {
        let vocabulary = self.model.vocab();
        Some(vocabulary.bos().0).filter(|bos| vocabulary.should_add_bos() && tokens.first() != Some(bos))
    }
}

fn not_empty(param: String, tokens: Vec<Token>) -> Result<Vec<Token>, Refusal> {
    if tokens.is_empty() {
        Err(Refusal::new(&param, format!("`{param}` must not be empty")))
    } else {
        Ok(tokens)
    }
}
