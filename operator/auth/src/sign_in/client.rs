//! A client, and what it asks for.

use agentws_keys::Purpose;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use url::Url;

/// The client of `agentws login`. Its tokens are the person's own.
pub const CLI_CLIENT_ID: &str = "agentws-cli";
/// The scope that asks for a refresh token.
pub(super) const OFFLINE_ACCESS: &str = "offline_access";
const REGISTERED: Purpose = Purpose("client");
const MAX_NAME_CHARS: usize = 60;

#[derive(Default)]
pub struct ClientsConfig {
    /// Allowed besides loopback and those of the well-known clients.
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

    pub(super) fn from_id(id: &str) -> Option<Self> {
        let given: Self = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(REGISTERED.strip(id)?).ok()?).ok()?;
        let name = Self::described_by(&serde_json::json!({"client_name": given.name})).name;
        Some(Self { name, ..given })
    }
}

/// A client's request, once it is known to be in order.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Authorization {
    pub client_digest: String,
    pub client_name: String,
    pub redirect_uri: Url,
    pub state: Option<String>,
    pub challenge: String,
    pub scopes: String,
    #[serde(default)]
    pub must_sign: bool,
}

/// Who a request for tokens says that it is from. A secret has been checked by now, but an assertion has not.
pub(super) struct Credentials {
    pub client_id: String,
    pub assertion: Option<String>,
}

pub(super) fn has_offline_access(scopes: &str) -> bool {
    scopes.split_whitespace().any(|name| name == OFFLINE_ACCESS)
}
