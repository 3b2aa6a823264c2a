//! What the importers of models that generate text have in common.

use super::{
    Checkpoint, ModelConfig,
    conversion::{Conversion, Placements},
    gguf,
    rope::Rope,
    vocabulary,
};
use crate::shared::store::{StoreError, precision};

/// What sets one architecture apart.
pub(super) struct Architecture {
    /// GGUF's name for it.
    pub name: &'static str,
    /// Keys that follow `<name>.`, beyond those of every transformer.
    pub parameters: gguf::Metadata,
    pub place: fn(&ModelConfig, &str) -> Option<Placements>,
}

pub(super) fn plan(
    checkpoint: &Checkpoint,
    config: ModelConfig,
    architecture: Architecture,
) -> Result<Conversion, StoreError> {
    let rope = Rope::of(&config)?;
    Ok(Conversion {
        architecture: architecture.name,
        usual_quant: precision::for_text(config.weights()),
        parameters: [config.parameters(), rope.parameters, architecture.parameters].concat(),
        vocabulary: vocabulary::read(checkpoint, config.vocab_size, &config.rest)?,
        computed: Vec::from_iter(rope.factors.map(|factors| ("rope_freqs.weight", factors))),
        place: Box::new(move |name| (architecture.place)(&config, name)),
        norm_offset: 0.0,
        // A mixture's router is never quantised, and its choice of experts is delicate.
        element: |name| name.ends_with("ffn_gate_inp.weight").then_some(gguf::Element::F32),
    })
}
