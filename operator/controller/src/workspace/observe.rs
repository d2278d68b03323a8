//! Gathers what a plan is made from, out of the caches or from the API server.

use std::sync::Arc;

use agentws_api::{AgentWorkspace, AgentWorkspaceClass, AgentWorkspaceClassSpec, keys};
use futures::{StreamExt, TryStreamExt, future::ready};
use k8s_openapi::{
    api::{
        core::v1::{Event, PersistentVolumeClaim, Pod, Secret},
        networking::v1::NetworkPolicy,
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PartialObjectMeta},
    runtime::{
        Controller,
        reflector::{ObjectRef, Store},
        watcher,
    },
};

use super::{Context, pod};
use crate::{
    Error,
    cache::{self, Watchable},
    objects,
};

/// The Events that explain why a claim or pod is stuck, which their status does not.
const TELLING_WARNINGS: [&str; 4] =
    ["ProvisioningFailed", "FailedAttachVolume", "FailedMount", "FailedCreatePodSandBox"];

/// Everything that a plan depends on, besides the configuration.
#[derive(Clone, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub workspace: AgentWorkspace,
    /// The object that the workspace names as its class.
    pub class: Option<AgentWorkspaceClassSpec>,
    /// The claims of this workspace name, whoever owns them. From the cache, only the one that the status names.
    pub claims: Vec<PersistentVolumeClaim>,
    /// The pod with the workspace's name, whoever made it.
    pub pod: Option<Pod>,
    /// That pod's certificate.
    pub certificate: Option<PartialObjectMeta<Secret>>,
    pub policies: Vec<Arc<NetworkPolicy>>,
    /// The latest telling warning about the pod and each claim.
    pub warnings: Vec<Event>,
    /// The digest of the authorities that a certificate's Secret should hold.
    pub trust_digest: String,
}

pub(super) struct Caches {
    classes: Store<AgentWorkspaceClass>,
    claims: Store<PersistentVolumeClaim>,
    pods: Store<Pod>,
    certificates: Store<PartialObjectMeta<Secret>>,
    policies: Store<NetworkPolicy>,
    /// Each is stored under the UID of the object that it is about.
    warnings: Store<Event>,
    ready: tokio::sync::OnceCell<()>,
}

/// The caches, and a controller that fills them and is triggered by their changes.
pub(super) fn watch(client: &Client, namespace: &str) -> (Caches, Controller<AgentWorkspace>) {
    let all = watcher::Config::default;
    let managed = || all().labels(&objects::managed_selector());
    let (workspaces, workspace_changes) = cache::fill(cache::guarded(client, namespace, all()));
    let (classes, class_changes) = cache::fill(cache::guarded::<AgentWorkspaceClass>(client, namespace, all()));
    let (claims, claim_changes) = cache::fill(cache::guarded(client, namespace, managed()));
    let (pods, pod_changes) = cache::fill(cache::guarded(client, namespace, managed()));
    let (policies, policy_changes) = cache::fill(cache::guarded(client, namespace, managed()));
    let (certificates, certificate_changes) =
        cache::fill(cache::events(Api::namespaced(client.clone(), namespace), managed()));
    let warning_events = cache::guarded(client, namespace, all().fields("type=Warning"));
    let (warnings, warning_changes) = cache::fill(warning_events.try_filter_map(|event| ready(Ok(telling(event)))));

    let (members, warned_claims) = (workspaces.clone(), claims.clone());
    let controller = Controller::for_stream(workspace_changes, workspaces)
        .watches_stream(claim_changes, |claim| workspace_of(&claim))
        .watches_stream(pod_changes, |pod| workspace_of(&pod))
        .watches_stream(certificate_changes, |certificate| workspace_of(&certificate))
        .watches_stream(class_changes, move |class| {
            let members = members.state_filter(|workspace| workspace.class_name() == class.name_any());
            members.iter().map(|workspace| ObjectRef::from_obj(&**workspace)).collect::<Vec<_>>()
        })
        .watches_stream(warning_changes, move |warning| {
            let (about, namespace) = (&warning.involved_object, warning.namespace()?);
            match about.kind.as_deref()? {
                "Pod" => Some(ObjectRef::new(about.name.as_ref()?).within(&namespace)),
                _ => workspace_of(&*warned_claims.get(&ObjectRef::new(about.name.as_ref()?).within(&namespace))?),
            }
        })
        .reconcile_all_on(policy_changes.filter_map(|change| {
            ready(change.map(drop).inspect_err(|error| tracing::warn!(%error, "cannot watch NetworkPolicies")).ok())
        }));
    (Caches { classes, claims, pods, certificates, policies, warnings, ready: Default::default() }, controller)
}

fn workspace_of<K: Watchable>(child: &K) -> Option<ObjectRef<AgentWorkspace>> {
    Some(ObjectRef::new(objects::label(child, keys::WORKSPACE_LABEL)?).within(&child.namespace()?))
}

fn telling(mut change: watcher::Event<Event>) -> Option<watcher::Event<Event>> {
    use watcher::Event::{Apply, Delete, InitApply};
    if let Apply(warning) | Delete(warning) | InitApply(warning) = &mut change {
        warning.reason.as_deref().filter(|reason| TELLING_WARNINGS.contains(reason))?;
        warning.metadata.name = Some(warning.involved_object.uid.clone()?);
    }
    Some(change)
}

fn get<K: Watchable>(store: &Store<K>, name: &str, context: &Context) -> Option<K> {
    store.get(&ObjectRef::new(name).within(&context.config.workspace_namespace)).map(Arc::unwrap_or_clone)
}

impl Caches {
    /// An empty cache would send every workspace to the API server when the operator starts.
    async fn wait_until_filled(&self) {
        let filled = async || {
            // A store fails only when its watch is dropped, and then so is this reconcile.
            let _ = tokio::join!(
                self.classes.wait_until_ready(),
                self.claims.wait_until_ready(),
                self.pods.wait_until_ready(),
                self.certificates.wait_until_ready(),
                self.policies.wait_until_ready(),
                self.warnings.wait_until_ready(),
            );
        };
        self.ready.get_or_init(filled).await;
    }
}

pub(super) async fn cached(workspace: &AgentWorkspace, context: &Context) -> Observed {
    let caches = &context.caches;
    caches.wait_until_filled().await;
    let claim_name = workspace.status.as_ref().and_then(|status| status.claim_name.as_ref());
    let claims = claim_name.and_then(|name| get(&caches.claims, name, context)).into_iter().collect();
    let pod = get(&caches.pods, &workspace.name_any(), context);
    let certificate_name = pod.as_ref().and_then(pod::certificate_name);
    let certificate = certificate_name.and_then(|name| get(&caches.certificates, &name, context));
    let class = get(&caches.classes, workspace.class_name(), context);
    assemble(workspace.clone(), class, claims, pod, certificate, context)
}

/// `None` if the workspace is gone.
pub(super) async fn live(cached: &AgentWorkspace, context: &Context) -> Result<Option<Observed>, Error> {
    let name = cached.name_any();
    let of_workspace = format!("{},{}={name}", objects::managed_selector(), keys::WORKSPACE_LABEL);
    let of_workspace = ListParams::default().labels(&of_workspace);
    let (workspace, class, claims, pod) = tokio::try_join!(
        async { context.api::<AgentWorkspace>().get_opt(&name).await.map_err(Error::read("the workspace")) },
        live_class(cached.class_name(), context),
        async { context.api().list(&of_workspace).await.map_err(Error::read("the claims")) },
        async { context.api::<Pod>().get_opt(&name).await.map_err(Error::read("the pod")) },
    )?;
    let Some(workspace) = workspace else { return Ok(None) };
    let same_class = workspace.class_name() == cached.class_name();
    let class = if same_class { class } else { live_class(workspace.class_name(), context).await? };
    let certificate = match pod.as_ref().and_then(pod::certificate_name) {
        Some(name) => context.api::<Secret>().get_metadata_opt(&name).await.map_err(Error::read("the certificate"))?,
        None => None,
    };
    Ok(Some(assemble(workspace, class, claims.items, pod, certificate, context)))
}

async fn live_class(name: &str, context: &Context) -> Result<Option<AgentWorkspaceClass>, Error> {
    context.api().get_opt(name).await.map_err(Error::read("the class"))
}

fn assemble(
    workspace: AgentWorkspace,
    class: Option<AgentWorkspaceClass>,
    claims: Vec<PersistentVolumeClaim>,
    pod: Option<Pod>,
    certificate: Option<PartialObjectMeta<Secret>>,
    context: &Context,
) -> Observed {
    let uids = claims.iter().map(ResourceExt::uid).chain(pod.iter().map(ResourceExt::uid)).flatten();
    let warnings = uids.filter_map(|uid| get(&context.caches.warnings, &uid, context)).collect();
    Observed {
        now: Timestamp::now(),
        workspace,
        class: class.map(|class| class.spec),
        claims,
        pod,
        certificate,
        policies: context.caches.policies.state(),
        warnings,
        trust_digest: context.authorities.borrow().trust_digest(),
    }
}
