//! Client ID metadata documents: a client whose id is the URL that describes it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::{Position, Url};

use super::clients::{Client, ClientsConfig};
use crate::ConfigError;
use crate::provider::{FetchError, http_client, read_json, trusted_url};

const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
const MAX_CACHED: usize = 64;
const CACHE_TIME: Duration = Duration::from_secs(10 * 60);
/// Anyone can ask for a fetch.
const MAX_FETCHES_AT_ONCE: usize = 8;

pub(super) struct Documents {
    hosts: Vec<String>,
    http: reqwest::Client,
    cached: Mutex<HashMap<String, (Instant, Client)>>,
    fetches: Semaphore,
}

impl Documents {
    pub fn new(config: &ClientsConfig) -> Result<Self, ConfigError> {
        // A redirect could lead away from the listed hosts.
        let http =
            http_client(config.extra_ca_pem.as_deref(), |http| http.redirect(reqwest::redirect::Policy::none()))?;
        let (hosts, fetches) = (config.metadata_hosts.clone(), Semaphore::new(MAX_FETCHES_AT_ONCE));
        Ok(Self { hosts, http, cached: Mutex::default(), fetches })
    }

    /// The id as a URL, if it is one that may be fetched.
    pub fn location(&self, id: &str) -> Option<Url> {
        trusted_url(id, false).ok().filter(|url| {
            let authority = &url[Position::BeforeUsername..Position::AfterPort];
            self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority)) && url.fragment().is_none()
        })
    }

    /// `asked` is the redirect that the client wants.
    pub async fn client(&self, id: &str, asked: Option<&str>) -> Result<Client, String> {
        let url = self.location(id).ok_or(
            "This install does not know the client. Remove the connection there, and add it again. If the client's id \
             is a URL, the administrator can list its host in signIn.clientMetadataHosts.",
        )?;
        if let Some((_, client)) = self.cached.lock().get(id).filter(|(fetched, _)| fetched.elapsed() < CACHE_TIME) {
            return Ok(client.clone());
        }
        let _turn = self.fetches.try_acquire().map_err(|_| "The gateway is busy. Try again in a moment.")?;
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
        let (client, mut cached) = (Client::described_by(&document), self.cached.lock());
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(id.to_owned(), (Instant::now(), client.clone()));
        Ok(client)
    }
}
