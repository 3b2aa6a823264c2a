//! Writes a checkpoint's tensors and settings as one unquantised GGUF file.

use std::path::Path;

use super::{
    checkpoint::Checkpoint,
    error::cannot_import,
    gguf::{self, Element, Metadata, Value},
    weights::{Rows, Weights},
};
use crate::{
    shared::{
        ipc::PullStage,
        store::{StoreError, error::At},
    },
    worker::fetch::progress,
};

/// How a checkpoint becomes one GGUF file.
pub(super) struct Conversion {
    pub architecture: &'static str,
    /// The precision that it gets unless another is named.
    pub usual_quant: &'static str,
    /// Keys that follow `<architecture>.`.
    pub parameters: Metadata,
    pub vocabulary: Metadata,
    /// Vectors that the checkpoint does not hold, by name.
    pub computed: Vec<(&'static str, Vec<f32>)>,
    pub place: Place,
    /// The type of a GGUF matrix, if it is not to be the checkpoint's.
    pub element: fn(&str) -> Option<Element>,
    /// What is added to each weight of a norm.
    pub norm_offset: f32,
}

/// The GGUF tensors that a checkpoint's tensor becomes; `None` for one that is not known.
pub(super) type Place = Box<dyn Fn(&str) -> Option<Placements>>;
pub(super) type Placements = Vec<(String, Rows)>;

impl Conversion {
    pub(super) fn write(
        &self,
        checkpoint: &Checkpoint,
        (kind, name): (&str, &str),
        more: Metadata,
        output: &Path,
    ) -> Result<(), StoreError> {
        let mut tensors = Vec::from_iter(
            self.computed.iter().map(|(name, values)| gguf::Tensor::vector(name, values.clone())),
        );
        for file in checkpoint.weight_files()? {
            let weights = Weights::open(checkpoint.path(&file)?)?;
            for source in weights.names() {
                for (target, rows) in
                    (self.place)(&source).ok_or_else(|| cannot_import(format!("the tensor `{source}`")))?
                {
                    let element = (self.element)(&target);
                    let offset = if target.ends_with("norm.weight") { self.norm_offset } else { 0.0 };
                    tensors.push(weights.tensor(&source, target, rows, element, offset)?);
                }
            }
        }
        let general =
            [("general.architecture", self.architecture), ("general.type", kind), ("general.name", name)];
        let general = general.into_iter().map(|(key, text)| (key.into(), Value::Text(text.into())));
        let parameters = self
            .parameters
            .iter()
            .map(|(key, value)| (format!("{}.{key}", self.architecture), value.clone()));
        let metadata = general.chain(parameters).chain(self.vocabulary.clone()).chain(more).collect();

        let bar = progress::begin(PullStage::Converting, tensors.iter().map(gguf::Tensor::bytes).sum());
        gguf::write(output, &metadata, tensors, &bar).at(output)?;
        bar.finish_and_clear();
        Ok(())
    }
}
