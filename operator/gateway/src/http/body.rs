//! The limits on a request's body: its size, its time and its nesting.

use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::Request;
use bytes::Bytes;
use http::StatusCode;

pub(super) const MAX_BYTES: usize = 8 * 1024 * 1024;
const MAX_DEPTH: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(120);

/// The same request with all of its body, or why it is refused.
pub(super) async fn read(request: Request) -> Result<Request<Bytes>, (StatusCode, String)> {
    let too_large = || {
        let reason = format!("A request has at most {} MiB. Nothing was run; send it in parts.", MAX_BYTES >> 20);
        (StatusCode::PAYLOAD_TOO_LARGE, reason)
    };
    let (parts, body) = request.into_parts();
    // A client that is still sending sees a reset and not the answer, so one that is only a little over is heard out.
    if body.size_hint().lower() > 2 * MAX_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = match tokio::time::timeout(TIMEOUT, to_bytes(body, MAX_BYTES)).await {
        Ok(read) => read.map_err(|_| too_large())?,
        Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "The body came too slowly. Nothing was run.".to_owned())),
    };
    if is_too_deep(&bytes) {
        let reason = format!("JSON may be nested {MAX_DEPTH} deep. Nothing was run; send deeper data as a string.");
        return Err((StatusCode::BAD_REQUEST, reason));
    }
    Ok(Request::from_parts(parts, bytes))
}

fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0usize;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            _ if is_in_string => {}
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
