//! Lets pages of other origins call a route that reads no cookie.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode, header};

const PREFLIGHT_TTL_SECONDS: u32 = 3600;

/// Answers a preflight, and lets pages of `origin` read whatever else `serve` answers, a challenge included.
pub async fn for_page<F>(origin: HeaderValue, request: Request, serve: impl FnOnce(Request) -> F) -> Response
where
    F: Future<Output = Response>,
{
    let mut response = if request.method() == Method::OPTIONS { preflight(&request) } else { serve(request).await };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("WWW-Authenticate"));
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    response
}

/// The same for every origin, as a middleware.
pub async fn for_any_page(request: Request, next: Next) -> Response {
    for_page(HeaderValue::from_static("*"), request, |request| next.run(request)).await
}

fn preflight(request: &Request) -> Response {
    let wanted = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = wanted.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
    let lifetime = [(header::ACCESS_CONTROL_MAX_AGE, PREFLIGHT_TTL_SECONDS)];
    (StatusCode::NO_CONTENT, [(header::ACCESS_CONTROL_ALLOW_METHODS, "POST")], allowed, lifetime).into_response()
}
