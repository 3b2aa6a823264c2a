//! A model's tokens. llama.cpp holds them for both runtimes.

use llama_cpp_2::token::LlamaToken;

use crate::{shared::job::Token, worker::llama::GgufModel};

/// What generation needs to know of a model's tokens.
pub(crate) trait Vocabulary {
    /// The bytes that a token adds to a reply. They need not be whole characters, and a control token has none.
    fn piece(&self, token: Token) -> Vec<u8>;

    /// The bytes of any token, a control token included.
    fn spelling(&self, token: Token) -> Vec<u8>;

    /// The tokens with which the model ends a reply.
    fn end_tokens(&self) -> &[Token];

    /// The tokens that the model's file says are never to be sampled.
    fn suppressed_tokens(&self) -> &[Token];
}

pub(crate) struct GgufVocabulary<'model> {
    model: &'model GgufModel,
    end_tokens: Vec<Token>,
    suppressed: Vec<Token>,
}

impl<'model> GgufVocabulary<'model> {
    /// Its end tokens are those that llama.cpp knows, and then `more_ends`.
    pub(super) fn new(model: &'model GgufModel, more_ends: &[Token]) -> Self {
        let vocabulary = model.vocab();
        let known = 0..model.n_vocab();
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
}

impl Vocabulary for GgufVocabulary<'_> {
    fn piece(&self, token: Token) -> Vec<u8> {
        self.model.vocab().token_to_piece(LlamaToken(token), false, None)
    }

    fn spelling(&self, token: Token) -> Vec<u8> {
        self.model.vocab().token_to_piece(LlamaToken(token), true, None)
    }

    fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }

    fn suppressed_tokens(&self) -> &[Token] {
        &self.suppressed
    }
}
