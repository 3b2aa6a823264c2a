//! How large a request may be. docs/limits.md states each.

use super::error::ApiError;

pub(super) const BODY_BYTES: usize = 32 << 20;
/// Of all the requests whose answers have not begun.
pub(super) const BYTES_IN_FLIGHT: usize = 8 * BODY_BYTES;
/// In bytes a second, on average, once `--client-timeout` is used up.
pub(super) const SLOWEST_BODY: usize = 16 << 10;
pub(super) const NESTING: usize = 100;
/// Parsed, a value of two bytes takes up to a hundred times that.
pub(super) const JSON_VALUES: usize = 1 << 21;
pub(super) const MESSAGES: usize = 10_000;
pub(super) const TOOLS: usize = 1024;
/// Of one schema or grammar, and of all tools' schemas together.
pub(super) const SCHEMA_BYTES: usize = 1 << 20;
pub(super) const STOPS: usize = 64;
pub(super) const STOP_BYTES: usize = 1024;
/// Of all prompts together.
pub(super) const CHOICES: usize = 128;
pub(super) const ATTACHMENTS: usize = 256;

pub(super) fn at_most(param: &str, count: usize, limit: usize, unit: &str) -> Result<(), ApiError> {
    if count > limit {
        let complaint = format_args!("has {count} {unit}, and the limit is {limit}");
        return Err(ApiError::invalid(param, complaint).coded("limit_exceeded"));
    }
    Ok(())
}
