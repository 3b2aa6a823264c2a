//! The image encoder of a vision bundle, as its `metadata.json` describes it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::files::{METADATA, locate, make_absolute, read_json};
use crate::shared::{
    store::{StoreError, error::At},
    text_file,
};

/// The inputs of an encoder that are the same for every image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FixedInput {
    Sines,
    Cosines,
    FullMask,
    WindowMask,
}

/// Each with the name of its tensor, and of the sample file that has its values.
const FIXED_INPUTS: [(FixedInput, &str); 4] = [
    (FixedInput::Sines, "position_ids_sin"),
    (FixedInput::Cosines, "position_ids_cos"),
    (FixedInput::FullMask, "full_attention_mask"),
    (FixedInput::WindowMask, "window_attention_mask"),
];

/// The order in which an encoder takes an image's values.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum PixelLayout {
    /// One row for each patch, as Qwen's encoders take them.
    #[default]
    Patches,
    ChannelsFirst,
    ChannelsLast,
}

/// The one size and form of image that an encoder takes.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(crate) struct ImageFormat {
    pub image_width: u32,
    pub image_height: u32,
    pub patch_size: u32,
    /// A still image stands for so many frames of a video.
    pub temporal_patch_size: u32,
    /// A square of so many patches a side becomes one token.
    pub spatial_merge_size: u32,
    pub normalize_mean: [f32; 3],
    pub normalize_std: [f32; 3],
    #[serde(skip)]
    pub layout: PixelLayout,
}

impl ImageFormat {
    /// The side, in pixels, of the square that becomes one token.
    pub(crate) fn token_side(&self) -> u32 {
        self.patch_size.saturating_mul(self.spatial_merge_size)
    }

    pub(crate) fn tokens(&self) -> usize {
        (self.image_width / self.token_side() * (self.image_height / self.token_side())) as usize
    }

    fn is_sound(&self) -> bool {
        let fits = |side: u32| (1..=8192).contains(&side) && side.is_multiple_of(self.token_side());
        fits(self.image_width) && fits(self.image_height) && (1..=8).contains(&self.temporal_patch_size)
    }
}

pub(crate) struct Vision {
    /// The configurations of Genie's two encoders, with absolute paths.
    pub image_encoder: Value,
    pub text_encoder: Value,
    /// Whether the image encoder has further outputs for the model's first layers, as Qwen3-VL's does.
    pub has_deepstack: bool,
    pub fixed_inputs: Vec<(FixedInput, PathBuf)>,
    pub format: ImageFormat,
    /// The control tokens that go before and after an image.
    pub markers: [String; 2],
}

impl Vision {
    pub(super) fn read(dir: &Path, metadata: &Value) -> Result<Self, StoreError> {
        let path = dir.join(METADATA);
        let pipeline = &metadata["genie"]["pipeline"];
        let node = |node: &str, kind: &str| {
            let name =
                pipeline["nodes"][node].as_str().ok_or(format!("its pipeline has no `{node}`")).at(&path)?;
            let mut config = read_json(&locate(dir, name)?)?.get(kind).cloned().unwrap_or_default();
            make_absolute(&mut config, dir).map(|binaries| (config, binaries))
        };
        let (image_encoder, binaries) = node("imageEncoder", "image-encoder")?;
        let (text_encoder, _) = node("lutEncoder", "text-encoder")?;

        let binary = binaries.first().and_then(|binary| binary.file_name()?.to_str()).unwrap_or_default();
        let inputs = &metadata["model_files"][binary]["inputs"];
        let mut format = ImageFormat::deserialize(&metadata["genie"]["vision_preprocessing"]).at(&path)?;
        if !format.is_sound() {
            return Err("the sizes in `vision_preprocessing` do not fit together").at(&path);
        }
        format.layout = match inputs["pixel_values"]["shape"].as_array().map(Vec::as_slice) {
            Some([_, channels, _, _]) if channels == 3 => PixelLayout::ChannelsFirst,
            Some([_, _, _, channels]) if channels == 3 => PixelLayout::ChannelsLast,
            _ => PixelLayout::Patches,
        };
        let taken = FIXED_INPUTS.into_iter().filter(|(_, name)| inputs.is_null() || !inputs[name].is_null());
        let fixed_inputs = taken.map(|(input, name)| Ok((input, locate(dir, &format!("{name}.raw"))?)));
        let mut connections = pipeline["connections"].as_array().into_iter().flatten();
        Ok(Self {
            image_encoder,
            text_encoder,
            has_deepstack: connections
                .any(|connection| connection["producer_node_io"] == "GENIE_NODE_WILDCARD"),
            fixed_inputs: fixed_inputs.collect::<Result<_, StoreError>>()?,
            format,
            markers: markers(dir)?,
        })
    }
}

/// The sample prompt is in two files, and its image comes between them.
fn markers(dir: &Path) -> Result<[String; 2], StoreError> {
    let read = |name| locate(dir, name).and_then(|path| text_file::read(&path).at(&path));
    let before = read("prompt_prefix.txt")?;
    let after = read("prompt_suffix.txt")?;
    let opening = before.rfind('<').map(|start| before[start..].trim_end());
    let closing = after.find('>').map(|end| &after[..=end]);
    let (opening, closing) =
        opening.zip(closing).ok_or("its sample prompt has no marks for an image").at(dir)?;
    Ok([opening.into(), closing.into()])
}
