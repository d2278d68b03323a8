//! Who is asking for a sign-in, and where the answer may be sent.
//!
//! A client is fixed, or registered, or has for its id the URL of a metadata document that describes it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use agentws_keys::{digest, same};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::{Position, Url};

use super::client::{CLI_CLIENT_ID, Client, ClientsConfig};
use crate::ConfigError;
use crate::fetch::{http_client, is_loopback, trusted_url};
use crate::provider::{FetchError, read_json};

const KNOWN_REDIRECTS: [&str; 3] = [
    "https://chatgpt.com/connector_platform_oauth_redirect",
    "https://claude.ai/api/mcp/auth_callback",
    "https://claude.com/api/mcp/auth_callback",
];
const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
const MAX_CACHED: usize = 64;
const CACHE_TIME: Duration = Duration::from_secs(10 * 60);
/// Anyone can ask for a fetch.
const MAX_FETCHES_AT_ONCE: usize = 8;

pub(super) struct Clients {
    pub config: ClientsConfig,
    http: reqwest::Client,
    cached: Mutex<HashMap<String, (Instant, Client)>>,
    fetches: Semaphore,
}

impl Clients {
    pub fn new(config: ClientsConfig) -> Result<Self, ConfigError> {
        // A redirect could lead away from the listed hosts.
        let http =
            http_client(config.extra_ca_pem.as_deref(), |http| http.redirect(reqwest::redirect::Policy::none()))?;
        Ok(Self { config, http, cached: Mutex::default(), fetches: Semaphore::new(MAX_FETCHES_AT_ONCE) })
    }

    /// The id as a URL, if it is one that may be fetched.
    fn location(&self, id: &str) -> Option<Url> {
        trusted_url(id, false).ok().filter(|url| {
            let authority = &url[Position::BeforeUsername..Position::AfterPort];
            self.config.metadata_hosts.iter().any(|host| host.eq_ignore_ascii_case(authority))
                && url.fragment().is_none()
        })
    }

    /// `asked` is the redirect that the client wants.
    async fn fetch(&self, id: &str, asked: Option<&str>) -> Result<Client, String> {
        let url = self.location(id).ok_or(
            "This install does not know the client. Remove the connection there, and add it again. If the client's id \
             is a URL, the administrator can list its host in signIn.clientMetadataHosts.",
        )?;
        if let Some((_, client)) = self.cached.lock().get(id).filter(|(fetched, _)| fetched.elapsed() < CACHE_TIME) {
            return Ok(client.clone());
        }
        let _permit = self.fetches.try_acquire().map_err(|_| "The gateway is busy. Try again in a moment.")?;
        let fetched = read_json(self.http.get(url.clone()), MAX_DOCUMENT_BYTES).await;
        let document = match fetched.inspect_err(|error| tracing::warn!(%error, "cannot fetch a metadata document")) {
            Ok(document) => document,
            // Bot filters turn clouds' addresses away, and a cluster may have no way out. The client then gets no more
            // than it would by registering, since its redirect must still be an allowed one.
            Err(error)
                if error.may_pass()
                    || matches!(&error, FetchError::Request(error) if error.status() == Some(StatusCode::FORBIDDEN)) =>
            {
                let name = format!("A client that says it is from {}", url.host_str().unwrap_or_default());
                return Ok(Client {
                    name,
                    redirect_uris: asked.into_iter().map(str::to_owned).collect(),
                    secret_digest: None,
                });
            }
            Err(_) => {
                return Err("The gateway cannot fetch the client's description; its log has the cause.".to_owned());
            }
        };
        if document["client_id"] != id {
            return Err("The client's description names another client_id than its own address.".to_owned());
        }
        let client = Client::described_by(&document);
        let mut cached = self.cached.lock();
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(id.to_owned(), (Instant::now(), client.clone()));
        Ok(client)
    }

    pub(super) fn allows_redirect(&self, uri: &str) -> bool {
        KNOWN_REDIRECTS.contains(&uri)
            || self.config.redirect_uris.iter().any(|allowed| allowed == uri)
            || on_loopback(uri).is_some()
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

    /// The client's name and where to answer it, or a sentence on why it cannot be answered.
    pub(super) async fn check_client(&self, id: &str, redirect_uri: Option<&str>) -> Result<(String, Url), String> {
        let fixed = self.fixed_client(id);
        let client = match fixed.clone().or_else(|| Client::from_id(id)) {
            Some(client) => client,
            None => self.fetch(id, redirect_uri).await?,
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
            None => self.location(id).is_some(),
        }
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

pub(super) fn not_allowed(uri: &str) -> String {
    format!("This install does not send sign-ins to {uri}. Its administrator can allow that in signIn.redirectUris.")
}
