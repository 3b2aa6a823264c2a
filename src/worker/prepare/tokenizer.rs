//! A bundle's `tokenizer.json`, run by Hugging Face's own library. llama.cpp has only a fixed set of
//! ways to split text, and those of some bundles, such as Falcon's, are not among them.

use anyhow::{Result, anyhow};
use tokenizers::{
    AddedVocabulary, Model, OffsetReferential, OffsetType, PreTokenizer, PreTokenizerWrapper, Tokenizer,
    pre_tokenizers::metaspace::PrependScheme,
};

use super::control::ControlToken;
use crate::shared::{
    job::Token,
    store::{Bundle, bundle::TOKENIZER},
    text_file,
};

pub(super) struct BundleTokenizer {
    tokenizer: Tokenizer,
    /// The added tokens, of which the control tokens are not looked for.
    without_control: AddedVocabulary,
    /// What splits a text that does not begin the prompt.
    later_splitter: Option<PreTokenizerWrapper>,
    /// A tokenizer that several models share may have tokens that this one has no row for.
    size: u32,
}

impl BundleTokenizer {
    /// `control` is told which of its tokens strip white space, which only this file says.
    pub(super) fn open(bundle: &Bundle, control: &mut [ControlToken]) -> Result<Self> {
        let path = bundle.dir.join(TOKENIZER);
        let unreadable = |error| anyhow!("{}: {error}", path.display());
        let tokenizer: Tokenizer = text_file::read(&path)?.parse().map_err(unreadable)?;
        let added = tokenizer.get_added_tokens_decoder();
        let size = bundle.vocabulary_size();
        let mut hidden =
            Vec::from_iter(added.iter().filter(|(id, _)| **id >= size).map(|(_, token)| token.clone()));
        for token in control {
            if let Some(own) = added.get(&token.id.cast_unsigned()) {
                token.strips_left = own.lstrip;
                token.strips_right = own.rstrip;
                hidden.push(own.clone());
            }
        }
        let mut without_control = tokenizer.get_added_vocabulary().clone();
        let special = hidden.into_iter().map(|token| token.special(true));
        without_control
            .add_special_tokens(special, tokenizer.get_model(), tokenizer.get_normalizer())
            .map_err(unreadable)?;
        without_control.set_encode_special_tokens(true);

        let mut later_splitter = tokenizer.get_pre_tokenizer().cloned();
        if let Some(PreTokenizerWrapper::Metaspace(spaces)) = &mut later_splitter
            && spaces.get_prepend_scheme() == PrependScheme::First
        {
            spaces.set_prepend_scheme(PrependScheme::Never);
        }
        Ok(Self { tokenizer, without_control, later_splitter, size })
    }

    /// The tokens of a text in which control tokens stay text. Some tokenizers put a space before a prompt's first.
    pub(super) fn text(&self, text: &str, is_first: bool) -> Vec<Token> {
        let splitter =
            if is_first { self.tokenizer.get_pre_tokenizer() } else { self.later_splitter.as_ref() };
        self.encode(text, &self.without_control, splitter)
    }

    /// The tokens of a text in which control tokens count as such.
    pub(super) fn markup(&self, markup: &str) -> Vec<Token> {
        self.encode(markup, self.tokenizer.get_added_vocabulary(), self.tokenizer.get_pre_tokenizer())
    }

    fn encode(
        &self,
        text: &str,
        added: &AddedVocabulary,
        splitter: Option<&PreTokenizerWrapper>,
    ) -> Vec<Token> {
        const TOTAL: &str = "a tokenizer with a token for every byte takes any text";
        let mut parts = added.extract_and_normalize(self.tokenizer.get_normalizer(), text);
        if let Some(splitter) = splitter {
            splitter.pre_tokenize(&mut parts).expect(TOTAL);
        }
        parts.tokenize(|part| self.tokenizer.get_model().tokenize(part.get())).expect(TOTAL);
        let parts = parts.get_splits(OffsetReferential::Normalized, OffsetType::None);
        let ids = parts.into_iter().flat_map(|(.., tokens)| tokens.iter().flatten()).map(|token| token.id);
        ids.filter(|&id| id < self.size).map(u32::cast_signed).collect()
    }
}
