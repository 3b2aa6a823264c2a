//! A query and a document, as the one prompt that a reranker scores.

use llama_cpp_2::token::LlamaToken;

use super::builder::PromptBuilder;
use crate::shared::job::{Prompt, Refusal, Token};

impl PromptBuilder<'_> {
    pub(super) fn pair(&self, query: &str, document: &str, context: usize) -> Result<Prompt, Refusal> {
        let [before, between, after] = self.pair_frame().ok_or_else(|| {
            Refusal::new("model", "the reranker has neither a `rerank` template nor tokens that end a text")
        })?;
        let room = context.checked_sub(before.len() + between.len() + after.len()).filter(|&room| room >= 2);
        let room =
            room.ok_or_else(|| Refusal::new("nctx", "`nctx` leaves no room for a query and a document"))?;
        let [mut query, mut document] = [query, document].map(|text| self.tokenize_text(text, true));
        let mut warnings = Vec::new();
        if query.len() + document.len() > room {
            // As in sentence-transformers, the longer text loses its end.
            query.truncate(room.saturating_sub(document.len()).max(room / 2));
            document.truncate(room - query.len());
            warnings
                .push(format!("a query and a document were cut to the model's context of {context} tokens"));
        }
        Ok(Prompt {
            tokens: [before, query, between, document, after].concat(),
            warnings,
            ..Prompt::default()
        })
    }

    /// The tokens before the query, between the two texts, and after the document.
    fn pair_frame(&self) -> Option<[Vec<Token>; 3]> {
        if let Ok(template) = self.model.meta_val_str("tokenizer.chat_template.rerank") {
            let (before, rest) = template.split_once("{query}")?;
            let (between, after) = rest.split_once("{document}")?;
            return Some([before, between, after].map(|markup| self.tokenize(markup)));
        }
        let frame = self.frame();
        let (&end, before) = frame.split_last()?;
        // RoBERTa, whose end token this is, has it twice between two texts.
        let is_doubled = self.model.vocab().token_to_piece(LlamaToken(end), true, None) == b"</s>";
        Some([before.into(), vec![end; 1 + usize::from(is_doubled)], vec![end]])
    }
}
