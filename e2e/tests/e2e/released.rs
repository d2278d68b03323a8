//! Today's chart, installed over a release's objects and volume. See `tests/fixtures/released`.

use std::fs::File;
use std::path::PathBuf;

use agentws_e2e::{Cluster, Mcp, RELEASE, WORKSPACE_NAMESPACE, eventually, helm, kubectl, setting, try_kubectl};
use agentws_tests::{Browser, repository};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::lifecycle_disruptive::pool;

/// The name of her workspace, and her subject.
const ALICE: &str = "released-alice";
const GUEST: &str = "released-bob";
const LEAVER: &str = "released-carol";
const POOLS: &str = "agentws-warm-pools";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/released/0.1.0/cluster").join(name)
}

fn objects() -> Vec<Value> {
    let mut list: Value = serde_json::from_slice(&std::fs::read(fixture("objects.json")).unwrap()).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// The first of its kind whose name starts with `prefix`.
fn released(kind: &str, prefix: &str) -> Value {
    let is_wanted = |object: &Value| object["kind"] == kind && name(object).starts_with(prefix);
    objects().into_iter().find(is_wanted).unwrap()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// An object without what tied it to its first cluster, as a backup tool puts it back.
fn portable(object: &Value) -> Value {
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("agentws.dev/"));
    let metadata = json!({"name": name(object), "labels": object["metadata"]["labels"], "annotations": annotations});
    let mut spec = object["spec"].clone();
    spec.as_object_mut().unwrap().remove("volumeName");
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": spec})
}

#[tokio::test]
async fn todays_chart_finds_the_owners_files_on_a_released_volume() {
    let cluster = Cluster::exclusive().await;
    assert_every_custom_resource_is_accepted().await;
    let claim = released("PersistentVolumeClaim", ALICE);
    let snapshot = released("VolumeSnapshot", ALICE);
    cluster.apply(portable(&claim)).await;
    fill(&cluster, name(&claim)).await;
    cluster.apply(portable(&snapshot)).await;
    install_over_released_objects(&cluster).await;

    let alice = cluster.user(ALICE).await;
    for reader in [&alice, &cluster.user(GUEST).await] {
        let diary = read_diary(reader).await;
        assert!(diary.starts_with("1: Tuesday\n"), "{diary}");
    }
    alice.text("undo_changes", json!({"count": 1})).await;
    let command = r#"test "$NPM_TOKEN" = released-secret && echo "$TEAM" && cat diary.txt"#;
    let ran = alice.record("run_command", json!({"command": command, "secret_refs": ["NPM_TOKEN"]})).await;
    assert_eq!(ran["stdout"], "shop\nMonday\n");
    assert!(alice.text("project_memory_get", json!({"key": "prices"})).await.contains("In cents"));

    let listed = alice.record("list_snapshots", json!({"kind": "volume"})).await;
    let [found] = &listed["snapshots"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!(found["snapshot_id"], name(&snapshot));
    assert_eq!(found["name"], "before the upgrade");

    let leaver = cluster.user(LEAVER).await.request("tools/list", json!({})).await;
    leaver.assert_refused(401, "invalid_token", "ended your access");
    assert_the_pool_is_reported_as_it_was(&cluster).await;
    // The next test would take a member that is on its way out for its own.
    kubectl(&["delete", "agentwsclass", "released-warm"]).await;
    pool(0).await;
}

/// A dry run is strict, so it also fails for a field that today's definitions would drop.
async fn assert_every_custom_resource_is_accepted() {
    let is_ours = |object: &&Value| object["apiVersion"].as_str().unwrap().starts_with("agentws.dev/");
    let items: Vec<_> = objects().iter().filter(is_ours).map(portable).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    try_kubectl(&["apply", "--dry-run=server", "--validate=strict", "--filename=-"], &list.to_string()).await.output();
}

/// Unpacks the released volume into a claim, as the sandbox's user.
async fn fill(cluster: &Cluster, claim: &str) {
    let container = json!({
        "name": "fill", "image": "debian:bookworm-slim", "imagePullPolicy": "Never", "command": ["sleep", "600"],
        "volumeMounts": [{"name": "home", "mountPath": "/home"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let user = json!({
        "runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let volume = json!({"name": "home", "persistentVolumeClaim": {"claimName": claim}});
    let spec = json!({
        "containers": [container], "volumes": [volume], "securityContext": user, "terminationGracePeriodSeconds": 0,
    });
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "released-fill"}, "spec": spec}))
        .await;
    kubectl(&["wait", "pod/released-fill", "--for=condition=Ready", "--timeout=3m"]).await;

    let mut unpack = tokio::process::Command::new("kubectl");
    unpack.args(["--namespace", WORKSPACE_NAMESPACE, "exec", "--stdin", "released-fill", "--"]);
    unpack.args(["tar", "--extract", "--gzip", "--same-permissions", "--touch", "--directory=/home"]);
    assert!(unpack.stdin(File::open(fixture("volume.tar.gz")).unwrap()).status().await.unwrap().success());
}

/// The operator starts with the objects in place, status included, as it does in an upgrade.
async fn install_over_released_objects(cluster: &Cluster) {
    let workspace = released("AgentWorkspace", ALICE);
    let mut items: Vec<_> = objects().into_iter().filter(|object| object["kind"] == "AgentWorkspaceClass").collect();
    items.extend([released("AgentAccessRecord", "offboarding-"), workspace.clone()]);
    for item in &items {
        cluster.remove_later(item["kind"].as_str().unwrap(), name(item));
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items.iter().map(portable).collect::<Vec<_>>()});
    let status = json!({"status": workspace["status"]}).to_string();

    helm(&["uninstall", RELEASE, "--wait"]).await.output();
    let applied = try_kubectl(&["apply", "--filename=-"], &list.to_string()).await;
    let patch = ["patch", "agentws", ALICE, "--subresource=status", "--type=merge", "--patch", &status];
    let patched = try_kubectl(&patch, "").await;
    helm(&["install", RELEASE, "charts/agentws", "--values", &setting("AGENTWS_E2E_VALUES"), "--wait"]).await.output();
    // Only now, so that a failure leaves the other tests an install.
    applied.output();
    patched.output();
    cluster.old_pods_gone().await;
}

/// Waits until the Service routes and the workspace has started.
async fn read_diary(user: &Mcp) -> String {
    let call = json!({"name": "read_file", "arguments": {"file_path": "diary.txt", "workspace": ALICE}});
    eventually("the diary to be read", async || {
        let result = user.try_request("tools/call", call.clone()).await.ok()?.tool_result();
        (!result.is_error).then_some(result.text)
    })
    .await
}

/// The operator replaces this report when it starts, and during an upgrade gateways of both releases read it.
async fn assert_the_pool_is_reported_as_it_was(cluster: &Cluster) {
    let released: Secret = serde_json::from_value(released("Secret", POOLS)).unwrap();
    eventually("the released report", async || {
        cluster.api::<Secret>().get_opt(POOLS).await.unwrap().filter(|report| report.data == released.data)
    })
    .await;
    let mut administrator = Browser::new("root");
    administrator.sign_in(&setting("AGENTWS_URL").replace("/mcp", "/ui")).await;
    let shown = administrator.get(&setting("AGENTWS_URL").replace("/mcp", "/api/v1/pools")).await;
    let shown: Value = serde_json::from_str(&shown.text).unwrap();
    assert_eq!(shown["pools"], json!([{"class": "released-warm", "size": 1, "ready": 1}]));
}
