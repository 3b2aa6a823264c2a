//! Prompts that have the model fill in a gap: the text before it, the text after it, and then the middle.

use super::builder::PromptBuilder;
use crate::shared::job::{Infill, Prompt, Refusal, Token};

impl PromptBuilder<'_> {
    /// The tokens that come before the prefix, the suffix and the middle, if the model has all three.
    pub(super) fn infill_tokens(&self) -> Option<[Token; 3]> {
        let vocabulary = self.model.vocab();
        let tokens = [vocabulary.fim_pre(), vocabulary.fim_suf(), vocabulary.fim_mid()].map(|token| token.0);
        tokens.iter().all(|&token| token >= 0).then_some(tokens)
    }

    pub(super) fn infill(&self, Infill { param, prefix, suffix, files }: Infill) -> Result<Prompt, Refusal> {
        let [before, after, middle] = self.infill_tokens().ok_or_else(|| {
            Refusal::new(
                &param,
                format!("`{param}` needs a model that has tokens for filling in, and this one has none"),
            )
        })?;
        let mut tokens = Vec::from_iter(self.missing_bos(&[]));
        let mut add = |marker: Option<Token>, text: &str| {
            tokens.extend(marker);
            tokens.extend(self.tokenize_text(text, false));
        };
        // Models that were trained on whole repositories have a token that begins each file.
        let separator = Some(self.model.vocab().fim_sep().0).filter(|&token| token >= 0);
        for (name, text) in &files {
            add(separator, &format!("{name}\n{text}\n"));
        }
        if !files.is_empty() {
            add(separator, "\n");
        }
        add(Some(before), &prefix);
        add(Some(after), &suffix);
        add(Some(middle), "");
        Ok(Prompt { tokens, text: prefix, ..Prompt::default() })
    }
}
