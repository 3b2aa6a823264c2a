//! A model's tokens. llama.cpp holds them for both runtimes.

use llama_cpp_2::token::LlamaToken;

use crate::{shared::job::Token, worker::llama::Model};

pub(super) struct Vocabulary<'model> {
    model: &'model Model,
    end_tokens: Vec<Token>,
    suppressed: Vec<Token>,
}

impl<'model> Vocabulary<'model> {
    /// Its end tokens are those that llama.cpp knows, and then `more_ends`.
    pub(super) fn new(model: &'model Model, more_ends: &[Token]) -> Self {
        let (vocabulary, known) = (model.vocab(), 0..model.n_vocab());
        let suppressed = vocabulary.suppress_tokens().iter().map(|token| token.0);
        let ends = vocabulary.tokens().filter(|&token| vocabulary.is_eog(token)).map(|token| token.0);
        let more_ends = more_ends
            .iter()
            .copied()
            .filter(|&token| known.contains(&token) && !vocabulary.is_eog(LlamaToken(token)));
        Self {
            model,
            suppressed: suppressed.filter(|token| known.contains(token)).collect(),
            end_tokens: ends.chain(more_ends).collect(),
        }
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
