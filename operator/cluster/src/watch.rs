//! Follows one kind of object, without keeping the objects.

use agentws_api::watch::{self, Watchable};
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};

/// Calls `set` with each object that appears or changes, and with nothing for each name that goes or cannot be read.
/// Returns once the first listing is complete, and goes on in the background.
pub(crate) async fn follow<K: Watchable>(
    api: Api<DeserializeGuard<K>>,
    set: impl Fn(&str, Option<&K>) + Send + 'static,
) {
    let events = watch::events(api, watcher::Config::default());
    let events = watch::indexed(events, move |name, guard| set(name, guard.and_then(watch::parsed)));
    let mut events = events.inspect_err(|error| {
        tracing::warn!(kind = %K::kind(&()), %error, "cannot watch; serving from what was last seen");
    });
    while events.next().await.is_some_and(|event| !matches!(event, Ok(Event::InitDone))) {}
    tokio::spawn(events.count());
}
