//! What a tool returns.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Failure;
use super::bound::{cut_middle, shrink_record};
use crate::{bail, failure};

/// The largest image that models' APIs accept once it is in base64.
pub const MAX_IMAGE_BYTES: usize = 3_750_000;
const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];

pub type Outcome = Result<Output, Failure>;

/// A result. Each form is complete by itself, because some clients show a model only one.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// Text for a model to read: a file, a diff, a listing.
    Text(String),
    /// Named fields, sent as structured content and as the same JSON in text, unless a model reads them in a
    /// [`Layout`](super::Layout).
    Record(Map<String, Value>),
    Image {
        /// PNG, JPEG, GIF or WebP.
        mime_type: String,
        /// At most [`MAX_IMAGE_BYTES`].
        data: Vec<u8>,
        caption: String,
    },
}

impl Output {
    /// A record with the fields of `value`, which is a struct or a map.
    pub fn record(value: impl Serialize) -> Outcome {
        match serde_json::to_value(value) {
            Ok(Value::Object(fields)) => Ok(Self::Record(fields)),
            Ok(_) => Err(Failure::new("The tool's result is not a record. This is a fault in agentws; report it.")),
            Err(error) => Err(failure!("The tool ran, but its result cannot be sent as JSON: {error}.")),
        }
    }

    /// Brings an outcome within `max_bytes` (0 for no limit). A cut keeps head and tail, says how much is missing,
    /// and leaves a record valid.
    pub fn bounded(outcome: Outcome, max_bytes: usize) -> Outcome {
        let max_bytes = if max_bytes == 0 { usize::MAX } else { max_bytes };
        match outcome {
            Ok(Self::Text(text)) => Ok(Self::Text(cut_middle(text, max_bytes))),
            Ok(Self::Record(fields)) => shrink_record(fields, max_bytes).map(Self::Record).ok_or_else(|| {
                failure!("The tool ran, but its result does not fit in {max_bytes} bytes. Ask for less.")
            }),
            Ok(Self::Image { mime_type, data, caption }) => {
                if data.len() > MAX_IMAGE_BYTES || !IMAGE_TYPES.contains(&mime_type.as_str()) {
                    bail!(
                        "The image is not a PNG, JPEG, GIF or WebP of at most {MAX_IMAGE_BYTES} bytes. \
                         Convert it or scale it down first."
                    );
                }
                Ok(Self::Image { mime_type, data, caption: cut_middle(caption, max_bytes) })
            }
            Err(failure) if failure.to_string().len() <= max_bytes => Err(failure),
            Err(failure) => Err(Failure::of(failure.kind(), cut_middle(failure.to_string(), max_bytes))),
        }
    }
}
