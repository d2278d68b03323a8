//! Snapshots, which are the gateway's tools over the agent's unlisted ones.

use std::fs;

use agentws_tests::Local;
use serde_json::json;

#[tokio::test]
async fn a_file_snapshot_is_taken_listed_and_restored_after_a_restart() {
    let local = Local::start();
    local.mcp().shell("mkdir app; echo one > app/f").await;
    local.mcp().text("open_project", json!({"path": "app"})).await;
    let snapshot = local.mcp().record("create_snapshot", json!({"name": "before"})).await;
    assert_eq!(snapshot["kind"], "files");
    assert!(snapshot["snapshot_id"].as_str().unwrap().starts_with("files-"));

    let local = local.restart().start();
    local.mcp().shell("echo two > f; touch new").await;
    assert_eq!(local.mcp().record("list_snapshots", json!({"kind": "files"})).await["snapshots"], json!([snapshot]));
    local.mcp().record("restore_snapshot", json!({"snapshot_id": snapshot["snapshot_id"]})).await;
    assert_eq!(local.mcp().shell("ls; cat f").await, "f\none\n");
    assert!(local.mcp().failure("restore_snapshot", json!({"name": "other"})).await.contains("no snapshot `other`"));
}

#[tokio::test]
async fn the_reviewed_profile_changes_files_only_through_a_preview() {
    let local = Local::builder().args(["--profile", "reviewed"]).start();
    fs::write(local.path("f"), "old\n").unwrap();
    assert!(!local.mcp().tool_names().await.contains(&"write_file".to_owned()));
    let operation = json!({"action": "replace", "path": "f", "old_text": "old", "new_text": "new"});
    let preview = local.mcp().text("prepare_changes", json!({"operations": [operation]})).await;
    let id = preview.split_whitespace().nth(1).unwrap();
    let applied = local.mcp().record("apply_changes", json!({"change_set_id": id})).await;
    assert_eq!(fs::read(local.path("f")).unwrap(), b"new\n");
    local.mcp().record("restore_snapshot", json!({"snapshot_id": applied["snapshot_id"]})).await;
    assert_eq!(fs::read(local.path("f")).unwrap(), b"old\n");
}

#[tokio::test]
async fn an_unlisted_tool_is_out_of_every_clients_reach() {
    let local = Local::builder().args(["--profile", "full"]).start();
    assert!(!local.mcp().tool_names().await.contains(&"create_file_snapshot".to_owned()));
    assert!(local.mcp().failure("create_file_snapshot", json!({})).await.contains("has no tool"));
    assert!(Local::builder().env("MCP_TOOL_INCLUDE", "create_file_snapshot").refusal().contains("not a tool"));
}

#[tokio::test]
async fn a_file_snapshot_is_deleted_and_a_volume_snapshot_is_refused() {
    let local = Local::builder().args(["--profile", "full"]).start();
    let mcp = local.mcp();
    let first = mcp.record("create_snapshot", json!({"name": "first"})).await;
    let second = mcp.record("create_snapshot", json!({"name": "second"})).await;
    assert_eq!(mcp.record("delete_snapshot", json!({"name": "first"})).await["deleted"], first["snapshot_id"]);
    assert_eq!(mcp.record("list_snapshots", json!({})).await["snapshots"], json!([second]));
    assert!(mcp.failure("delete_snapshot", json!({"name": "first"})).await.contains("no snapshot `first`"));
    assert!(mcp.failure("create_snapshot", json!({"kind": "volume"})).await.contains("kind: files"));
}
