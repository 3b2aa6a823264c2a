//! A model that takes text and images, as Genie runs it: two encoders feed one generator.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr,
};

use super::library::{Genie, GenieError, Handle, Status, c_string, call};
use crate::shared::store::bundle::FixedInput;

/// Genie's numbers for the inputs and outputs of its nodes.
mod port {
    use std::ffi::c_int;

    pub(super) const GENERATOR_EMBEDDINGS: c_int = 1;
    pub(super) const GENERATOR_TEXT: c_int = 2;
    pub(super) const TEXT: c_int = 100;
    pub(super) const TEXT_EMBEDDINGS: c_int = 101;
    pub(super) const PIXELS: c_int = 200;
    pub(super) const IMAGE_EMBEDDINGS: c_int = 201;
    pub(super) const SINES: c_int = 202;
    pub(super) const COSINES: c_int = 203;
    pub(super) const FULL_MASK: c_int = 204;
    pub(super) const WINDOW_MASK: c_int = 205;
    /// It connects all tensors that have the same name in both nodes.
    pub(super) const WILDCARD: c_int = 1000;
}

type TextCallback = extern "C" fn(*const c_char, c_int, *const c_void) -> Status;

pub(crate) struct Pipeline {
    genie: Genie,
    raw: Handle,
    image_encoder: Handle,
    text_encoder: Handle,
}

impl Pipeline {
    /// `configs` are those of the image encoder, the text encoder and the generator.
    pub(crate) fn new(genie: Genie, configs: &[String; 3], has_deepstack: bool) -> Result<Self, GenieError> {
        extern "C" fn ignore(_: *const c_char, _: c_int, _: *const c_void) -> Status {
            0
        }
        let image_encoder = node(genie, &configs[0])?;
        let text_encoder = node(genie, &configs[1])?;
        let generator = node(genie, &configs[2])?;
        let mut connections = vec![
            (image_encoder, port::IMAGE_EMBEDDINGS, port::GENERATOR_EMBEDDINGS),
            (text_encoder, port::TEXT_EMBEDDINGS, port::GENERATOR_EMBEDDINGS),
        ];
        // Genie takes this only after the others.
        connections.extend(has_deepstack.then_some((image_encoder, port::WILDCARD, port::WILDCARD)));

        let mut settings: Handle = ptr::null();
        let mut raw: Handle = ptr::null();
        // SAFETY: the types are those of Genie's C API, and no node is ever freed.
        unsafe {
            call!(genie, GenieNode_setTextCallback(
                generator => Handle,
                port::GENERATOR_TEXT => c_int,
                ignore => TextCallback
            ))?;
            call!(genie, GeniePipelineConfig_createFromJson(c"{}".as_ptr() => *const c_char, &mut settings => *mut Handle))?;
            call!(genie, GeniePipeline_create(settings => Handle, &mut raw => *mut Handle))?;
            call!(genie, GeniePipelineConfig_free(settings => Handle))?;
            for node in [image_encoder, text_encoder, generator] {
                call!(genie, GeniePipeline_addNode(raw => Handle, node => Handle))?;
            }
            for (encoder, output, input) in connections {
                call!(genie, GeniePipeline_connect(
                    raw => Handle,
                    encoder => Handle,
                    output => c_int,
                    generator => Handle,
                    input => c_int
                ))?;
            }
        }
        Ok(Self { genie, raw, image_encoder, text_encoder })
    }

    /// Looks up the embeddings of the text's tokens, for the next execution.
    pub(crate) fn add_text(&mut self, text: &str) -> Result<(), GenieError> {
        let text = c_string(text);
        self.set(self.text_encoder, port::TEXT, text.as_bytes())
    }

    /// Encodes an image, for the next execution. The encoder runs when it has the last of its inputs.
    pub(crate) fn add_image(
        &mut self,
        pixels: &[f32],
        fixed: &[(FixedInput, Vec<u8>)],
    ) -> Result<(), GenieError> {
        for (input, bytes) in fixed {
            let port = match input {
                FixedInput::Sines => port::SINES,
                FixedInput::Cosines => port::COSINES,
                FixedInput::FullMask => port::FULL_MASK,
                FixedInput::WindowMask => port::WINDOW_MASK,
            };
            self.set(self.image_encoder, port, bytes)?;
        }
        self.set(self.image_encoder, port::PIXELS, pixels)
    }

    /// Appends what was added, and generates until the sampler gives the end token, which is not appended.
    pub(crate) fn execute(&mut self) -> Result<(), GenieError> {
        // SAFETY: the pipeline is alive.
        unsafe { call!(self.genie, GeniePipeline_execute(self.raw => Handle, ptr::null() => *const c_void)) }
    }

    pub(crate) fn reset(&mut self) -> Result<(), GenieError> {
        // SAFETY: the pipeline is alive.
        unsafe { call!(self.genie, GeniePipeline_reset(self.raw => Handle)) }
    }

    /// A text must be followed by a NUL, which is no part of the slice.
    fn set<T>(&mut self, node: Handle, port: c_int, data: &[T]) -> Result<(), GenieError> {
        // SAFETY: the node is alive, the size is the slice's, and Genie copies the data.
        unsafe {
            call!(self.genie, GenieNode_setData(
                node => Handle,
                port => c_int,
                data.as_ptr().cast() => *const c_void,
                size_of_val(data) => usize,
                ptr::null() => *const c_char
            ))
        }
    }
}

fn node(genie: Genie, config: &str) -> Result<Handle, GenieError> {
    let mut settings: Handle = ptr::null();
    let mut node: Handle = ptr::null();
    // SAFETY: the types are those of Genie's C API, and the string outlives its call.
    unsafe {
        call!(genie, GenieNodeConfig_createFromJson(
            c_string(config).as_ptr() => *const c_char,
            &mut settings => *mut Handle
        ))?;
        call!(genie, GenieNode_create(settings => Handle, &mut node => *mut Handle))?;
        call!(genie, GenieNodeConfig_free(settings => Handle))?;
    }
    Ok(node)
}
