//! Keeps other sites' pages out: the `Host` check stops DNS rebinding, and the `Origin` check the rest.

use std::net::IpAddr;

use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;

use super::config::HttpConfig;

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
