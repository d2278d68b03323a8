//! A project's notes from one chat to the next, and the settings for subagents.

use agentws_tests::Local;
use serde_json::json;

#[tokio::test]
async fn a_second_client_with_no_history_resumes_from_the_project_context() {
    let local = Local::start();
    std::fs::create_dir(local.path("shop")).unwrap();
    std::fs::write(local.path("shop/AGENTS.md"), "Prices are cents.").unwrap();
    let first = local.mcp();
    first.text("open_project", json!({"path": "shop"})).await;
    first.record("progress_add", json!({"item": [{"task_info": "Cart"}, {"task_info": "Checkout"}]})).await;
    first.record("progress_set_new_state", json!({"match": "cart", "state": "done"})).await;
    first.record("project_memory_set", json!({"key": "payments", "value": "Use the test account."})).await;
    let checkpoint =
        json!({"summary": "The cart works.", "next_steps": ["Checkout"], "verification": {"tests": "passed"}});
    first.record("project_checkpoint", checkpoint.clone()).await;

    let local = local.restart().start();
    let second = local.mcp();
    let context = second.record("project_context", json!({})).await;
    for field in ["summary", "next_steps", "verification"] {
        assert_eq!(context["last_checkpoint"][field], checkpoint[field]);
    }
    assert_eq!(context["agents_md"], "Prices are cents.");
    let fact = second.record("project_memory_get", json!({"key": context["memory_keys"][0]})).await;
    assert_eq!(fact["entry"]["value"], "Use the test account.");
    second
        .record("progress_set_new_state", json!({"match": context["open_tasks"][0]["task_id"], "state": "done"}))
        .await;
    assert_eq!(second.record("project_context", json!({})).await["open_tasks"], json!([]));
}
