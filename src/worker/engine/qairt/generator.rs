//! What the decoder needs of Genie, which has one interface for text and another for images.

use crate::{
    shared::{device::PowerMode, job::Token},
    worker::genie::{Dialog, GenieError},
};

/// A part of a sequence.
pub(super) enum Input {
    Tokens(Vec<Token>),
    /// An image's values, as the encoder takes them.
    Image(Vec<f32>),
}

/// A bundle that Genie has loaded, and its one sequence.
pub(super) trait Generator {
    /// Takes the inputs of the next execution, and encodes their images. Only the first execution after a
    /// reset may have images.
    fn load(&mut self, inputs: Vec<Input>) -> Result<(), GenieError>;

    /// Appends the inputs, and then each token that the sampler gives, up to the end token.
    fn execute(&mut self) -> Result<(), GenieError>;

    /// The length of the sequence, where Genie tells.
    fn length(&self) -> Option<usize>;

    fn reset(&mut self) -> Result<(), GenieError>;

    /// Only a dialog can save and restore its sequence. A pipeline has the calls, and they do nothing.
    fn dialog(&mut self) -> Option<&mut Dialog>;

    /// `None` is the bundle's own mode.
    fn set_power_mode(&mut self, mode: Option<PowerMode>) -> Result<(), GenieError>;
}
