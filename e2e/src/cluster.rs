//! One test's hold on the shared cluster.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use agentws_api::AgentWorkspace;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::queue::{Need, Permit};
use crate::{eventually, release, settled_leader, try_kubectl};

pub const RELEASE: &str = "agentws";
pub const RELEASE_NAMESPACE: &str = "agentws";
pub const WORKSPACE_NAMESPACE: &str = "agentws-workspaces";

/// One of the variables that `e2e/cluster exec` sets.
pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through `e2e/cluster exec --`"))
}

/// A name that no other test or earlier run has used. Volumes outlive their workspaces, so names cannot be reused.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", RandomState::new().hash_one(prefix) as u32)
}

/// When dropped, it deletes the objects that the test applied, and undoes its upgrade.
pub struct Cluster {
    pub client: kube::Client,
    created: Mutex<Vec<String>>,
    is_upgraded: AtomicBool,
    began: Instant,
    permit: Permit,
}

impl Cluster {
    /// For a test that touches only its own objects.
    pub async fn shared() -> Self {
        Self::join(Need::Shared).await
    }

    /// For a test that disturbs the install. It waits for the others, and must leave the install as it was.
    pub async fn exclusive() -> Self {
        Self::join(Need::Exclusive).await
    }

    /// For a test that starts from other values. Such tests follow each other, which saves the rollouts back.
    pub async fn upgraded(options: &[&str]) -> Self {
        let cluster = Self::join(Need::Upgraded).await;
        cluster.upgrade(options).await;
        cluster
    }

    async fn join(need: Need) -> Self {
        let permit = tokio::task::spawn_blocking(move || Permit::take(need)).await.unwrap();
        agentws_proto::tls::install_provider();
        let mut config = kube::Config::infer().await.unwrap();
        config.proxy_url = None;
        let cluster = Self {
            client: config.try_into().unwrap(),
            created: Mutex::default(),
            is_upgraded: AtomicBool::new(need == Need::Upgraded),
            began: Instant::now(),
            permit,
        };
        cluster.old_pods_gone().await;
        cluster
    }

    /// Upgrades the release to its usual values with Helm's `options` over them.
    pub async fn upgrade(&self, options: &[&str]) {
        assert!(self.permit.is_alone(), "an upgrade would disturb other tests; use Cluster::upgraded");
        self.is_upgraded.store(true, Ordering::Relaxed);
        release::upgrade(options).await;
        self.old_pods_gone().await;
        settled_leader().await;
    }

    /// A gateway that is stopping can still be given a call, with the settings or the rights of an earlier install.
    pub async fn old_pods_gone(&self) {
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), RELEASE_NAMESPACE);
        eventually("the install's old pods to go", async || {
            let pods = pods.list_metadata(&ListParams::default()).await.unwrap();
            pods.iter().all(|pod| pod.metadata.deletion_timestamp.is_none()).then_some(())
        })
        .await;
    }

    /// Objects of one kind in the workspace namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), WORKSPACE_NAMESPACE)
    }

    /// Has an object in the workspace namespace deleted when the test ends.
    pub fn remove_later(&self, kind: &str, name: &str) {
        self.created.lock().unwrap().push(format!("{kind}/{name}"));
    }

    /// `kubectl apply` in the workspace namespace.
    pub async fn apply(&self, object: Value) {
        self.remove_later(object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        try_kubectl(&["apply", "--filename", "-"], &object.to_string()).await.output();
    }

    pub async fn apply_workspace(&self, name: &str, spec: Value) {
        let metadata = json!({"name": name});
        self.apply(
            json!({"apiVersion": "agentws.dev/v1alpha1", "kind": "AgentWorkspace", "metadata": metadata, "spec": spec}),
        )
        .await;
    }

    pub async fn apply_class(&self, name: &str, spec: Value) {
        let (kind, metadata) = ("AgentWorkspaceClass", json!({"name": name}));
        self.apply(json!({"apiVersion": "agentws.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}))
            .await;
    }

    /// Waits until the workspace is as `is_wanted` asks.
    pub async fn workspace_when(&self, name: &str, is_wanted: impl Fn(&AgentWorkspace) -> bool) -> AgentWorkspace {
        let what = format!("the workspace {name} to reach the wanted state");
        eventually(&what, async || self.api().get_opt(name).await.unwrap().filter(&is_wanted)).await
    }

    /// Waits until the workspace's Ready condition, for its present spec, has this reason.
    pub async fn workspace_with_reason(&self, name: &str, reason: &str) -> AgentWorkspace {
        self.workspace_when(name, |workspace| {
            let observed = workspace.status.as_ref().and_then(|status| status.observed_generation);
            observed == workspace.metadata.generation
                && workspace.condition(agentws_api::READY).is_some_and(|ready| ready.reason == reason)
        })
        .await
    }

    /// The install's pods of one component (`operator` or `gateway`) that are ready and not being deleted.
    pub async fn ready_pods(&self, component: &str) -> Vec<Pod> {
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), RELEASE_NAMESPACE);
        let selector = ListParams::default().labels(&format!("app.kubernetes.io/component={component}"));
        let is_ready = |pod: &Pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            pod.metadata.deletion_timestamp.is_none()
                && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        };
        pods.list(&selector).await.unwrap().into_iter().filter(is_ready).collect()
    }

    /// The MCP URL of each gateway replica, bypassing the Service.
    pub async fn replica_urls(&self) -> [String; 2] {
        eventually("two gateway replicas", async || {
            let addresses = self.ready_pods("gateway").await.into_iter().filter_map(|pod| pod.status?.pod_ip);
            addresses.map(|ip| format!("http://{ip}:8080/mcp")).collect::<Vec<_>>().try_into().ok()
        })
        .await
    }

    fn delete_created(&mut self) {
        let created = std::mem::take(self.created.get_mut().unwrap());
        if created.is_empty() {
            return;
        }
        let kubectl = |verb: &[&str]| {
            let mut command = std::process::Command::new("kubectl");
            command.args(verb).args(["--namespace", WORKSPACE_NAMESPACE, "--ignore-not-found"]).args(&created);
            command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        if std::thread::panicking() {
            eprintln!("the test's objects were:\n{}", kubectl(&["get", "--output=yaml"]));
        }
        kubectl(&["delete", "--wait=false"]);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.delete_created();
        if *self.is_upgraded.get_mut() && !self.permit.hand_over() {
            let output = release::restore();
            assert!(std::thread::panicking() || output.as_ref().unwrap().status.success(), "{output:?}");
        }
        // The test's own time includes its wait in the queue.
        eprintln!("it held the cluster for {} s", self.began.elapsed().as_secs());
    }
}
