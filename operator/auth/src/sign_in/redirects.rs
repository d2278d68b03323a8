//! Where a sign-in may be sent without an administrator's say.

use url::Url;

use crate::fetch::is_loopback;

const KNOWN: [&str; 7] = [
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://claude.ai/api/mcp/auth_callback",
    "https://claude.com/api/mcp/auth_callback",
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "https://vscode.dev/redirect",
    "https://insiders.vscode.dev/redirect",
];
/// The id of one connector follows it.
const CHATGPT_CONNECTOR: &str = "https://chatgpt.com/connector/oauth/";

pub(super) fn is_built_in(uri: &str) -> bool {
    KNOWN.contains(&uri) || is_chatgpt_connector(uri) || on_loopback(uri).is_some()
}

/// The id has no character that could lead to another of that site's pages.
fn is_chatgpt_connector(uri: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    uri.strip_prefix(CHATGPT_CONNECTOR).is_some_and(|id| !id.is_empty() && id.bytes().all(is_plain))
}

fn on_loopback(uri: &str) -> Option<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    Url::parse(uri).ok().filter(|url| url.scheme() == "http" && is_loopback(url) && is_plain(url))
}

/// Exactly the same, except that a program on the person's machine takes whichever port is free (RFC 8252).
pub(super) fn is_same(registered: &str, asked: &str) -> bool {
    let without_port = |uri| on_loopback(uri).and_then(|mut url| url.set_port(None).ok().map(|()| url));
    registered == asked || without_port(registered).is_some_and(|url| Some(url) == without_port(asked))
}

pub(super) fn not_allowed(uri: &str) -> String {
    format!("This install does not send sign-ins to {uri}. Its administrator can allow that in signIn.redirectUris.")
}
