//! Who is asking for a sign-in, and where the answer may be sent.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use url::Url;

use super::SignIn;
use crate::provider::is_loopback;
use crate::secret::same;
use crate::{Purpose, digest};

/// The client of `agentws login`. Its tokens are the person's own.
pub const CLI_CLIENT_ID: &str = "agentws-cli";
const REGISTERED: Purpose = Purpose("client");
const MAX_NAME_CHARS: usize = 60;
const KNOWN_REDIRECTS: [&str; 3] = [
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://claude.ai/api/mcp/auth_callback",
    "https://claude.com/api/mcp/auth_callback",
];

#[derive(Default)]
pub struct ClientsConfig {
    /// Allowed besides ChatGPT's, Claude's and loopback.
    pub redirect_uris: Vec<String>,
    /// Where client ID metadata documents may be fetched from, each with its port if that is not the usual one.
    pub metadata_hosts: Vec<String>,
    pub fixed: Vec<StaticClient>,
    pub extra_ca_pem: Option<Vec<u8>>,
}

/// A client that the administrator has set up.
pub struct StaticClient {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub secret: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub name: String,
    pub redirect_uris: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_digest: Option<String>,
}

impl Client {
    /// From RFC 7591's fields, which a metadata document has too. The name is made safe to show and to log.
    pub fn described_by(metadata: &serde_json::Value) -> Self {
        let is_plain = |letter: &char| letter.is_alphanumeric() || matches!(letter, ' '..='~');
        let name = metadata["client_name"].as_str().unwrap_or_default().chars().filter(is_plain);
        let name: String = name.take(MAX_NAME_CHARS).collect();
        let listed = metadata["redirect_uris"].as_array().into_iter().flatten();
        Self {
            name: if name.trim().is_empty() { "An unnamed client".to_owned() } else { name },
            redirect_uris: listed.filter_map(|uri| uri.as_str().map(str::to_owned)).collect(),
            secret_digest: None,
        }
    }

    /// A registered client is its own id, and so outlives every key. It needs no seal: anyone may register, its
    /// redirects are checked at each use, and a changed id is another client, which holds none of this one's grants.
    pub fn to_id(&self) -> String {
        REGISTERED.prefixed(&URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string()))
    }

    fn from_id(id: &str) -> Option<Self> {
        let given: Self = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(REGISTERED.strip(id)?).ok()?).ok()?;
        let name = Self::described_by(&serde_json::json!({"client_name": given.name})).name;
        Some(Self { name, ..given })
    }
}

fn on_loopback(uri: &str) -> Option<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    Url::parse(uri).ok().filter(|url| url.scheme() == "http" && is_loopback(url) && is_plain(url))
}

/// Exactly the same, except that a program on the person's machine takes whichever port is free (RFC 8252).
fn is_same_redirect(registered: &str, asked: &str) -> bool {
    let without_port = |uri| on_loopback(uri).and_then(|mut url| url.set_port(None).ok().map(|()| url));
    registered == asked || without_port(registered).is_some_and(|url| Some(url) == without_port(asked))
}

impl SignIn {
    pub(super) fn allows_redirect(&self, uri: &str) -> bool {
        KNOWN_REDIRECTS.contains(&uri)
            || self.config.clients.redirect_uris.iter().any(|allowed| allowed == uri)
            || on_loopback(uri).is_some()
    }

    fn fixed_client(&self, id: &str) -> Option<Client> {
        if id == CLI_CLIENT_ID {
            let redirect_uris = vec!["http://127.0.0.1/callback".to_owned()];
            return Some(Client { name: "The agentws command".to_owned(), redirect_uris, secret_digest: None });
        }
        let fixed = self.config.clients.fixed.iter().find(|client| client.id == id)?;
        let secret_digest = fixed.secret.as_deref().map(digest);
        Some(Client { name: fixed.name.clone(), redirect_uris: fixed.redirect_uris.clone(), secret_digest })
    }

    /// The client's name and where to answer it, or a sentence on why it cannot be answered.
    pub(super) async fn check_client(&self, id: &str, redirect_uri: Option<&str>) -> Result<(String, Url), String> {
        let fixed = self.fixed_client(id);
        let client = match fixed.clone().or_else(|| Client::from_id(id)) {
            Some(client) => client,
            None => self.documents.client(id, redirect_uri).await?,
        };
        let uri = match (redirect_uri, &client.redirect_uris[..]) {
            (Some(uri), _) => uri,
            (None, [only]) => only,
            (None, _) => return Err("The client did not say where to send you back to.".to_owned()),
        };
        if !client.redirect_uris.iter().any(|registered| is_same_redirect(registered, uri)) {
            return Err("The client wants you sent back to an address that it has not registered.".to_owned());
        }
        match Url::parse(uri) {
            Ok(url) if fixed.is_some() || self.allows_redirect(uri) => Ok((client.name, url)),
            _ => Err(not_allowed(uri)),
        }
    }

    /// A client that a metadata document describes has no secret. PKCE protects it.
    pub(super) fn is_client(&self, id: &str, secret: Option<&str>) -> bool {
        match self.fixed_client(id).or_else(|| Client::from_id(id)) {
            Some(Client { secret_digest: Some(expected), .. }) => {
                secret.is_some_and(|text| same(&expected, &digest(text)))
            }
            Some(_) => true,
            None => self.documents.location(id).is_some(),
        }
    }
}

pub(super) fn not_allowed(uri: &str) -> String {
    format!("This install does not send sign-ins to {uri}. Its administrator can allow that in signIn.redirectUris.")
}
