//! An image as the numbers that a bundle's encoder takes.

use image::{
    RgbImage,
    imageops::{self, FilterType},
};

use crate::shared::store::bundle::{ImageFormat, PixelLayout};

/// Stretches an image to the encoder's one size, as in Qualcomm's own samples.
pub(crate) fn stretch(image: &RgbImage, format: &ImageFormat) -> RgbImage {
    imageops::resize(image, format.image_width, format.image_height, FilterType::CatmullRom)
}

/// `image` has the rows of RGB of an image that was [stretched](stretch).
pub(crate) fn of(image: &[u8], format: &ImageFormat) -> Vec<f32> {
    let ImageFormat { image_width: width, image_height: height, patch_size: patch, .. } = *format;
    let value = |(x, y): (u32, u32), channel: usize| {
        let level = f32::from(image[3 * (y * width + x) as usize + channel]) / 255.0;
        (level - format.normalize_mean[channel]) / format.normalize_std[channel]
    };
    let mut values = Vec::new();
    match format.layout {
        PixelLayout::ChannelsFirst => {
            for channel in 0..3 {
                values.extend(grid((0, 0), (width, height), 1).map(|pixel| value(pixel, channel)));
            }
        }
        PixelLayout::ChannelsLast => {
            for pixel in grid((0, 0), (width, height), 1) {
                values.extend((0..3).map(|channel| value(pixel, channel)));
            }
        }
        // The patches of one token are neighbours. A patch has each channel once for each frame.
        PixelLayout::Patches => {
            let side = format.token_side();
            for corner in
                grid((0, 0), (width, height), side).flat_map(|token| grid(token, (side, side), patch))
            {
                for channel in 0..3 {
                    for _ in 0..format.temporal_patch_size {
                        values.extend(grid(corner, (patch, patch), 1).map(|pixel| value(pixel, channel)));
                    }
                }
            }
        }
    }
    values
}

/// The points of a rectangle that are `step` apart, row by row.
fn grid((left, top): (u32, u32), (width, height): (u32, u32), step: u32) -> impl Iterator<Item = (u32, u32)> {
    let rows = (top..top + height).step_by(step as usize);
    rows.flat_map(move |y| (left..left + width).step_by(step as usize).map(move |x| (x, y)))
}
