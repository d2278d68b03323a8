//! What a browser's request shows of its session and of the page that sent it.

use cookie::Cookie;
use http::{HeaderMap, header};

/// The value of the first cookie of this name, unless that is empty.
pub(crate) fn cookie_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name)?;
    Some(found.value().to_owned()).filter(|value| !value.is_empty())
}

/// Whether the request names this origin, or none.
pub(crate) fn is_from(headers: &HeaderMap, origin: &str) -> bool {
    headers.get(header::ORIGIN).is_none_or(|named| named == origin)
}
