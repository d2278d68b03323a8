//! What the agent itself lets the guest of one project do, whatever the gateway has checked.

use agentws_proto::tool::Outcome;
use agentws_proto::v1::PathPolicy;
use serde_json::{Value, json};

use super::in_shop;
use crate::harness::{Agent, assert_has, failure, record, request_by, text};

async fn as_guest(agent: &Agent, tool: &str, arguments: Value) -> Outcome {
    let request = request_by(tool, arguments, |caller| {
        (caller.subject, caller.guest, caller.project) = ("bob".to_owned(), true, "shop".to_owned());
        caller.set_path_policy(PathPolicy::Notes);
    });
    agent.send(request).await
}

#[tokio::test]
async fn the_guest_of_a_project_gets_its_notes_and_nothing_else() {
    let agent = in_shop(&[]).await;
    let other = agent.record("init_project", json!({"name": "private", "agent": "private rules"})).await;
    let file = agent.record("add_project_file", json!({"name": "private", "filename": "a.md", "content": "x"})).await;
    record(as_guest(&agent, "write_agent", json!({"content": "shared rules"})).await);
    record(as_guest(&agent, "progress_add", json!({"name": "shop", "item": [{"task_info": "From Bob"}]})).await);
    assert_eq!(agent.record("read_progress", json!({})).await["total"], 1);

    let context = record(as_guest(&agent, "project_context", json!({})).await).to_string();
    assert!(
        context.contains("shared rules") && context.contains("From Bob") && !context.contains("main.py"),
        "{context}"
    );
    assert!(!text(as_guest(&agent, "list_projects", json!({})).await).contains("private"));
    for name in [json!("private"), other["id"].clone(), json!("../private"), json!("absent"), json!(".")] {
        for tool in ["read_agent", "project_context"] {
            assert_has(failure(as_guest(&agent, tool, json!({"name": name})).await), "not shared with you");
        }
    }
    for (tool, arguments, reason) in [
        ("read_file", json!({"file_path": "main.py"}), "only one project's notes"),
        ("run_command", json!({"command": "true"}), "only one project's notes"),
        ("init_project", json!({"name": "more"}), "only one project's notes"),
        ("add_project_file", json!({"path": "main.py"}), "not shared with you"),
        ("read_project_file", json!({"file_id": file["file_id"]}), "no document"),
    ] {
        assert_has(failure(as_guest(&agent, tool, arguments).await), reason);
    }
    for target in ["main.py", "../private/AGENTS.md"] {
        std::fs::remove_file(agent.path("shop/AGENTS.md")).unwrap();
        agent.link(target, "shop/AGENTS.md");
        assert_has(failure(as_guest(&agent, "read_agent", json!({})).await), "is a link");
        assert_has(failure(as_guest(&agent, "write_agent", json!({"content": "x"})).await), "is a link");
    }
    let reader = request_by("list_projects", json!({}), |caller| caller.set_path_policy(PathPolicy::Projects));
    assert!(!text(agent.send(reader).await).contains("project_id"));
}
