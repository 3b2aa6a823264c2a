//! The precision of an import that names none. docs/reference/performance.md has the measurements behind it.

use super::variant;

/// Four bits change up to one in five of the likeliest tokens of a model with fewer weights than this.
/// A larger model suffers less, and is the one for which memory is short.
const SMALL_MODEL: u64 = 3_000_000_000;

/// An embedding model is small, and a coarser type would move its vectors.
pub(crate) const FOR_EMBEDDINGS: &str = "F16";

/// Every image passes through a projector, which is small beside its model.
pub(crate) const FOR_PROJECTORS: &str = "F16";

/// The default precision of a model that generates text, by its number of weights.
pub(crate) fn for_text(weights: u64) -> &'static str {
    if weights < SMALL_MODEL { "Q8_0" } else { "Q4_0" }
}

/// Whether a file of this quantisation and size is a small model with fewer bits than it needs.
pub(crate) fn is_too_coarse(quant: &str, size: u64) -> bool {
    variant::bits(quant) < 8 && variant::weights(quant, size) < SMALL_MODEL
}
