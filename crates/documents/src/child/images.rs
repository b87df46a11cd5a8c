//! Decoding an image, and making it small enough for a model.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader, Rgb, RgbImage, Rgba};

use super::DAMAGED;
use crate::{MAX_IMAGE_BYTES, MAX_MEMORY_BYTES};

/// Providers refuse an image with a longer side.
const MAX_SIDE: u32 = 8000;
/// Models see no more detail than this.
const SCALED_SIDE: u32 = 2000;
const JPEG_QUALITY: u8 = 85;

pub(super) fn decode(bytes: &[u8]) -> Result<DynamicImage> {
    let decoder = decoder(bytes)?;
    let (width, height) = decoder.dimensions();
    ensure!(decoder.total_bytes() < MAX_MEMORY_BYTES * 3 / 4, "it is too large: {width} by {height} pixels");
    DynamicImage::from_decoder(decoder).context(DAMAGED)
}

pub(super) fn scale_to_fit(bytes: Vec<u8>) -> Result<Vec<u8>> {
    // A provider may understand a header that this decoder does not.
    let (width, height) = decoder(&bytes).map(|decoder| decoder.dimensions()).unwrap_or_default();
    if bytes.len() <= MAX_IMAGE_BYTES && width.max(height) <= MAX_SIDE {
        return Ok(bytes);
    }
    let orientation = decoder(&bytes)?.orientation().unwrap_or(Orientation::NoTransforms);
    let (image, mut side) = (decode(&bytes)?, width.max(height).min(SCALED_SIDE));
    loop {
        let mut scaled = image.thumbnail(side, side);
        scaled.apply_orientation(orientation);
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&on_white(scaled))?;
        if jpeg.len() <= MAX_IMAGE_BYTES {
            return Ok(jpeg);
        }
        side = side * 3 / 4;
    }
}

fn decoder(bytes: &[u8]) -> Result<impl ImageDecoder> {
    ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder().context(DAMAGED)
}

/// JPEG has no transparency, and dropping it would put a plot's black text on black.
fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let Rgba([red, green, blue, alpha]) = *image.get_pixel(x, y);
        Rgb([red, green, blue].map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8))
    })
}
