//! Decodes a client's images and sounds, under limits. llama.cpp's own decoders never see them.

pub(crate) mod audio;
pub(crate) mod image;
pub(crate) mod pixels;
