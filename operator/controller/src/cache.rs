//! Watches that fill a cache.

use std::fmt::Debug;

use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::{DeserializeGuard, NamespaceResourceScope},
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;

/// Shorter than the idle limits of load balancers, which drop a quiet watch without closing it.
/// The client gives up on a silent watch just after this.
const WATCH_TIMEOUT_SECONDS: u32 = 50;

/// A kind that can be watched in one namespace.
pub(crate) trait Watchable:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Watchable for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Objects that were added, changed or deleted, each announced after the cache has it.
pub(crate) type Changes<K> = BoxStream<'static, Result<K, watcher::Error>>;

/// A watch that an object which cannot be parsed does not stall. Such an object is logged and skipped.
pub(crate) fn guarded<K: Watchable>(
    client: &Client,
    namespace: &str,
    filter: watcher::Config,
) -> impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + use<K> {
    let api = Api::<DeserializeGuard<K>>::namespaced(client.clone(), namespace);
    events(api, filter).try_filter_map(|event| {
        let parsed = |guard: DeserializeGuard<K>| {
            let name = guard.name_any();
            guard.0.inspect_err(|error| tracing::warn!(kind = %K::kind(&()), name, %error, "cannot parse")).ok()
        };
        ready(Ok(match event {
            Event::Init => Some(Event::Init),
            Event::InitApply(guard) => parsed(guard).map(Event::InitApply),
            Event::InitDone => Some(Event::InitDone),
            Event::Apply(guard) => parsed(guard).map(Event::Apply),
            Event::Delete(guard) => parsed(guard).map(Event::Delete),
        }))
    })
}

/// A watch that retries for ever, of objects without their bulky `managedFields`.
pub(crate) fn events<K>(
    api: Api<K>,
    filter: watcher::Config,
) -> impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watcher::watcher(api, filter.timeout(WATCH_TIMEOUT_SECONDS))
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
}

/// The cache that `events` fill while the returned stream is polled.
pub(crate) fn fill<K: Watchable>(
    events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static,
) -> (Store<K>, Changes<K>) {
    let (store, mut writer) = reflector::store();
    let reader = store.clone();
    let changes = events.map_ok(move |event| {
        // A new list reaches the cache only when it is complete, and does not mention what was deleted meanwhile.
        let before = if matches!(event, Event::InitDone) { reader.state() } else { vec![] };
        writer.apply_watcher_event(&event);
        let changed = match event {
            Event::Apply(object) | Event::Delete(object) => vec![object],
            Event::Init | Event::InitApply(_) => vec![],
            Event::InitDone => {
                let gone =
                    before.into_iter().filter(|old| reader.get(&reflector::ObjectRef::from_obj(&**old)).is_none());
                gone.chain(reader.state()).map(|object| K::clone(&object)).collect()
            }
        };
        futures::stream::iter(changed.into_iter().map(Ok))
    });
    (store, changes.try_flatten().boxed())
}
