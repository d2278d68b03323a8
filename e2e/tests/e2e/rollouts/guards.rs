//! Rollouts that must not go ahead, and what the API server lets the gateway write.

use agentws_e2e::{Cluster, kubectl, setting, try_kubectl, unique};
use serde_json::{Value, json};

use super::{DEBIAN, IN_NAMESPACE, Shop, assert_has, id_of};
use crate::operator_admission::AS_GATEWAY;

#[tokio::test]
async fn out_of_bounds_changed_and_expired_rollouts_are_refused() {
    let target = json!({"approval": "None", "imagePrefixes": ["agentws.test/"], "maxReplicas": 3});
    let shop = Shop::open(Cluster::shared().await, "Deployment", target).await;
    let redefine = async |field: &str, value: &str| {
        let patch = json!([{"op": "add", "path": format!("/spec/deployTargets/0/{field}"), "value": value}]);
        kubectl(&["patch", "agentws", &shop.name, "--type=json", "--patch", &patch.to_string()]).await;
    };
    for (arguments, why) in [
        (json!({"target": "web", "image": DEBIAN}), "only images under agentws.test/"),
        (json!({"target": "web", "replicas": 4}), "at most 3 replicas"),
        (json!({"target": "web", "command": ["id"]}), "no argument `command`"),
        (json!({"target": "web", "environment": {"LONG": "x".repeat(5000)}}), "4096"),
        (json!({"target": "web", "environment": {"A B": "1"}}), "not a variable's name"),
        (json!({"target": "db", "restart": true}), "It has: web"),
    ] {
        assert_has(shop.owner.failure("deployment_preflight", arguments).await, why);
    }

    let plan = shop.plan(json!({"environment": {"VERSION": "2"}})).await;
    let stranger = shop.cluster.user(&unique("stranger")).await;
    for tool in ["deployment_apply", "deployment_status"] {
        assert_has(stranger.failure(tool, id_of(&plan)).await, "You have no rollout");
    }
    kubectl(&["set", "env", IN_NAMESPACE, &shop.object, "OTHER=1"]).await;
    let spec = shop.spec().await;
    assert_has(shop.owner.failure("deployment_apply", id_of(&plan)).await, "has changed since this plan was made");

    redefine("approvalTimeout", "5s").await;
    let plan = shop.plan(json!({"replicas": 2})).await;
    shop.when(&plan["rollout_id"], |rollout| rollout["phase"] == "Expired").await;
    assert_has(shop.owner.failure("deployment_apply", id_of(&plan)).await, "is expired");

    redefine("namespace", "kube-system").await;
    let elsewhere = shop.owner.failure("deployment_preflight", json!({"target": "web", "restart": true})).await;
    assert_has(elsewhere, "rollouts.namespaces");
    assert_eq!(shop.spec().await, spec);
}

#[tokio::test]
async fn a_plan_cannot_be_changed_and_plans_do_not_use_up_the_snapshot_quota() {
    let shop = Shop::open(Cluster::shared().await, "Deployment", json!({})).await;
    let own = shop.owner.record("create_snapshot", json!({"name": "predeploy-mine"})).await;
    let mut plans = vec![];
    for replicas in 2..6 {
        plans.push(shop.plan(json!({"replicas": replicas})).await);
    }
    let listed = shop.owner.record("list_snapshots", json!({"kind": "volume"})).await;
    assert_eq!(listed["snapshots"].as_array().unwrap().len(), 4, "{listed}");
    for kept in [&own, &plans[3]] {
        assert_has(&listed, kept["snapshot_id"].as_str().unwrap());
    }

    let id = plans[0]["rollout_id"].as_str().unwrap();
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    for (option, patch, why) in [
        ("--dry-run=server", json!({"spec": {"change": {"replicas": 9}}}), "cannot be changed"),
        ("--subresource=status", json!({"status": {"plan": {"edits": []}}}), "cannot be changed"),
        ("--subresource=status", json!({"status": {"plan": null}}), "cannot be removed"),
        (AS_GATEWAY, json!({"metadata": {"labels": {"a": "b"}}}), "may not change labels"),
        (AS_GATEWAY, annotate("other", "a".into()), "may only add"),
        (AS_GATEWAY, annotate("agentws.dev/snapshot-id", "another".into()), "each once"),
        (AS_GATEWAY, annotate("agentws.dev/snapshot-id", Value::Null), "each once"),
    ] {
        let patch = patch.to_string();
        assert_has(
            try_kubectl(&["patch", "agentrollout", id, "--type=merge", "-p", &patch, option], "").await.refusal(),
            why,
        );
    }
}

#[tokio::test]
async fn the_gateway_can_neither_touch_a_workload_nor_create_an_approved_rollout() {
    let _cluster = Cluster::shared().await;
    for request in [
        &["get", "deployments", IN_NAMESPACE][..],
        &["patch", "deployments", IN_NAMESPACE],
        &["get", "pods", "--subresource=log", IN_NAMESPACE],
        &["update", "agentrollouts", "--subresource=status"],
        &["patch", "agentrollouts", "--subresource=status"],
        &["delete", "agentrollouts"],
    ] {
        let answer = try_kubectl(&[&["auth", "can-i", AS_GATEWAY], request].concat(), "").await;
        assert_eq!(answer.stdout, "no\n", "{request:?}");
    }
    let create = async |label: &str, annotations: Value| {
        let metadata = json!({"name": "trial", "labels": {"agentws.dev/workspace": label}, "annotations": annotations});
        let requester = json!({"issuer": setting("AGENTWS_E2E_ISSUER"), "subject": "alice"});
        let spec = json!({"workspace": "alice", "requester": requester, "target": "web", "change": {"restart": true}});
        let rollout =
            json!({"apiVersion": "agentws.dev/v1alpha1", "kind": "AgentRollout", "metadata": metadata, "spec": spec});
        try_kubectl(&["create", "--dry-run=server", "--filename=-", AS_GATEWAY], &rollout.to_string()).await
    };
    create("alice", Value::Null).await.output();
    assert_has(create("bob", Value::Null).await.refusal(), "its workspace's label");
    assert_has(create("alice", json!({"agentws.dev/decision": "{}"})).await.refusal(), "no other metadata");
}
