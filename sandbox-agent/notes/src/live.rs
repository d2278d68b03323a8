//! Which background work is under way in this agent. The store says only that it began, and a restart can end it.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

static LIVE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static ENDED: Notify = Notify::const_new();

/// Held from before the work is recorded as begun until after its end is.
pub(crate) struct Live(String);

impl Live {
    /// Nothing if that work is under way already.
    pub fn claim(id: &str) -> Option<Self> {
        let is_new = LIVE.lock().insert(id.to_owned());
        is_new.then(|| Self(id.to_owned()))
    }

    pub fn is(id: &str) -> bool {
        LIVE.lock().contains(id)
    }

    pub async fn ended(id: &str) {
        loop {
            let changed = ENDED.notified();
            if !Self::is(id) {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        LIVE.lock().remove(&self.0);
        ENDED.notify_waiters();
    }
}
