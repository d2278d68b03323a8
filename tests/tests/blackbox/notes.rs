//! A project's notes from one chat to the next, and the settings for subagents.

use agentws_tests::{Local, serve};
use axum::routing::post;
use axum::{Json, Router};
use http::HeaderMap;
use serde_json::{Value, json};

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

#[tokio::test]
async fn subagents_are_listed_only_with_a_model_and_get_the_key_from_a_secret() {
    let names = Local::builder().args(["--profile", "notes"]).start().mcp().tool_names().await;
    assert!(names.iter().any(|name| name == "write_agent"));
    assert!(!names.iter().any(|name| name.contains("subagent") || name == "run_command"), "{names:?}");

    let answer = async |headers: HeaderMap, Json(asked): Json<Value>| {
        let content = format!("{} {}", asked["model"].as_str().unwrap(), headers["authorization"] == "Bearer sk-test");
        Json(json!({"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}]}))
    };
    let port = serve("127.0.0.1", Router::new().route("/v1/chat/completions", post(answer))).await;
    let local = Local::builder()
        .file("secrets.json", r#"{"AI_API_KEY": "sk-test"}"#)
        .args([
            "--profile",
            "notes",
            "--secrets-file",
            "secrets.json",
            "--ai-model",
            "small",
            "--ai-base-endpoint",
            &format!("http://127.0.0.1:{port}/v1/"),
        ])
        .env("AI_API_TYPE", "compat")
        .start();
    let pad = local.mcp().record("scratchpad_initialize", json!({"tasks": [{"task_info": "Greet"}]})).await;
    let call = json!({"scratchpad_id": pad["scratchpad_id"], "task_id": 1, "prompt": "Go"});
    assert_eq!(local.mcp().record("scratchpad_subagent", call).await["result"], "small true");
}

#[tokio::test]
async fn a_subagent_uses_an_mcp_server_over_http_with_its_token() {
    let manuals = Local::builder().args(["--profile", "minimal"]).start();
    std::fs::write(manuals.path("manual"), "Turn it off and on.").unwrap();
    let answer = async |Json(asked): Json<Value>| {
        let last = asked["messages"].as_array().unwrap().last().unwrap();
        let function = json!({"name": "manuals__read_file", "arguments": r#"{"file_path": "manual"}"#});
        let message = match last["role"].as_str() {
            Some("tool") => json!({"role": "assistant", "content": last["content"]}),
            _ => json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}),
        };
        Json(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
    };
    let port = serve("127.0.0.1", Router::new().route("/v1/chat/completions", post(answer))).await;
    let servers = json!({
        "manuals": {"url": manuals.url(), "tokenSecret": "MANUALS"},
        "locked": {"url": manuals.url()},
    });
    let local = Local::builder()
        .file("secrets.json", json!({"MANUALS": manuals.printed("Token")}).to_string())
        .args([
            "--profile",
            "notes",
            "--secrets-file",
            "secrets.json",
            "--ai-api-type",
            "compat",
            "--ai-model",
            "small",
        ])
        .args(["--ai-base-endpoint", &format!("http://127.0.0.1:{port}/v1/"), "--ai-mcp-servers", &servers.to_string()])
        .start();
    let pad = local.mcp().record("scratchpad_initialize", json!({"tasks": [{"task_info": "Ask"}]})).await;
    let ask = async |server: &str| {
        let call = json!({"scratchpad_id": pad["scratchpad_id"], "task_id": 1, "prompt": "Go", "tool": server});
        local.mcp().record("scratchpad_subagent", call).await
    };
    let (answered, refused) = (ask("manuals").await, ask("locked").await);
    assert!(answered["result"].as_str().is_some_and(|text| text.contains("1: Turn it off and on.")), "{answered}");
    assert!(refused["error"].as_str().is_some_and(|text| text.contains("MCP server `locked`")), "{refused}");
}
