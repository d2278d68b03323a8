//! Follows one kind of object, without keeping the objects.

use std::collections::HashSet;
use std::fmt::Debug;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

/// Below the four minutes after which some load balancers drop a quiet connection without closing it.
const WATCH_TIMEOUT_SECONDS: u32 = 120;

/// Calls `set` with each object that appears or changes, and with nothing for each name that goes or cannot be read.
/// Returns once the first listing is complete, and goes on in the background.
pub(crate) async fn follow<K>(api: Api<DeserializeGuard<K>>, set: impl Fn(&str, Option<K>) + Send + 'static)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (listed, first_listing) = oneshot::channel();
    let mut listed = Some(listed);
    let config = watcher::Config::default().timeout(WATCH_TIMEOUT_SECONDS);
    let mut events = watcher::watcher(api, config).default_backoff().boxed();
    tokio::spawn(async move {
        let kind = &*K::kind(&());
        let mut known = HashSet::new();
        // What was known before a new listing, and has not come up in it yet.
        let mut unconfirmed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unconfirmed.extend(known.drain()),
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let name = object.name_any();
                    let readable = object.0.inspect_err(|fault| tracing::warn!(kind, name, fault.error, "unreadable"));
                    set(&name, readable.ok());
                    unconfirmed.remove(&name);
                    known.insert(name);
                }
                Ok(Event::Delete(object)) => {
                    let name = object.name_any();
                    set(&name, None);
                    known.remove(&name);
                }
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unconfirmed).iter().for_each(|name| set(name, None));
                    listed.take().map(|listed| listed.send(()));
                }
                Err(error) => tracing::warn!(kind, %error, "cannot watch; serving from what was last seen"),
            }
        }
    });
    first_listing.await.ok();
}
