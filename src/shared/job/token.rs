//! The unit in which a model reads and writes text.

/// An index into a model's vocabulary.
pub type Token = i32;
