//! The terminal chat of `infer` and `run`. Each of them has its own way to get a reply.

mod conversation;
mod options;
mod printer;

pub(super) use self::{
    conversation::chat,
    options::ChatOptions,
    printer::{Printer, Summary},
};
