//! Keeps the provider's signing keys current, and keeps the last good ones through an outage.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::provider::{Provider, Published};

/// How long a key that the provider has withdrawn can still be accepted.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// Anyone can send a token with an unknown key, so tokens cause at most one fetch in this time.
const DEMAND_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct KeySet {
    pub issuer: String,
    keys: Vec<(Jwk, DecodingKey)>,
}

impl KeySet {
    pub fn new(Published { issuer, keys }: Published) -> Self {
        let signing = keys.into_iter().filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        let decoded = signing.filter_map(|key| DecodingKey::from_jwk(&key).ok().map(|decoded| (key, decoded)));
        // A published shared secret would let every reader sign.
        Self { issuer, keys: decoded.filter(|(_, key)| key.family() != AlgorithmFamily::Hmac).collect() }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.issuer == other.issuer && self.keys.iter().map(|(key, _)| key).eq(other.keys.iter().map(|(key, _)| key))
    }

    /// The keys that may have signed a token. One that names no key is tried against all of its kind.
    pub fn candidates(&self, id: Option<&str>, algorithm: Algorithm) -> impl Iterator<Item = &DecodingKey> {
        let named = self.keys.iter().filter(move |(key, _)| id.is_none() || key.common.key_id.as_deref() == id);
        named.map(|(_, key)| key).filter(move |key| key.family() == algorithm.family())
    }
}

pub(crate) struct Keys {
    provider: Provider,
    current: RwLock<Option<Arc<KeySet>>>,
    /// When a token last caused a fetch. Held during every fetch, so that concurrent callers share one.
    last_demand: Mutex<Option<Instant>>,
}

impl Keys {
    /// Fetches in the background for as long as the value lives.
    pub fn start(provider: Provider) -> Arc<Self> {
        let keys = Arc::new(Self { provider, current: RwLock::new(None), last_demand: Mutex::new(None) });
        tokio::spawn(refresh_forever(Arc::downgrade(&keys)));
        keys
    }

    /// The same `Arc` for as long as the provider publishes the same keys.
    pub fn current(&self) -> Option<Arc<KeySet>> {
        self.current.read().clone()
    }

    /// For a token that `tried` could not verify: the keys to try instead, if there are any.
    pub async fn newer_than(&self, tried: Option<&Arc<KeySet>>) -> Option<Arc<KeySet>> {
        let newer = || self.current().filter(|current| tried.is_none_or(|tried| !Arc::ptr_eq(current, tried)));
        let mut last_demand = self.last_demand.lock().await;
        if newer().is_none() && last_demand.is_none_or(|last| last.elapsed() >= DEMAND_INTERVAL) {
            // Set before, in case the caller goes away during the fetch; and after, so that callers who queued
            // behind a slow one do not each start another.
            *last_demand = Some(Instant::now());
            self.fetch().await;
            *last_demand = Some(Instant::now());
        }
        newer()
    }

    async fn fetch(&self) -> bool {
        match self.provider.fetch().await {
            Ok(published) => {
                let fetched = KeySet::new(published);
                let mut current = self.current.write();
                if current.as_ref().is_none_or(|current| !current.is_same_as(&fetched)) {
                    tracing::info!(keys = fetched.keys.len(), "loaded the identity provider's signing keys");
                    *current = Some(Arc::new(fetched));
                }
                true
            }
            Err(error) => {
                tracing::warn!(%error, "cannot get the identity provider's signing keys");
                false
            }
        }
    }
}

async fn refresh_forever(keys: Weak<Keys>) {
    while let Some(keys) = keys.upgrade() {
        let fetched = {
            let _one_fetch_at_a_time = keys.last_demand.lock().await;
            keys.fetch().await
        };
        drop(keys);
        tokio::time::sleep(if fetched { REFRESH_INTERVAL } else { RETRY_INTERVAL }).await;
    }
}
