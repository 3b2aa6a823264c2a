//! Multiplies each expert's result by the router's weight for it. ggml does that one float at a time.

use crate::executor::{Shared, Team};

/// Multiplies each row of `width` floats by its factor. Without `input`, the rows are in `output` already.
///
/// # Safety
///
/// The whole team makes this call, each member once.
pub unsafe fn weigh_rows(
    input: Option<&[f32]>,
    factors: &[f32],
    width: usize,
    output: Shared<f32>,
    team: &Team,
) {
    for index in team.share(factors.len()) {
        // SAFETY: the row is this member's.
        let row = unsafe { output.part(index * width, width) };
        if let Some(input) = input {
            row.copy_from_slice(&input[index * width..][..width]);
        }
        for value in row {
            *value *= factors[index];
        }
    }
}
