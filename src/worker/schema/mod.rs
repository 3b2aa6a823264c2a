//! JSON schemas: holding a reply to one, and checking the result.
//!
//! A response format is enforced by llguidance, and a tool's parameters by llama.cpp's grammars.
//! Neither is exact, so a finished reply is also validated.

mod calendar;
mod document;
mod matcher;
mod parameters;
mod validator;
mod walk;

pub(crate) use self::{
    matcher::{Schemas, check, token_trie},
    parameters::{LOOSENINGS, Lowered, put_required_first},
    validator::Validator,
};
