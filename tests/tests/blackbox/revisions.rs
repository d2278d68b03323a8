//! The four MCP revisions, all on one route and with no session.

use agentws_tests::{Local, NEWEST_REVISION, REVISIONS};
use serde_json::json;

#[tokio::test]
async fn older_revisions_initialize_on_one_server_and_call_on_another() {
    let (first, second) = (Local::start(), Local::start());
    for revision in REVISIONS.into_iter().filter(|revision| *revision != NEWEST_REVISION) {
        let hello =
            json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        let reply = first.mcp().with_revision(revision).request("initialize", hello).await;
        assert_eq!(reply.header("mcp-session-id"), "");
        let result = reply.result();
        assert_eq!((&result["protocolVersion"], &result["serverInfo"]["name"]), (&json!(revision), &json!("agentws")));

        let mcp = second.mcp().with_revision(revision);
        assert_eq!(mcp.request("ping", json!({})).await.result(), json!({}));
        assert_eq!(mcp.shell("echo hi").await, "hi\n");
    }
}

#[tokio::test]
async fn the_newest_revision_discovers_and_may_cache_its_own_list() {
    let local = Local::start();
    assert_eq!(local.mcp().request("server/discover", json!({})).await.result()["supportedVersions"], json!(REVISIONS));
    let list = local.mcp().request("tools/list", json!({})).await.result();
    assert_eq!((&list["resultType"], &list["cacheScope"]), (&json!("complete"), &json!("private")));
    assert!(list["ttlMs"].as_u64() > Some(0));
    for revision in REVISIONS {
        assert_eq!(json!(local.mcp().with_revision(revision).tools().await), list["tools"]);
    }
}

#[tokio::test]
async fn text_results_and_failures_have_no_structured_part() {
    let local = Local::start();
    std::fs::write(local.path("a"), "one\n").unwrap();
    for (file, is_error) in [("a", false), ("absent", true)] {
        let result = local.mcp().call("read_file", json!({"file_path": file})).await;
        assert_eq!((result.is_error, result.raw.get("structuredContent")), (is_error, None));
    }
}
