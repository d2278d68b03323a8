//! The one URL that clients are given. Nothing about it is ever taken from a request.

use std::net::IpAddr;
use std::str::FromStr;

use url::{Host, Url};

pub(crate) const MCP_PATH: &str = "/mcp";
pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The MCP URL. It parses with or without `/mcp`, and always displays with it.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{origin}{MCP_PATH}")]
pub struct PublicUrl {
    origin: String,
    host: Host,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a usable public URL; give https://HOST or https://HOST/mcp, with no other path, query or user")]
pub struct InvalidPublicUrl(String);

impl FromStr for PublicUrl {
    type Err = InvalidPublicUrl;

    fn from_str(text: &str) -> Result<Self, InvalidPublicUrl> {
        let url = Url::parse(text).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && matches!(url.path().trim_end_matches('/'), "" | MCP_PATH)
                && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
        });
        url.and_then(|url| Some(Self { origin: url.origin().ascii_serialization(), host: url.host()?.to_owned() }))
            .ok_or_else(|| InvalidPublicUrl(text.to_owned()))
    }
}

impl PublicUrl {
    /// Whether only this machine can use it.
    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => IpAddr::from(*address).to_canonical().is_loopback(),
        }
    }

    /// Without the path.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn host(&self) -> String {
        self.host.to_string()
    }

    pub(crate) fn metadata(&self) -> String {
        format!("{}{METADATA_PATH}{MCP_PATH}", self.origin)
    }
}
