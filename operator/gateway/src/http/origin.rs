//! Keeps other sites' pages out: the `Host` check stops DNS rebinding, and the `Origin` check the rest.

use std::net::IpAddr;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;

use super::config::HttpConfig;

const PREFLIGHT_TTL_SECONDS: &str = "3600";

pub(super) struct Sites {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Sites {
    pub fn new(config: &HttpConfig) -> Self {
        // A port is ignored, because proxies add and drop it.
        let listed = config.allowed_hosts.iter().map(|host| name_in(host).unwrap_or_else(|| host.clone()));
        let hosts = listed.chain([config.public_url.host(), "localhost".to_owned()]).collect();
        let listed = config.allowed_origins.iter().map(|origin| origin.origin().ascii_serialization());
        Self { hosts, origins: listed.chain([config.public_url.origin().to_owned()]).collect() }
    }

    /// Returns the origin of the page that is calling, if a page is; or why the request is forbidden.
    pub fn check(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, &'static str> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        // Rebinding needs a name that the attacker controls, so an address is always safe.
        let is_ours =
            |name: String| self.hosts.contains(&name) || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if !name_in(host).is_some_and(is_ours) {
            return Err("This Host is not the gateway's. Use its public URL, or add the name to --allowed-host.");
        }
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
        let text = origin.to_str().unwrap_or_default();
        let is_same_site = text.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host));
        if is_same_site || self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(text)) {
            Ok(Some(origin.clone()))
        } else {
            Err("Pages from this Origin may not call the gateway. To allow them, add it to --allowed-origin.")
        }
    }
}

fn name_in(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().trim_end_matches('.').to_ascii_lowercase())
}

/// The answer to a browser that asks whether an allowed page may call.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let mut response = StatusCode::NO_CONTENT.into_response();
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static(PREFLIGHT_TTL_SECONDS));
    if let Some(wanted) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    response
}

/// Lets an allowed page read the response, its challenge included.
pub(super) fn share_with(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("WWW-Authenticate"));
    response.append(header::VARY, HeaderValue::from_static("Origin"));
}
