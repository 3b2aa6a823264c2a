//! PNG, JPEG, WebP, GIF and BMP, to upright RGB that an encoder can take.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage, Rgba,
    imageops::{self, FilterType},
    metadata::Orientation,
};

/// What an image may take once decoded: 89 megapixels of RGB.
const MAX_BYTES: u64 = 256 << 20;
/// A thinner image is padded. Some projectors would scale its short side to nothing.
const MAX_ASPECT: u32 = 16;
const WHITE: Rgb<u8> = Rgb([255; 3]);

/// Scales it down to both limits. Of an animation, it is the first frame. An error reads on from the
/// name of the field.
pub(crate) fn decode(bytes: &[u8], max_pixels: u32, longest_side: Option<u32>) -> Result<RgbImage> {
    let formats =
        [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif, ImageFormat::Bmp];
    let format = image::guess_format(bytes).ok().filter(|format| formats.contains(format));
    let mut reader = ImageReader::with_format(
        Cursor::new(bytes),
        format.context("is not a PNG, JPEG, WebP, GIF or BMP image")?,
    );
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    reader.limits(limits);
    let damaged = "is an image that cannot be decoded";
    let mut decoder = reader.into_decoder().context(damaged)?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MAX_BYTES).contains(&decoder.total_bytes()),
        "is {width} by {height} pixels, and an image may take from 1 to {MAX_BYTES} bytes once decoded"
    );
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).context(damaged)?;
    let mut image = DynamicImage::from(shrink(on_white(image), max_pixels, longest_side));
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// Transparent pixels are often black underneath, like the text that is drawn on them.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let Rgba([red, green, blue, alpha]) = image[(x, y)];
        Rgb([red, green, blue].map(|level| 255 - (u16::from(255 - level) * u16::from(alpha) / 255) as u8))
    })
}

fn shrink(mut image: RgbImage, max_pixels: u32, longest_side: Option<u32>) -> RgbImage {
    let padded = |(width, height): (u32, u32)| {
        (width.max(height.div_ceil(MAX_ASPECT)), height.max(width.div_ceil(MAX_ASPECT)))
    };
    let (width, height) = padded(image.dimensions());
    let by_side = longest_side.map_or(1.0, |side| f64::from(side) / f64::from(width.max(height)));
    let scale = (f64::from(max_pixels) / f64::from(width) / f64::from(height)).sqrt().min(by_side);
    if scale < 1.0 {
        let [width, height] =
            [image.width(), image.height()].map(|side| ((f64::from(side) * scale) as u32).max(1));
        // The filter keeps a copy in floats, so a large image first has its pixels averaged.
        if scale < 0.5 {
            image =
                imageops::thumbnail(&image, (2 * width).min(image.width()), (2 * height).min(image.height()));
        }
        image = imageops::resize(&image, width, height, FilterType::CatmullRom);
    }
    let (width, height) = padded(image.dimensions());
    let mut canvas = RgbImage::from_pixel(width, height, WHITE);
    imageops::replace(&mut canvas, &image, 0, 0);
    canvas
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_is_transparent_becomes_white() {
        let pixels = [[0, 0, 0, 0], [0, 0, 0, 255], [255, 0, 0, 128]].concat();
        let image = on_white(image::RgbaImage::from_raw(3, 1, pixels).unwrap().into());
        assert_eq!(*image, [[255; 3], [0; 3], [255, 127, 127]].concat());
    }

    proptest! {
        #[test]
        fn a_damaged_image_is_refused_or_ends_within_the_limits(
            format in prop::sample::select(&[ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif, ImageFormat::Bmp][..]),
            at: prop::sample::Index,
            byte: u8,
        ) {
            let mut file = Cursor::new(Vec::new());
            RgbImage::from_fn(20, 10, |x, y| Rgb([x as u8, y as u8, 9])).write_to(&mut file, format)?;
            *at.get_mut(file.get_mut()) = byte;
            if let Ok(image) = decode(file.get_ref(), 4096, Some(16)) {
                prop_assert!((1..=16).contains(&image.width()) && (1..=16).contains(&image.height()));
            }
        }

        #[test]
        fn any_shape_ends_within_the_limits(width in 1..400_u32, height in 1..400_u32, side in prop::option::of(16..200_u32)) {
            let (new_width, new_height) = shrink(RgbImage::new(width, height), 4096, side).dimensions();
            let long = new_width.max(new_height);
            let short = new_width.min(new_height);
            prop_assert!(long <= side.unwrap_or(u32::MAX).min(width.max(height)));
            prop_assert!(long <= short * MAX_ASPECT && long * (short - 1) <= 4096);
        }
    }
}
