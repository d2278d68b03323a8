//! Bytes that come as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::prelude::*;

/// Takes either alphabet, with or without padding, line breaks and the start of a data URL.
pub fn decode_base64(argument: &str, text: &str) -> Result<Vec<u8>, Failure> {
    let text = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map_or(text, |(_, data)| data);
    let plain = text.replace(char::is_whitespace, "").replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD
        .decode(plain.trim_end_matches('='))
        .map_err(|error| failure!(Invalid, "`{argument}` is not base64, so nothing was written: {error}"))
}
