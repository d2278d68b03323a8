//! Watches that fill a cache.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Debug,
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use futures::{
    Stream, StreamExt, TryStreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::{DeserializeGuard, NamespaceResourceScope},
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher::{self, Event},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

/// Shorter than the idle limits of load balancers, which drop a quiet watch without closing it.
/// The client gives up on a silent watch just after this.
const WATCH_TIMEOUT_SECONDS: u32 = 50;
/// How often to look whether a kind that the cluster lacks has been installed.
const ABSENT_KIND_RETRY: Duration = Duration::from_secs(30);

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

/// A watch of a kind that the cluster may not have. While it does not, there are no such objects.
pub(crate) fn optional<K: Send + 'static>(
    events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static,
) -> impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    events.flat_map(|event| match event {
        Err(InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)))
            if status.code == 404 =>
        {
            let pause = stream::once(tokio::time::sleep(ABSENT_KIND_RETRY)).filter_map(|()| ready(None));
            stream::iter([Ok(Event::Init), Ok(Event::InitDone)]).chain(pause).boxed()
        }
        event => stream::iter([event]).boxed(),
    })
}

/// A cache in which the objects of one group can be found without looking at the rest.
pub(crate) struct Grouped<K: Watchable> {
    pub store: Store<K>,
    groups: Arc<Mutex<Groups>>,
    namespace: String,
}

#[derive(Default)]
struct Groups {
    members: HashMap<String, BTreeSet<String>>,
    group_of: HashMap<String, String>,
}

impl Groups {
    fn set(&mut self, name: String, group: Option<&str>) {
        if let Some(old) = self.group_of.remove(&name)
            && self.members.get_mut(&old).is_some_and(|members| members.remove(&name) && members.is_empty())
        {
            self.members.remove(&old);
        }
        if let Some(group) = group {
            self.members.entry(group.into()).or_default().insert(name.clone());
            self.group_of.insert(name, group.into());
        }
    }
}

impl<K: Watchable> Grouped<K> {
    pub(crate) fn fill(
        events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static,
        namespace: &str,
        group_of: fn(&K) -> Option<&str>,
    ) -> (Arc<Self>, Changes<K>) {
        let groups = Arc::new(Mutex::new(Groups::default()));
        let (own, mut listed) = (groups.clone(), Groups::default());
        // From the events and not the changes, so that the groups are complete by the time that the store is ready.
        let events = events.inspect_ok(move |event| match event {
            Event::Init => listed = Groups::default(),
            Event::InitApply(object) => listed.set(object.name_any(), group_of(object)),
            Event::InitDone => *own.lock() = std::mem::take(&mut listed),
            Event::Apply(object) => own.lock().set(object.name_any(), group_of(object)),
            Event::Delete(object) => own.lock().set(object.name_any(), None),
        });
        let (store, changes) = fill(events);
        (Arc::new(Self { store, groups, namespace: namespace.into() }), changes)
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<K>> {
        self.store.get(&reflector::ObjectRef::new(name).within(&self.namespace))
    }

    /// In the order of their names.
    pub(crate) fn group(&self, group: &str) -> Vec<Arc<K>> {
        self.groups.lock().members.get(group).into_iter().flatten().filter_map(|name| self.get(name)).collect()
    }

    pub(crate) fn cloned(&self, group: &str) -> Vec<K> {
        self.group(group).into_iter().map(Arc::unwrap_or_clone).collect()
    }
}

/// The cache that `events` fill while the returned stream is polled.
pub(crate) fn fill<K: Watchable>(
    events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static,
) -> (Store<K>, Changes<K>) {
    fill_kind(events, ())
}

/// The same for a kind that has no Rust type.
pub(crate) fn fill_kind<K>(
    events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + 'static,
    kind: K::DynamicType,
) -> (Store<K>, Changes<K>)
where
    K: Resource<DynamicType: Clone + Eq + Hash + Send + Sync> + Clone + Send + Sync + 'static,
{
    let mut writer = reflector::store::Writer::new(kind.clone());
    let store = writer.as_reader();
    let reader = store.clone();
    let changes = events.map_ok(move |event| {
        // A new list reaches the cache only when it is complete, and does not mention what was deleted meanwhile.
        let before = if matches!(event, Event::InitDone) { reader.state() } else { vec![] };
        writer.apply_watcher_event(&event);
        let changed = match event {
            Event::Apply(object) | Event::Delete(object) => vec![Arc::new(object)],
            Event::Init | Event::InitApply(_) => vec![],
            Event::InitDone => {
                let key = |old: &K| reflector::ObjectRef::from_obj_with(old, kind.clone());
                let gone = before.into_iter().filter(|old| reader.get(&key(old)).is_none());
                gone.chain(reader.state()).collect()
            }
        };
        // Each is copied only when its turn comes, so that a long list is not held twice.
        stream::iter(changed.into_iter().map(Arc::<K>::unwrap_or_clone).map(Ok))
    });
    (store, changes.try_flatten().boxed())
}
