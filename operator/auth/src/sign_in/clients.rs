//! Who is asking for a sign-in, and where the answer may be sent.
//!
//! A client is fixed, or registered, or has for its id the URL of a metadata document that describes it.

use agentws_keys::{digest, same};
use http::StatusCode;
use tokio::sync::Semaphore;
use url::Url;

use super::client::{CLI_CLIENT_ID, Client, ClientsConfig};
use super::documents::{CACHE_TIME, Documents, document_url};
use super::{assertion, redirects};
use crate::ConfigError;
use crate::provider::FetchError;

/// Anyone can ask for a fetch.
const MAX_FETCHES_AT_ONCE: usize = 8;
/// The limit of DNS. A host goes into a client's name, and so into records and tokens.
const MAX_HOST_BYTES: usize = 253;

pub(super) struct Clients {
    pub config: ClientsConfig,
    pub documents: Documents,
    fetches: Semaphore,
}

/// A client that may be answered.
pub(super) struct Checked {
    pub name: String,
    pub redirect_uri: Url,
    pub must_sign: bool,
}

struct Found {
    client: Client,
    must_sign: bool,
}

impl Clients {
    pub fn new(config: ClientsConfig) -> Result<Self, ConfigError> {
        let documents = Documents::new(&config)?;
        Ok(Self { config, documents, fetches: Semaphore::new(MAX_FETCHES_AT_ONCE) })
    }

    /// The client whose id is a URL. `asked` is the redirect that it wants.
    async fn described(&self, id: &str, asked: Option<&str>) -> Result<Found, String> {
        let url = document_url(id);
        let host = url.as_ref().and_then(Url::host_str).filter(|host| host.len() <= MAX_HOST_BYTES);
        let host =
            host.ok_or("This install does not know the client. Remove the connection there, and add it again.")?;
        let Some(location) = self.documents.listed(id) else { return Ok(unnamed(host, asked)) };
        let fetched = match self.documents.cached(&location, CACHE_TIME) {
            Some(document) => Ok(document),
            None => {
                let _permit = self.fetches.try_acquire().map_err(|_| "The gateway is busy. Try again in a moment.")?;
                self.documents.get(&location, CACHE_TIME).await
            }
        };
        match fetched {
            Ok(document) if document["client_id"] == id => {
                Ok(Found { client: Client::described_by(&document), must_sign: assertion::is_required_by(&document) })
            }
            Ok(_) => Err("The client's description names another client_id than its own address.".to_owned()),
            Err(error) if is_out_of_reach(&error) => Ok(unnamed(host, asked)),
            Err(_) => Err("The gateway cannot fetch the client's description; its log has the cause.".to_owned()),
        }
    }

    pub(super) fn allows_redirect(&self, uri: &str) -> bool {
        redirects::is_built_in(uri) || self.config.redirect_uris.iter().any(|allowed| allowed == uri)
    }

    fn fixed_client(&self, id: &str) -> Option<Client> {
        if id == CLI_CLIENT_ID {
            let redirect_uris = vec!["http://127.0.0.1/callback".to_owned()];
            return Some(Client { name: "The agentws command".to_owned(), redirect_uris, secret_digest: None });
        }
        let fixed = self.config.fixed.iter().find(|client| client.id == id)?;
        let secret_digest = fixed.secret.as_deref().map(digest);
        Some(Client { name: fixed.name.clone(), redirect_uris: fixed.redirect_uris.clone(), secret_digest })
    }

    /// An error is a sentence on why it cannot be answered.
    pub(super) async fn check_client(&self, id: &str, redirect_uri: Option<&str>) -> Result<Checked, String> {
        let fixed = self.fixed_client(id);
        let Found { client, must_sign } = match fixed.clone().or_else(|| Client::from_id(id)) {
            Some(client) => Found { client, must_sign: false },
            None => self.described(id, redirect_uri).await?,
        };
        let uri = match (redirect_uri, &client.redirect_uris[..]) {
            (Some(uri), _) => uri,
            (None, [only]) => only,
            (None, _) => return Err("The client did not say where to send you back to.".to_owned()),
        };
        if !client.redirect_uris.iter().any(|registered| redirects::is_same(registered, uri)) {
            return Err("The client wants you sent back to an address that it has not registered.".to_owned());
        }
        match Url::parse(uri) {
            Ok(url) if fixed.is_some() || self.allows_redirect(uri) => {
                Ok(Checked { name: client.name, redirect_uri: url, must_sign })
            }
            _ => Err(redirects::not_allowed(uri)),
        }
    }

    /// A client whose id is a URL has no secret. PKCE protects it, and its assertions if it signs any.
    pub(super) fn is_client(&self, id: &str, secret: Option<&str>) -> bool {
        match self.fixed_client(id).or_else(|| Client::from_id(id)) {
            Some(Client { secret_digest: Some(expected), .. }) => {
                secret.is_some_and(|text| same(&expected, &digest(text)))
            }
            Some(_) => true,
            None => document_url(id).is_some(),
        }
    }
}

/// A client whose document is not read. It gets no more than it would by registering, since its redirect must still be
/// an allowed one.
fn unnamed(host: &str, redirect_uri: Option<&str>) -> Found {
    let client = Client {
        name: format!("A client that says it is from {host}"),
        redirect_uris: redirect_uri.into_iter().map(str::to_owned).collect(),
        secret_digest: None,
    };
    Found { client, must_sign: false }
}

/// Bot filters turn clouds' addresses away, and a cluster may have no way out.
fn is_out_of_reach(error: &FetchError) -> bool {
    error.may_pass() || matches!(error, FetchError::Request(error) if error.status() == Some(StatusCode::FORBIDDEN))
}
