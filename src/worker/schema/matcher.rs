//! Compiles schemas, regular expressions and grammars with llguidance.

use std::{
    sync::{Arc, LazyLock},
    thread,
};

use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie},
};

use crate::{
    shared::job::{Guide, Token},
    worker::llama::GgufModel,
};

/// The stack that a thread needs to compile any guide that passed its [`check`].
pub(crate) const GUIDE_STACK: usize = 16 << 20;

/// A model's tokens, by their text. It takes a moment to make, and there must be an end token.
pub(crate) fn token_trie(model: &GgufModel, end_tokens: &[Token]) -> anyhow::Result<TokEnv> {
    let vocabulary = model.vocab();
    // Markers such as `</think>` are kept out, even of strings: the reply's parser would act on them.
    let word = |token: LlamaToken| {
        let is_marker =
            vocabulary.attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::UserDefined);
        match vocabulary.token_to_piece(token, false, None) {
            piece
                if piece.is_empty()
                    || end_tokens.contains(&token.0)
                    || is_marker && piece.starts_with(b"<") =>
            {
                [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<[{}]>", token.0).as_bytes()].concat()
            }
            piece => piece,
        }
    };
    let words: Vec<Vec<u8>> = vocabulary.tokens().map(word).collect();
    let ends: Vec<u32> = end_tokens.iter().map(|&token| token as u32).collect();
    let end = *ends.first().ok_or_else(|| anyhow::anyhow!("the model has no end token"))?;
    let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end), &words).with_eos_tokens(&ends);
    Ok(Arc::new(ApproximateTokEnv::new(trie)))
}

/// Compiles guides for one vocabulary.
pub(crate) struct Matchers(ParserFactory);

impl Matchers {
    pub(crate) fn new(tokens: &TokEnv) -> anyhow::Result<Self> {
        // With no slices of the vocabulary: they are slow to make, and speed up only masks, which are rare.
        let mut factory = ParserFactory::new(tokens, Default::default(), &[])?;
        factory.quiet();
        // The defaults are for a mask that a whole batch waits for, and a long `enum` or a grammar with a lexeme
        // for each character is beyond them. These still end a mask within seconds.
        let limits = factory.limits_mut();
        limits.max_items_in_row = 200_000;
        limits.step_max_items = 20_000_000;
        limits.step_lexer_fuel = 20_000_000;
        // An error would otherwise hold the whole grammar, and the reply so far.
        limits.verbose_errors = false;
        Ok(Self(factory))
    }

    pub(crate) fn compile(&self, guide: &Guide) -> anyhow::Result<Matcher> {
        let grammar = match guide {
            Guide::Schema(schema) => TopLevelGrammar::from_json_schema(schema.parse()?),
            Guide::Regex(regex) => TopLevelGrammar::from_regex(regex),
            Guide::Lark(lark) => TopLevelGrammar::from_lark(lark.clone()),
        };
        match self.0.create_parser(grammar) {
            Ok(parser) => Ok(Matcher::new(Ok(parser))),
            // llguidance asserts that its symbols fit 16 bits, and gives the panic with its backtrace.
            Err(error) if error.to_string().starts_with("panic") => anyhow::bail!("it is too complex"),
            Err(error) => Err(error),
        }
    }
}

static BYTES: LazyLock<Matchers> =
    LazyLock::new(|| Matchers::new(&ApproximateTokEnv::single_byte_env()).expect("bytes are a vocabulary"));

/// Finds out whether a guide compiles, and whether any text can begin under it.
pub(crate) fn check(guide: &Guide) -> anyhow::Result<()> {
    let check = || {
        // The error of a mask is a dump of llguidance's state.
        BYTES
            .compile(guide)?
            .compute_mask_or_eos()
            .map(drop)
            .map_err(|_| anyhow::anyhow!("it allows no text"))
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(GUIDE_STACK).spawn_scoped(scope, check)?;
        thread.join().map_err(|_| anyhow::anyhow!("it cannot be compiled"))?
    })
}

/// Whether this is a whole text under the guide.
#[cfg(test)]
pub(super) fn allows(guide: &Guide, text: &str) -> bool {
    let follow = || {
        let mut matcher = BYTES.compile(guide).unwrap();
        text.bytes().all(|byte| matcher.consume_token(byte.into()).is_ok()) && matcher.is_accepting().unwrap()
    };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(GUIDE_STACK).spawn_scoped(scope, follow).unwrap().join().unwrap()
    })
}
