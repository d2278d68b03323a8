//! Fetches what clients publish, their metadata documents and keys, from the listed hosts and no others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use url::{Position, Url};

use super::client::ClientsConfig;
use crate::fetch::{ConfigError, http_client, trusted_url};
use crate::provider::{FetchError, read_json};

pub(super) const CACHE_TIME: Duration = Duration::from_secs(10 * 60);
const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
const MAX_CACHED: usize = 64;

/// An address on a listed host. Nothing else can be fetched.
pub(super) struct Listed(Url);

pub(super) struct Documents {
    hosts: Vec<String>,
    http: reqwest::Client,
    cached: Mutex<HashMap<Url, (Instant, Arc<Value>)>>,
}

impl Documents {
    pub fn new(config: &ClientsConfig) -> Result<Self, ConfigError> {
        // A redirect could lead away from the listed hosts.
        let http =
            http_client(config.extra_ca_pem.as_deref(), |http| http.redirect(reqwest::redirect::Policy::none()))?;
        Ok(Self { hosts: config.metadata_hosts.clone(), http, cached: Mutex::default() })
    }

    pub fn listed(&self, address: &str) -> Option<Listed> {
        let url = document_url(address)?;
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        let is_listed = self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority));
        is_listed.then_some(Listed(url))
    }

    pub fn cached(&self, Listed(url): &Listed, max_age: Duration) -> Option<Arc<Value>> {
        let cached = self.cached.lock();
        let (fetched_at, document) = cached.get(url)?;
        (fetched_at.elapsed() < max_age).then(|| document.clone())
    }

    pub async fn get(&self, location: &Listed, max_age: Duration) -> Result<Arc<Value>, FetchError> {
        if let Some(document) = self.cached(location, max_age) {
            return Ok(document);
        }
        let Listed(url) = location;
        let fetched = read_json(self.http.get(url.clone()), MAX_DOCUMENT_BYTES).await;
        let document = fetched.inspect_err(|error| tracing::warn!(%error, "cannot fetch a client's document"))?;
        let document = Arc::new(document);
        let mut cached = self.cached.lock();
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        cached.insert(url.clone(), (Instant::now(), document.clone()));
        Ok(document)
    }
}

/// The address as a URL, if a document could be there.
pub(super) fn document_url(address: &str) -> Option<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    trusted_url(address, false).ok().filter(is_plain)
}
