//! A model's tokens. llama.cpp holds them for both runtimes.

use llama_cpp_2::token::LlamaToken;

use crate::{llama::Model, protocol::Token};

pub(super) struct Vocabulary<'model> {
    model: &'model Model,
    end_tokens: Vec<Token>,
    suppressed: Vec<Token>,
}

impl<'model> Vocabulary<'model> {
    pub(super) fn new(model: &'model Model) -> Self {
        let vocabulary = model.vocab();
        let suppressed = vocabulary.suppress_tokens().iter().map(|token| token.0);
        Self {
            model,
            suppressed: suppressed.filter(|token| (0..model.n_vocab()).contains(token)).collect(),
            end_tokens: vocabulary
                .tokens()
                .filter(|&token| vocabulary.is_eog(token))
                .map(|token| token.0)
                .collect(),
        }
    }

    pub(super) fn with_end_tokens(mut self, more: &[Token]) -> Self {
        let known = 0..self.model.n_vocab();
        self.end_tokens.extend(more.iter().filter(|token| known.contains(token)));
        self
    }

    pub(super) fn size(&self) -> usize {
        self.model.n_vocab() as usize
    }

    pub(super) fn tokenize(&self, text: &str) -> Vec<Token> {
        self.model.vocab().tokenize(text.as_bytes(), true, false).iter().map(|token| token.0).collect()
    }

    pub(super) fn piece(&self, token: Token) -> Vec<u8> {
        self.model.vocab().token_to_piece(LlamaToken(token), false, None)
    }

    pub(super) fn spelling(&self, token: Token) -> Vec<u8> {
        self.model.vocab().token_to_piece(LlamaToken(token), true, None)
    }

    pub(super) fn suppressed(&self) -> &[Token] {
        &self.suppressed
    }

    pub(super) fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }
}
