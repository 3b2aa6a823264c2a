//! Holds a reply to the GBNF grammar that llama.cpp made for its tools, with llama.cpp's sampler.

use std::{ptr, ptr::NonNull};

use llama_cpp_sys_2 as sys;

use super::{GgufModel, LlamaError, error::c_string, log, shim};
use crate::shared::job::{Gbnf, Token};

pub(crate) struct Grammar<'model> {
    raw: NonNull<sys::llama_sampler>,
    model: &'model GgufModel,
}

impl<'model> Grammar<'model> {
    pub(crate) fn new(model: &'model GgufModel, gbnf: &Gbnf) -> Result<Self, LlamaError> {
        let text = c_string(&gbnf.text)?;
        let triggers = gbnf.triggers.iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let mut patterns: Vec<_> = triggers.iter().map(|pattern| pattern.as_ptr()).collect();
        // SAFETY: the strings outlive the call, and the model the sampler, by the lifetime.
        let new = || unsafe {
            let vocabulary = sys::llama_model_get_vocab(model.as_ptr());
            let text = text.as_ptr();
            let root = c"root".as_ptr();
            NonNull::new(match patterns.len() {
                0 => sys::llama_sampler_init_grammar(vocabulary, text, root),
                count => sys::llama_sampler_init_grammar_lazy_patterns(
                    vocabulary,
                    text,
                    root,
                    patterns.as_mut_ptr(),
                    count,
                    ptr::null(),
                    0,
                ),
            })
        };
        let mut grammar = Self { raw: log::explained(new)?, model };
        for &token in &gbnf.primer {
            grammar.accept(token)?;
        }
        Ok(grammar)
    }

    /// This is far cheaper than [`Self::restrict`], which tries every token.
    pub(crate) fn allows(&mut self, token: Token) -> bool {
        self.filter([token]).all(|allowed| allowed)
    }

    pub(crate) fn restrict(&mut self, logits: &mut [f32]) {
        for (allowed, logit) in self.filter(0..logits.len() as Token).zip(logits) {
            if !allowed {
                *logit = f32::NEG_INFINITY;
            }
        }
    }

    /// The one of these tokens that it allows, if it allows no other of them.
    pub(crate) fn sole_choice(&mut self, tokens: &[Token]) -> Option<Token> {
        let mut allowed = self.filter(tokens.iter().copied()).zip(tokens).filter(|(allowed, _)| *allowed);
        allowed.next().filter(|_| allowed.next().is_none()).map(|(_, &token)| token)
    }

    /// A copy that goes its own way from here.
    pub(crate) fn fork(&self) -> Option<Self> {
        // SAFETY: the sampler is alive, and a grammar's can be cloned.
        let raw = NonNull::new(unsafe { sys::llama_sampler_clone(self.raw.as_ptr()) })?;
        Some(Self { raw, model: self.model })
    }

    /// An end token that the grammar does not allow would abort the process.
    pub(crate) fn accept(&mut self, token: Token) -> Result<(), LlamaError> {
        if !self.allows(token) {
            return Err(LlamaError("the grammar does not allow the template's own text".into()));
        }
        // SAFETY: the sampler is alive, and allows the token.
        shim::call(|sink| unsafe { shim::snapserve_accept(self.raw.as_ptr(), token, sink) }).map(drop)
    }

    fn filter(&mut self, tokens: impl IntoIterator<Item = Token>) -> impl Iterator<Item = bool> {
        let mut data: Vec<_> =
            tokens.into_iter().map(|id| sys::llama_token_data { id, logit: 0.0, p: 0.0 }).collect();
        let known = 0..self.model.n_vocab();
        assert!(data.iter().all(|candidate| known.contains(&candidate.id)), "a token is not the model's");
        let mut array = sys::llama_token_data_array {
            data: data.as_mut_ptr(),
            size: data.len(),
            selected: -1,
            sorted: false,
        };
        // SAFETY: the array is the vector's, which the sampler only writes logits to. The tokens are the model's.
        unsafe { sys::llama_sampler_apply(self.raw.as_ptr(), &mut array) };
        data.into_iter().map(|candidate| candidate.logit == 0.0)
    }
}

impl Drop for Grammar<'_> {
    fn drop(&mut self) {
        // SAFETY: the sampler is ours, and nothing uses it after this.
        unsafe { sys::llama_sampler_free(self.raw.as_ptr()) };
    }
}
