//! Gathers what a plan is made from, out of the caches or from the API server.

use std::{collections::BTreeMap, sync::Arc};

use agentws_api::{AgentWorkspace, AgentWorkspaceClass, AgentWorkspaceClassSpec, keys, snapshot::VolumeSnapshot};
use k8s_openapi::{
    api::{
        core::v1::{Event, PersistentVolumeClaim, Pod, Secret},
        networking::v1::NetworkPolicy,
    },
    jiff::Timestamp,
};
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams, PartialObjectMeta},
    runtime::reflector::{ObjectRef, Store},
};

use super::{Context, Heard, caches::POOLED, pod, pool, settings, volume};
use crate::{Error, cache::Watchable, objects, rollout::Listing};

/// Everything that a plan depends on, besides the configuration.
#[derive(Clone, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub workspace: AgentWorkspace,
    /// The object that the workspace names as its class.
    pub class: Option<AgentWorkspaceClassSpec>,
    /// The claims of this workspace name, whoever owns them.
    pub claims: Vec<PersistentVolumeClaim>,
    /// The last of the next generations whose name is taken by a claim that has been given to another workspace.
    pub reassigned_generation: Option<u32>,
    /// The pod with the workspace's label, or else a pool's on one of those claims, or else any with its name.
    pub pod: Option<Pod>,
    /// That pod's certificate.
    pub certificate: Option<PartialObjectMeta<Secret>>,
    /// The id of the agent that was last asked what it is doing, and its answer.
    pub heard: Option<(String, Heard)>,
    pub policies: Vec<Arc<NetworkPolicy>>,
    /// The latest telling warning about the pod and each claim.
    pub warnings: Vec<Event>,
    /// The digest of the authorities that a certificate's Secret should hold.
    pub trust_digest: String,
    /// Those with the workspace's label, and those that it asks to copy, whoever owns them.
    pub snapshots: Vec<VolumeSnapshot>,
    pub snapshot_classes: Vec<Arc<DynamicObject>>,
    /// The workspace that this one says it is a fork of, whoever owns it.
    pub parent: Option<AgentWorkspace>,
    /// The claims of that name, while this fork has yet to be filled.
    pub parents_claims: Vec<PersistentVolumeClaim>,
    /// The forks of this workspace, or of its parent.
    pub forks: Vec<Arc<AgentWorkspace>>,
    /// The members of the class's warm pool, for a workspace that has no volume yet.
    pub warm: Vec<(PersistentVolumeClaim, Pod)>,
    pub workloads: Listing,
    /// Why an object that the previous plan wanted could not be made, by the object's name.
    pub refusals: BTreeMap<String, String>,
}

impl Observed {
    /// A workspace with nothing around it.
    pub fn alone(workspace: AgentWorkspace, now: Timestamp, trust_digest: String) -> Self {
        Self {
            now,
            workspace,
            class: None,
            claims: vec![],
            reassigned_generation: None,
            pod: None,
            certificate: None,
            heard: None,
            policies: vec![],
            warnings: vec![],
            trust_digest,
            snapshots: vec![],
            snapshot_classes: vec![],
            parent: None,
            parents_claims: vec![],
            forks: vec![],
            warm: vec![],
            workloads: Listing::default(),
            refusals: BTreeMap::new(),
        }
    }

    fn class_name(&self) -> &str {
        settings::class_name(&self.workspace, self.parent.as_ref())
    }

    fn parent_to_copy(&self) -> Option<&str> {
        self.workspace.open_fork()?.workspace.as_deref()
    }

    /// The names that the pod can have, if none has the workspace's label.
    fn other_pod_names(&self) -> Vec<String> {
        let adopted = self.claims.iter().map(ResourceExt::name_any).filter(|name| pool::is_member_name(name));
        adopted.chain([self.workspace.name_any()]).collect()
    }

    fn missing_snapshots(&self) -> Vec<String> {
        let is_missing = |name: &&str| self.snapshots.iter().all(|snapshot| snapshot.name_any() != *name);
        named_snapshots(&self.workspace).filter(is_missing).map(String::from).collect()
    }
}

/// The snapshots that a workspace has yet to copy.
fn named_snapshots(workspace: &AgentWorkspace) -> impl Iterator<Item = &str> {
    let restored = workspace.open_restore().and_then(|restore| restore.snapshot.as_deref());
    let forked = workspace.open_fork().and_then(|source| source.snapshot.as_deref());
    restored.into_iter().chain(forked)
}

pub(super) fn get<K: Watchable>(store: &Store<K>, name: &str, context: &Context) -> Option<K> {
    store.get(&ObjectRef::new(name).within(&context.config.workspace_namespace)).map(Arc::unwrap_or_clone)
}

pub(super) async fn cached(workspace: &AgentWorkspace, context: &Context) -> Observed {
    let (caches, name) = (&context.caches, workspace.name_any());
    caches.wait_until_filled().await;
    let mut seen = begin(workspace.clone(), context);
    seen.parent = workspace.parent_name().and_then(|parent| get(&caches.workspaces.store, parent, context));
    seen.parents_claims = seen.parent_to_copy().map(|parent| caches.claims.cloned(parent)).unwrap_or_default();
    seen.class = get(&caches.classes, seen.class_name(), context).map(|class| class.spec);
    seen.claims = caches.claims.cloned(&name);
    let by_name = || seen.other_pod_names().iter().find_map(|name| get(&caches.pods.store, name, context));
    seen.pod = caches.pods.cloned(&name).pop().or_else(by_name);
    let certificate_name = seen.pod.as_ref().and_then(pod::certificate_name);
    seen.certificate = certificate_name.and_then(|name| get(&caches.certificates, &name, context));
    seen.snapshots = caches.snapshots.cloned(&name);
    for name in seen.missing_snapshots() {
        seen.snapshots.extend(get(&caches.snapshots.store, &name, context));
    }
    finish(seen, context)
}

/// `None` if the workspace is gone.
pub(super) async fn live(cached: &AgentWorkspace, context: &Context) -> Result<Option<Observed>, Error> {
    let name = cached.name_any();
    let managed = |name: &str| format!("{},{}={name}", objects::managed_selector(), keys::WORKSPACE_LABEL);
    let (workspace, class, claims, mut pods, snapshots, named_pod) = tokio::try_join!(
        read::<AgentWorkspace>(&name, "the workspace", context),
        read::<AgentWorkspaceClass>(cached.class_name(), "the class", context),
        list(managed(&name), "the claims", context),
        list::<Pod>(managed(&name), "the pods", context),
        list(format!("{}={name}", keys::WORKSPACE_LABEL), "the snapshots", context),
        read::<Pod>(&name, "the pod", context),
    )?;
    let Some(workspace) = workspace else { return Ok(None) };
    let mut seen = Observed { claims, snapshots, pod: pods.pop(), ..begin(workspace, context) };

    if let Some(parent) = seen.workspace.parent_name() {
        seen.parent = read(parent, "the parent", context).await?;
    }
    if let Some(parent) = seen.parent_to_copy() {
        seen.parents_claims = list(managed(parent), "the parent's claims", context).await?;
    }
    let same_class = seen.class_name() == cached.class_name();
    let class = if same_class { class } else { read(seen.class_name(), "the class", context).await? };
    seen.class = class.map(|class| class.spec);
    for other in seen.other_pod_names() {
        if seen.pod.is_none() {
            seen.pod = if other == name { named_pod.clone() } else { read(&other, "the pod", context).await? };
        }
    }
    if let Some(name) = seen.pod.as_ref().and_then(pod::certificate_name) {
        let certificate = context.api::<Secret>().get_metadata_opt(&name).await;
        seen.certificate = certificate.map_err(Error::read("the certificate"))?;
    }
    for name in seen.missing_snapshots() {
        seen.snapshots.extend(read(&name, "the snapshot", context).await?);
    }
    Ok(Some(finish(seen, context)))
}

/// The cluster may lack the kind itself, and then the answer has no reason.
async fn read<K: Watchable>(name: &str, what: &'static str, context: &Context) -> Result<Option<K>, Error> {
    match context.api().get(name).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some).map_err(Error::read(what)),
    }
}

pub(super) async fn list<K: Watchable>(
    selector: String,
    what: &'static str,
    context: &Context,
) -> Result<Vec<K>, Error> {
    match context.api().list(&ListParams::default().labels(&selector)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(vec![]),
        answer => answer.map(|list| list.items).map_err(Error::read(what)),
    }
}

fn begin(workspace: AgentWorkspace, context: &Context) -> Observed {
    Observed::alone(workspace, Timestamp::now(), context.authorities.borrow().trust_digest())
}

/// Adds what always comes from memory. A write that rests on any of it is a compare-and-swap, or harmless.
fn finish(mut seen: Observed, context: &Context) -> Observed {
    let (caches, name) = (&context.caches, seen.workspace.name_any());
    let uids = seen.claims.iter().map(ResourceExt::uid).chain(seen.pod.iter().map(ResourceExt::uid)).flatten();
    seen.warnings = uids.filter_map(|uid| get(&caches.warnings, &uid, context)).collect();
    let is_reassigned = |generation: &u32| {
        let claim = get(&caches.claims.store, &volume::claim_name(&name, *generation), context);
        claim.is_some_and(|claim| objects::label(&claim, keys::WORKSPACE_LABEL) != Some(&name))
    };
    seen.reassigned_generation = (volume::next_generation(&seen)..u32::MAX).take_while(is_reassigned).last();
    seen.policies = caches.policies.state();
    seen.snapshot_classes = caches.snapshot_classes.state();
    seen.forks = caches.workspaces.group(seen.workspace.parent_name().unwrap_or(&name));
    seen.workloads = context.inventory.listing();
    seen.heard = context.memory.of(&name);
    let has_volume = seen.workspace.status.as_ref().is_some_and(|status| status.claim_name.is_some());
    if seen.pod.is_none() && !has_volume {
        let label = pool::label(seen.class_name());
        let claims = caches.claims.group(POOLED).into_iter();
        let claims = claims.filter(|claim| objects::label(&**claim, keys::WARM_POOL_LABEL) == Some(&label));
        let with_pod = |claim: Arc<PersistentVolumeClaim>| {
            get(&caches.pods.store, &claim.name_any(), context).map(|pod| (Arc::unwrap_or_clone(claim), pod))
        };
        seen.warm = claims.filter_map(with_pod).collect();
    }
    seen.now = Timestamp::now();
    seen
}
