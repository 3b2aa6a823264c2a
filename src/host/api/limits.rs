//! How large a request may be. docs/reference/limits.md states each.

pub(crate) const BODY_BYTES: usize = 32 << 20;
/// Of all the requests whose answers have not begun.
pub(crate) const BYTES_IN_FLIGHT: usize = 8 * BODY_BYTES;
/// In bytes a second, on average, once `--client-timeout` is used up.
pub(crate) const SLOWEST_BODY: usize = 16 << 10;
pub(crate) const NESTING: usize = 100;
/// Parsed, a value of two bytes takes up to a hundred times that.
pub(crate) const JSON_VALUES: usize = 1 << 21;
pub(crate) const MESSAGES: usize = 10_000;
/// Texts to embed, or documents to score.
pub(crate) const EMBEDDING_INPUTS: usize = 2048;
pub(crate) const QUESTIONS: usize = 400;
/// Of one question.
pub(crate) const OPTIONS: usize = 255;
pub(crate) const TOOLS: usize = 1024;
/// Of one schema or grammar, and of all tools' schemas together.
pub(crate) const SCHEMA_BYTES: usize = 1 << 20;

pub(crate) const ATTACHMENTS: usize = 256;
