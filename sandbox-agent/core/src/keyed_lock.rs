//! One at a time for each key.

use std::collections::HashMap;

use tokio::sync::watch;

/// The keys that are locked, each with what its holder has said of itself.
#[derive(Clone, Default)]
pub struct KeyedLock(watch::Sender<HashMap<String, Option<String>>>);

/// Holds a key until it is dropped, which may be long after the call that took it.
pub struct KeyGuard {
    lock: KeyedLock,
    key: String,
}

impl KeyedLock {
    pub fn try_lock(&self, key: &str) -> Option<KeyGuard> {
        let is_taken =
            self.0.send_if_modified(|held| !held.contains_key(key) && held.insert(key.into(), None).is_none());
        is_taken.then(|| KeyGuard { lock: self.clone(), key: key.to_owned() })
    }

    pub async fn lock(&self, key: &str) -> KeyGuard {
        loop {
            match self.try_lock(key) {
                Some(guard) => return guard,
                None => self.unlocked(key).await,
            }
        }
    }

    pub async fn unlocked(&self, key: &str) {
        self.0.subscribe().wait_for(|held| !held.contains_key(key)).await.ok();
    }

    pub fn is_locked(&self, key: &str) -> bool {
        self.0.borrow().contains_key(key)
    }

    /// The name that the holder has given itself, for a refusal.
    pub fn holder(&self, key: &str) -> Option<String> {
        self.0.borrow().get(key)?.clone()
    }
}

impl KeyGuard {
    pub fn name_holder(&self, name: String) {
        self.lock.0.send_modify(|held| drop(held.insert(self.key.clone(), Some(name))));
    }
}

impl Drop for KeyGuard {
    fn drop(&mut self) {
        self.lock.0.send_modify(|held| drop(held.remove(&self.key)));
    }
}
