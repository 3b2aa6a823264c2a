//! Images and sounds, from a client's message to their place in a prompt.

use std::{ops::Range, path::PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Token;

/// A file as the client sent it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// What errors call this file.
    pub param: String,
    /// Whether it is an image or a sound.
    pub medium: Medium,
    /// The content of the file.
    pub bytes: Bytes,
}

/// The kind of an attachment.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Medium {
    /// A PNG, JPEG, WebP or GIF file.
    Image {
        /// The image is scaled down to a longest side of this many pixels.
        longest_side: Option<u32>,
    },
    /// A WAV, MP3 or FLAC file.
    Audio,
}

/// An attachment as the preparer has decoded it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signal {
    /// An image's width and height. A sound has none.
    pub size: Option<(u32, u32)>,
    /// An image's rows of RGB, or one channel of little-endian floats at the encoder's rate.
    pub data: Bytes,
    /// Whether the floats are no sound but the model's own vectors, which need no encoder.
    pub is_encoded: bool,
}

impl Signal {
    pub(crate) fn sound(samples: &[f32]) -> Self {
        let data = samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
        Self { size: None, data, is_encoded: false }
    }

    pub(crate) fn samples(&self) -> Vec<f32> {
        self.data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

/// The attachments of a prompt. Each fills one span or more, with the model's own tokens between them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Media {
    pub signals: Vec<Signal>,
    /// The spans, in the prompt's order. None is empty, and only one that [is encoded](Signal::is_encoded) ends the prompt.
    pub spans: Vec<Span>,
}

impl Media {
    /// The most that one prompt's signals may take. It leaves room in a frame for the rest of the job.
    pub(crate) const MOST_BYTES: usize = 192 << 20;

    pub(crate) fn bytes(&self) -> usize {
        self.signals.iter().map(|signal| signal.data.len()).sum()
    }
}

/// What the encoder makes in one pass, such as one tile of an image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// The prompt has [stand-ins](is_stand_in) here.
    pub tokens: Range<usize>,
    /// Its place among the prompt's signals.
    pub signal: usize,
    /// Its place among the pieces that the projector cuts the attachment into.
    pub piece: usize,
}

/// Stand-ins are negative, and drawn from a digest of their attachment, so a cache tells images apart
/// as it does texts.
pub(crate) fn is_stand_in(token: Token) -> bool {
    token < 0
}

/// A model's projector file, and the limits that it was measured under.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Projection {
    pub path: PathBuf,
    /// A larger image is scaled down.
    pub max_pixels: u32,
    /// The most tokens of an image, for a projector that scales images itself, up as well as down.
    pub max_tokens: u32,
}
