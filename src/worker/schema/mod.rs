//! JSON schemas and grammars: holding a reply to one, and checking the result.
//!
//! A response format or a grammar is enforced by llguidance. So are a tool's parameters where llama.cpp's grammars
//! fall short. Neither is exact, so a finished reply is also validated.

mod calendar;
mod document;
mod gbnf;
mod guided;
mod matcher;
mod parameters;
mod pattern;
mod tidy;
mod validator;
mod walk;

#[cfg(any(test, feature = "fuzz"))]
pub(crate) use self::walk::visit_all;
pub(crate) use self::{
    gbnf::guide_of_gbnf,
    guided::Guided,
    matcher::{GUIDE_STACK, Matchers, check, token_trie},
    parameters::{LOOSENINGS, Lowered, put_required_first},
    tidy::tidy,
    validator::Validator,
};
