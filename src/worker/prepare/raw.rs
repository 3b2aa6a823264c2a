//! Prompts that no template renders: texts, tokens and vectors as the client gave them.

use std::ops::RangeInclusive;

use bytes::Bytes;
use llama_cpp_2::token::LlamaToken;

use super::{builder::PromptBuilder, format};
use crate::shared::job::{Answer, Constraint, Media, Prompt, PromptInput, Refusal, Signal, Span, Token};

/// LangChain tokenises with OpenAI's `cl100k_base`, whose ids for text end below this one.
const OPENAI_TOKENS: Token = 100_256;
/// These ids of `cl100k_base` are bytes from the middle of a character, so no text begins with one.
/// BERT's `[CLS]` is among them.
const OPENAI_CONTINUATIONS: RangeInclusive<Token> = 94..=123;

impl PromptBuilder<'_> {
    pub(super) fn raw(&self, param: String, text: String) -> Result<Prompt, Refusal> {
        let mut tokens = self.tokenize(&text);
        tokens.splice(..0, self.missing_bos(&tokens));
        Ok(Prompt { tokens: not_empty(param, tokens)?, text, ..Prompt::default() })
    }

    pub(super) fn with_grammar(&self, input: PromptInput, grammar: String) -> Result<Prompt, Refusal> {
        let mut prompt = self.prompt(input)?;
        let rule = format::rule_of_text(&Answer::Grammar(grammar), self.model, &mut prompt)?;
        prompt.format.constraint = rule.map(|rule| Constraint::new(Vec::new(), rule));
        Ok(prompt)
    }

    /// The service has checked `width` against the model's. No cache is asked for such a prompt, so all of
    /// its stand-ins are the same.
    pub(super) fn vectors(&self, param: &str, values: Bytes, width: usize) -> Result<Prompt, Refusal> {
        let refuse = |cause: String| Err(Refusal::new(param, format!("`{param}` {cause}")));
        let row_bytes = width * size_of::<f32>();
        if values.is_empty() || !values.len().is_multiple_of(row_bytes) {
            let length = values.len();
            return refuse(format!("has {length} bytes, and needs one or more vectors of {row_bytes} bytes"));
        }
        let tokens = vec![-1; values.len() / row_bytes];
        let signal = Signal { size: None, data: values, is_encoded: true };
        if !signal.samples().iter().all(|value| value.is_finite()) {
            return refuse("has a value that is infinite or not a number".into());
        }
        let spans = vec![Span { tokens: 0..tokens.len(), signal: 0, piece: 0 }];
        Ok(Prompt { tokens, media: Media { signals: vec![signal], spans }, ..Prompt::default() })
    }

    pub(super) fn plain(&self, param: String, text: &str) -> Result<Prompt, Refusal> {
        let tokens = self.model.vocab().tokenize(text.as_bytes(), true, false);
        Ok(Prompt {
            tokens: not_empty(param, tokens.iter().map(|token| token.0).collect())?,
            ..Prompt::default()
        })
    }

    pub(super) fn prediction(&self, text: &str) -> Prompt {
        Prompt { tokens: self.tokenize_text(text, true), ..Prompt::default() }
    }

    /// Takes tokens as the model's own only if they cannot be OpenAI's, which would embed as nonsense.
    pub(super) fn recognised(&self, param: String, tokens: Vec<Token>) -> Result<Prompt, Refusal> {
        let is_telling = |added: &Token| {
            *added >= OPENAI_TOKENS || OPENAI_CONTINUATIONS.contains(added) && tokens.first() == Some(added)
        };
        if self.is_framed(&tokens) && self.frame().iter().any(is_telling) {
            return self.given(param, tokens);
        }
        let cause = format!(
            "`{param}` has token ids that may be OpenAI's, which mean nothing to this model. Send the text; \
             in LangChain, set `check_embedding_ctx_length=False`. If they are this model's own, set \
             `model_token_ids` to true"
        );
        Err(Refusal::new(param, cause))
    }

    pub(super) fn given(&self, param: String, tokens: Vec<Token>) -> Result<Prompt, Refusal> {
        if self.model.pooling().is_some() && !self.is_framed(&tokens) {
            let cause =
                format!("`{param}` lacks the tokens that this model puts around a text, {:?}", self.frame());
            return Err(Refusal::new(param, cause));
        }
        let Prompt { tokens, text, .. } = self.decode(&param, tokens)?;
        Ok(Prompt { tokens: not_empty(param, tokens)?, text, ..Prompt::default() })
    }

    pub(super) fn encode(&self, text: &str, adds_special: bool, parses_special: bool) -> Prompt {
        let mut tokens = if parses_special { self.tokenize(text) } else { self.tokenize_text(text, true) };
        if adds_special {
            let frame = self.frame();
            let (before, after) =
                frame.split_at(usize::from(self.model.vocab().should_add_bos()).min(frame.len()));
            tokens = [before, &tokens, after].concat();
        }
        Prompt { tokens, ..Prompt::default() }
    }

    pub(super) fn decode(&self, param: &str, tokens: Vec<Token>) -> Result<Prompt, Refusal> {
        let size = self.model.n_vocab();
        if let Some(token) = tokens.iter().find(|token| !(0..size).contains(*token)) {
            return Err(Refusal::new(
                param,
                format!("`{param}` has token {token}, and the model has {size}"),
            ));
        }
        let vocabulary = self.model.vocab();
        let pieces = Vec::from_iter(
            tokens.iter().map(|&token| vocabulary.token_to_piece(LlamaToken(token), true, None)),
        );
        let text = String::from_utf8_lossy(&pieces.concat()).into_owned();
        Ok(Prompt { tokens, text, pieces, ..Prompt::default() })
    }

    /// The tokens that the tokenizer adds to any text.
    pub(super) fn frame(&self) -> Vec<Token> {
        self.model.vocab().tokenize(b"", true, false).iter().map(|token| token.0).collect()
    }

    fn is_framed(&self, tokens: &[Token]) -> bool {
        self.frame().iter().all(|added| [tokens.first(), tokens.last()].contains(&Some(added)))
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
