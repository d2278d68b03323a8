//! Giving a model an image in a size and a format that it accepts.

use std::io::{Cursor, Read};

use agentws_proto::tool::MAX_IMAGE_BYTES;
use agentws_sandbox_core::hash;
use agentws_sandbox_core::prelude::*;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};

use super::text::{Opened, Part};
use crate::files::FileTools;

/// Models' APIs refuse a longer side once a chat holds many images.
const MAX_SIDE: u32 = 2000;
/// Enough for a photograph of 64 megapixels.
const MAX_DECODED_BYTES: u64 = 192 << 20;
const JPEG_QUALITY: u8 = 85;
const SNIFFED_BYTES: u64 = 32;

impl Opened {
    /// The format that the file's first bytes claim, if it is one that can be decoded.
    pub(super) fn image_format(&mut self) -> Option<ImageFormat> {
        let mut start = Vec::with_capacity(SNIFFED_BYTES as usize);
        self.at(0).ok()?.take(SNIFFED_BYTES).read_to_end(&mut start).ok()?;
        image::guess_format(&start).ok().filter(ImageFormat::reading_enabled)
    }
}

/// Text can begin as an image does, so a file that cannot be decoded is read like any other.
pub(super) fn show(file: Opened, format: ImageFormat, part: Part, context: &Context) -> Outcome {
    let Some(_lock) = context.family::<FileTools>().decoding.try_lock_until(context.deadline()) else {
        bail!("Other images are being read. Try again.");
    };
    let prepared = file.place.read_whole().map_err(Into::into).and_then(|bytes| prepare(bytes, format, &file));
    prepared.or_else(|error| {
        let text = file.read(part, context.max_result_bytes(), context)?;
        let is_binary = text.starts_with("[Binary file");
        Ok(Output::Text(if is_binary { format!("[It cannot be shown as an image: {error}]\n{text}") } else { text }))
    })
}

/// Even an image that is sent as it is gets decoded, since a broken one can end a whole chat.
fn prepare(bytes: Vec<u8>, format: ImageFormat, file: &Opened) -> ImageResult<Output> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;

    let width = image.width();
    let height = image.height();
    let mut caption = format!("`{}`: {}, {width}x{height}, {} bytes", file.place, format.to_mime_type(), bytes.len());
    let sha256 = hash::sha256(&bytes);
    let fits = width.max(height) <= MAX_SIDE;
    // A GIF may be animated, which some models refuse.
    let is_accepted = matches!(format, ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::WebP);
    let (format, data) =
        if fits && is_accepted && bytes.len() <= MAX_IMAGE_BYTES && orientation == Orientation::NoTransforms {
            (format, bytes)
        } else {
            if !fits {
                image = image.thumbnail(MAX_SIDE, MAX_SIDE);
            }
            image.apply_orientation(orientation);
            let encoded = encode(&mut image, format)?;
            caption += &format!(", shown at {}x{}", image.width(), image.height());
            encoded
        };
    Ok(Output::Image {
        mime_type: format.to_mime_type().to_owned(),
        data,
        caption: format!("{caption}.\nSHA-256: {sha256}"),
    })
}

/// Drawings and screenshots stay lossless if they fit.
fn encode(image: &mut DynamicImage, source: ImageFormat) -> ImageResult<(ImageFormat, Vec<u8>)> {
    let mut data = Vec::new();
    if source != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut data), ImageFormat::Png)?;
        if data.len() <= MAX_IMAGE_BYTES {
            return Ok((ImageFormat::Png, data));
        }
    }
    loop {
        data.clear();
        image.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut data, JPEG_QUALITY))?;
        if data.len() <= MAX_IMAGE_BYTES {
            return Ok((ImageFormat::Jpeg, data));
        }
        *image = image.thumbnail(image.width() * 3 / 4, image.height() * 3 / 4);
    }
}
