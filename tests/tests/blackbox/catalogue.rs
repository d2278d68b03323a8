//! Sweeps over every tool, and the profiles that select them.

use std::collections::BTreeSet;

use agentws_tests::{Issuer, Local, assert_generated, repository};
use serde_json::{Value, json};

use crate::oauth::with_issuer;

fn profile(name: &str) -> Local {
    Local::builder().args(["--profile", name, "--ai-api-type", "openai"]).start()
}

#[tokio::test]
async fn every_tool_matches_its_committed_schema() {
    let issuer = Issuer::start().await;
    let local = with_issuer(&issuer).args(["--profile", "full", "--ai-api-type", "openai"]).start();
    let mut files = BTreeSet::new();
    for tool in local.mcp_with(&issuer.token(json!({}))).tools().await {
        let file = format!("{}.json", tool["name"].as_str().unwrap());
        assert_generated(&format!("tests/schemas/{file}"), &format!("{tool:#}\n"));
        files.insert(file);
    }
    let committed = std::fs::read_dir(repository().join("tests/schemas")).unwrap();
    let committed: BTreeSet<_> = committed.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(committed, files, "a tool that has been published must stay");
}

fn assert_plain(name: &str, schema: &Value) {
    // `x-mcp-header` must not join them while the gateway's direct path does not check `Mcp-Param-*` headers.
    const KEYWORDS: &[&str] = &[
        "type",
        "description",
        "default",
        "enum",
        "minimum",
        "maximum",
        "properties",
        "required",
        "items",
        "additionalProperties",
    ];
    for keyword in schema.as_object().unwrap().keys() {
        assert!(KEYWORDS.contains(&keyword.as_str()), "{name} uses `{keyword}`");
    }
    assert!(schema["type"].is_string(), "{name} must have exactly one type");
    for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
        assert!(
            schema["description"].as_str().is_some_and(|text| text.ends_with('.')),
            "{name}.{field} is undescribed"
        );
        assert_plain(&format!("{name}.{field}"), schema);
    }
    for inner in [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object()) {
        assert_plain(name, inner);
    }
}

#[tokio::test]
async fn every_tool_has_a_schema_that_every_client_accepts() {
    for tool in profile("full").mcp().tools().await {
        let name = tool["name"].as_str().unwrap();
        assert_plain(name, &tool["inputSchema"]);
        assert!(tool["description"].as_str().unwrap().ends_with('.'), "{name} is undescribed");
        for hint in ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"] {
            assert!(tool["annotations"][hint].is_boolean(), "{name} lacks {hint}");
        }
    }
}

#[tokio::test]
async fn every_tool_refuses_an_unknown_argument_and_lists_its_own() {
    let local = profile("full");
    for tool in local.mcp().tools().await {
        let refusal = local.mcp().failure(tool["name"].as_str().unwrap(), json!({"no_such_argument": 1})).await;
        assert!(refusal.contains("`no_such_argument`"), "{refusal}");
        assert!(tool["inputSchema"]["properties"].as_object().unwrap().keys().all(|name| refusal.contains(name)));
    }
}

#[tokio::test]
async fn the_default_profile_is_within_chatgpts_limits() {
    let issuer = Issuer::start().await;
    let tools = with_issuer(&issuer).start().mcp_with(&issuer.token(json!({}))).tools().await;
    assert!(tools.len() <= 64 && json!(tools).to_string().len() <= 56_000);
    for name in ["read_file", "write_file", "list_files", "run_command", "workspace_status", "workspace_list"] {
        assert!(tools.iter().any(|tool| tool["name"] == name), "{name} is missing");
    }
}

#[tokio::test]
async fn the_readonly_profile_neither_lists_nor_runs_anything_else() {
    let local = profile("readonly");
    let tools = local.mcp().tools().await;
    assert!(tools.iter().any(|tool| tool["name"] == "read_file"));
    assert!(tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));

    let refusal = local.mcp().failure("write_file", json!({"file_path": "a", "contents": ""})).await;
    assert!(refusal.contains("has no tool `write_file`"), "{refusal}");
    assert!(!local.path("a").exists());
}

#[tokio::test]
async fn the_reviewed_profile_has_no_shell_and_hides_sensitive_files() {
    let local = profile("reviewed");
    std::fs::write(local.path(".env"), "KEY=1").unwrap();
    assert!(!local.mcp().tool_names().await.contains(&"run_command".to_owned()));
    assert!(!local.mcp().failure("read_file", json!({"file_path": ".env"})).await.contains("KEY=1"));
}

#[tokio::test]
async fn include_and_exclude_adjust_a_profile() {
    let local = Local::builder()
        .env("MCP_TOOL_PROFILE", "Readonly")
        .env("MCP_TOOL_INCLUDE", "write_file, run_command,")
        .env("MCP_TOOL_EXCLUDE", "read_file,run_command")
        .start();
    let names = local.mcp().tool_names().await;
    let has = |name: &str| names.iter().any(|other| other == name);
    assert!(has("list_files") && has("write_file") && !has("read_file") && !has("run_command"), "{names:?}");
}

#[tokio::test]
async fn instructions_name_only_published_tools_and_end_with_the_policy() {
    let every_tool = profile("full").mcp().tool_names().await;
    for name in ["chatgpt", "minimal", "readonly", "reviewed", "notes"] {
        let policy = "\u{feff}Never push to main.\r\nAsk first.\r\n";
        let local =
            Local::builder().file("policy", policy).args(["--profile", name, "--policy-file", "policy"]).start();
        let discovered = local.mcp().request("server/discover", json!({})).await.result();
        let instructions = discovered["instructions"].as_str().unwrap();
        assert!(instructions.ends_with(":\nNever push to main.\nAsk first."), "{instructions}");
        let published = local.mcp().tool_names().await;
        for word in instructions.split([' ', ',', '.', ':']).map(str::to_owned) {
            assert!(!every_tool.contains(&word) || published.contains(&word), "{name} mentions {word}");
        }
    }
}

#[tokio::test]
async fn an_unknown_tool_is_a_failure_that_suggests_a_name() {
    let refusal = Local::start().mcp().failure("read_flie", json!({})).await;
    assert!(refusal.ends_with("Did you mean `read_file`?"), "{refusal}");
}

#[tokio::test]
async fn the_project_context_carries_the_policy() {
    let local = Local::builder().file("policy", "Ask first.\n").args(["--policy-file", "policy"]).start();
    assert_eq!(local.mcp().record("project_context", json!({})).await["policy"], "Ask first.");
}
