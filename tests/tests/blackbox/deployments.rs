//! The deployment tools where there is no cluster.

use agentws_tests::Local;
use serde_json::json;

#[tokio::test]
async fn without_a_cluster_there_are_no_targets_and_mixed_arguments_are_explained() {
    let local = Local::start();
    assert_eq!(local.mcp().record("deployment_status", json!({})).await["targets"], json!([]));
    for (tool, arguments, advice) in [
        ("deployment_preflight", json!({"target": "web", "image": "web:2"}), "need agentws on Kubernetes"),
        ("deployment_apply", json!({"rollout_id": "rollout-1"}), "need agentws on Kubernetes"),
        ("deployment_rollback", json!({"target": "web"}), "need agentws on Kubernetes"),
        ("deployment_preflight", json!({"image": "web:2"}), "needs a `target`"),
        ("deployment_apply", json!({"rollout_id": "rollout-1", "health_url": "/health"}), "are for Compose"),
        ("deployment_rollback", json!({"target": "web", "snapshot_id": "files-1"}), "or else `snapshot_id`"),
        ("deployment_rollback", json!({}), "or else `snapshot_id`"),
    ] {
        let refusal = local.mcp().failure(tool, arguments).await;
        assert!(refusal.contains(advice), "{tool}: {refusal}");
    }
}
