//! A bundle that takes images too, as one of Genie's pipelines.
//!
//! Qwen's vision models give an image's tokens positions in two dimensions, and so shift those of all
//! later tokens. Genie keeps one table of positions, and makes it anew only in an execution that has
//! images, as if that began the sequence. The table outlasts a reset, so a sequence of text would
//! silently get the positions of an earlier one. [`VisionGenerator::restore_positions`] prevents that.

use std::fs;

use super::{
    config::spell,
    generator::{Generator, Input},
};
use crate::{
    shared::{
        device::PowerMode,
        store::{
            StoreError,
            bundle::{FixedInput, ImageFormat, Vision},
            error::At,
        },
    },
    worker::{
        genie::{CONTEXT_FULL, Dialog, GenieError, Pipeline},
        media,
    },
};

pub(super) fn read_fixed_inputs(vision: &Vision) -> Result<Vec<(FixedInput, Vec<u8>)>, StoreError> {
    vision.fixed_inputs.iter().map(|(input, path)| Ok((*input, fs::read(path).at(path)?))).collect()
}

pub(super) struct VisionGenerator {
    pipeline: Pipeline,
    fixed_inputs: Vec<(FixedInput, Vec<u8>)>,
    format: ImageFormat,
    /// The context that the bundle was compiled for.
    size: usize,
    /// Whether Genie's table of positions was made for a sequence with images.
    has_image_positions: bool,
    is_empty: bool,
}

impl VisionGenerator {
    pub(super) fn new(
        pipeline: Pipeline,
        fixed_inputs: Vec<(FixedInput, Vec<u8>)>,
        format: ImageFormat,
        size: usize,
    ) -> Self {
        Self { pipeline, fixed_inputs, format, size, has_image_positions: false, is_empty: true }
    }

    /// Has Genie make the table of plain text again. The sequence must be empty.
    ///
    /// It is given a blank image that lies beyond the context. It makes its table for that prompt, and
    /// only then refuses the prompt as too long.
    fn restore_positions(&mut self) -> Result<(), GenieError> {
        let black = image::RgbImage::new(self.format.image_width, self.format.image_height);
        let blank = media::pixels::of(&black, &self.format);
        self.pipeline.add_text(&spell(&vec![0; self.size]))?;
        self.pipeline.add_image(&blank, &self.fixed_inputs)?;
        self.pipeline.add_text(&spell(&[0]))?;
        match self.pipeline.execute() {
            Ok(()) | Err(GenieError::Call { status: CONTEXT_FULL, .. }) => self.has_image_positions = false,
            Err(error) => return Err(error),
        }
        self.pipeline.reset()
    }
}

impl Generator for VisionGenerator {
    fn load(&mut self, inputs: Vec<Input>) -> Result<(), GenieError> {
        let has_images = inputs.iter().any(|input| matches!(input, Input::Image(_)));
        if self.is_empty && self.has_image_positions && !has_images {
            self.restore_positions()?;
        }
        self.is_empty = false;
        self.has_image_positions |= has_images;
        inputs.iter().try_for_each(|input| match input {
            Input::Tokens(tokens) => self.pipeline.add_text(&spell(tokens)),
            Input::Image(pixels) => self.pipeline.add_image(pixels, &self.fixed_inputs),
        })
    }

    fn execute(&mut self) -> Result<(), GenieError> {
        self.pipeline.execute()
    }

    fn length(&self) -> Option<usize> {
        None
    }

    fn reset(&mut self) -> Result<(), GenieError> {
        self.is_empty = true;
        self.pipeline.reset()
    }

    fn dialog(&mut self) -> Option<&mut Dialog> {
        None
    }

    /// A pipeline keeps the mode that it was loaded with, and the server warns a request that asks for another.
    fn set_power_mode(&mut self, _: Option<PowerMode>) -> Result<(), GenieError> {
        Ok(())
    }
}
