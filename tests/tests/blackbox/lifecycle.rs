//! What the life cycle's tools do on one machine.

use agentws_tests::Local;
use serde_json::json;

#[tokio::test]
async fn a_restart_ends_processes_and_keeps_files() {
    let local = Local::start();
    let mcp = local.mcp();
    let before = mcp.shell("echo kept > file; sleep 600 >/dev/null 2>&1 & echo $! > pid; echo $PPID").await;
    assert_eq!(mcp.record("workspace_restart", json!({})).await["ready"], true);
    assert_ne!(mcp.shell("echo $PPID").await, before);
    assert_eq!(mcp.shell("cat file; ps -o stat= -p $(cat pid) | grep -v Z; true").await, "kept\n");
}

#[tokio::test]
async fn forks_are_refused_with_an_alternative() {
    let local = Local::builder().args(["--profile", "full"]).start();
    for tool in ["workspace_fork", "workspace_delete"] {
        assert!(local.mcp().failure(tool, json!({"workspace": "local"})).await.contains("git worktree"));
    }
}
