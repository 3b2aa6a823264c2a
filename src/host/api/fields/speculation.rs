//! The fields about speculative decoding, which requests for text and benchmarks both have.

use crate::host::{
    error::{Error, within},
    registry::SpeculationChoice,
};

/// An empty text or a 0 chooses nothing. `param` is the route's name for `draft_p_min`.
pub(crate) fn read(
    spec_type: Option<String>,
    draft_model: Option<String>,
    draft_tokens: Option<i64>,
    draft_min: Option<i64>,
    (param, draft_p_min): (&str, Option<f32>),
) -> Result<SpeculationChoice, Error> {
    let positive = |count: Option<i64>| count?.try_into().ok().filter(|&count| count > 0);
    let draft_p_min = within(param, draft_p_min.map(|chance| chance.max(0.0)), 0.0..=1.0, 0.0)?;
    let choice = SpeculationChoice {
        spec_type: spec_type.filter(|kind| !kind.is_empty()),
        draft_model: draft_model.filter(|model| !model.is_empty()),
        draft_tokens: positive(draft_tokens),
        draft_min: positive(draft_min),
        draft_p_min: Some(draft_p_min).filter(|&chance| chance > 0.0),
    };
    choice.checked()
}
