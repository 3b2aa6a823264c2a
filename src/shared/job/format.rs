//! The format of a reply: what constrains the model to it, and how its parts are told apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Token;

/// Stands for the text of a reply that the client began, wherever a template or its parser would read that.
pub(crate) const BEGUN: char = '\u{2}';

/// The default is free text, passed on as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReplyFormat {
    pub constraint: Option<Constraint>,
    /// llama.cpp's parser for the template's markup, as the shim saved it.
    pub syntax: Option<String>,
    /// If the reply's calls are [generic](super::generic_call), the texts of which one opens each.
    pub call_openers: Vec<String>,
    /// Control tokens that are part of that markup, with their text. Others have none.
    pub markers: Vec<(Token, String)>,
    pub strict_schemas: StrictSchemas,
    /// Whether the client sees the reply as it grows. Otherwise it is parsed once, at its end.
    pub is_streamed: bool,
}

impl ReplyFormat {
    /// Whether the reply has parts to tell apart.
    pub(crate) fn has_markup(&self) -> bool {
        self.syntax.is_some() || !self.call_openers.is_empty()
    }
}

/// The JSON schemas that a finished reply validates against. A reply that does not is a failure.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StrictSchemas {
    pub content: Option<String>,
    /// The schema of each strict tool, by its name.
    pub arguments: BTreeMap<String, String>,
}

/// What a reply must be: first the `prefix`, and then text that the `rule` allows. A lazy grammar is shown
/// the forced tokens of the prefix too, as they may wake it, but never the reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Constraint {
    pub prefix: Vec<ForcedPrefix>,
    pub rule: Rule,
    /// The constraint for tool calls. It replaces `rule` if the answer opens with the first token of its prefix.
    pub calls: Option<Box<Constraint>>,
}

impl Constraint {
    pub(crate) fn new(prefix: Vec<ForcedPrefix>, rule: Rule) -> Self {
        Self { prefix, rule, calls: None }
    }
}

/// One part of what a reply must begin with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ForcedPrefix {
    Forced(Token),
    /// Free text up to one of the `ends`, if the reply goes on with `start`, which may be empty.
    Reasoning {
        start: String,
        ends: Vec<String>,
        /// After so many tokens, these are forced in order to end it.
        budget: Option<(usize, Vec<Token>)>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rule {
    /// Any text.
    Free,
    Guided(Guide),
    Grammar(Gbnf),
    GenericCalls(GenericCalls),
}

/// What llguidance compiles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Guide {
    /// A JSON schema, with llguidance's options in it.
    Schema(String),
    Regex(String),
    Lark(String),
}

/// Free text, and then any number of [generic calls](super::generic_call).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GenericCalls {
    /// Each text that opens a call, with its tokens. The first is the usual one.
    pub openers: Vec<(String, Vec<Token>)>,
    /// What follows an opener.
    pub body: Guide,
    pub closing: Vec<Token>,
    /// End the reply after one call.
    pub is_single: bool,
}

/// llama.cpp's grammar for calls in a model's own syntax.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gbnf {
    pub text: String,
    /// If there are any, the grammar is lazy: it binds from where one of these patterns first matches.
    pub triggers: Vec<String>,
    /// The end of the prompt, if the grammar begins there.
    pub primer: Vec<Token>,
    /// End the reply as soon as it is whole. Some families' grammars allow a second call whatever they are told.
    pub is_single: bool,
}

/// A piece of a reply. Texts are never empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// More of the answer.
    Content(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// Begins the next call, of the tool of this name.
    Call(String),
    /// Goes on with the arguments of the call at this index.
    Arguments(usize, String),
}
