//! The open project.

use serde_json::{Value, json};

use crate::harness::{Agent, assert_has, record, request_by, text};

/// Calls as `subject`, in the conversation `chat`.
async fn call(agent: &Agent, [subject, chat]: [&str; 2], tool: &str, arguments: Value) -> String {
    let request =
        request_by(tool, arguments, |caller| (caller.subject, caller.conversation) = (subject.into(), chat.into()));
    text(agent.send(request).await)
}

async fn open_in(agent: &Agent, who: [&str; 2]) -> String {
    call(agent, who, "pwd", json!({})).await.rsplit('/').next().unwrap().to_owned()
}

#[tokio::test]
async fn paths_and_commands_start_at_the_open_project() {
    let agent = Agent::start().await;
    agent.stdout("mkdir -p app/sub lib .hidden").await;
    agent.text("open_project", json!({"path": "app", "name": "main"})).await;
    agent.write("f", "in app").await;
    assert_eq!(agent.stdout("cat f").await, "in app");
    let (app, lib) = (agent.path("app").display().to_string(), agent.path("lib").display().to_string());
    let listed = format!("main: {app} (open)\nlib: {lib}\n[Relative paths start at {app}.]");
    assert_eq!(agent.text("list_projects", json!({})).await, listed);
    assert_eq!(agent.text("list_repositories", json!({})).await, listed);

    for (name, folder) in [("lib", "lib"), ("main", "app"), ("sub", "sub")] {
        agent.text("switch_project", json!({"name": name})).await;
        assert_eq!(open_in(&agent, ["alice", ""]).await, folder);
    }
    agent.text("close_project", json!({"name": "sub"})).await;
    assert_eq!(open_in(&agent, ["alice", ""]).await, "workspace");
    assert_has(agent.failure("close_project", json!({"name": "sub"})).await, "have not opened");
    assert_has(agent.failure("open_project", json!({"path": "apq"})).await, "Did you mean `app`?");
}

#[tokio::test]
async fn a_conversation_starts_in_its_callers_last_project_and_then_keeps_its_own() {
    let agent = Agent::start().await;
    agent.stdout("mkdir a b").await;
    assert_eq!(open_in(&agent, ["alice", "early"]).await, "workspace");
    call(&agent, ["alice", "one"], "open_project", json!({"path": "a"})).await;
    assert_eq!(open_in(&agent, ["alice", "two"]).await, "a");
    call(&agent, ["alice", "three"], "open_project", json!({"path": "b"})).await;
    let agent = agent.restart().await;
    for (who, project) in [
        (["alice", "early"], "workspace"),
        (["alice", "one"], "a"),
        (["alice", "two"], "a"),
        (["alice", "new"], "b"),
        (["alice", ""], "b"),
        (["bob", "one"], "workspace"),
    ] {
        assert_eq!(open_in(&agent, who).await, project, "{who:?}");
    }
    assert_eq!(open_in(&agent.restart_in("outside").await, ["alice", ""]).await, "outside");
}

#[tokio::test]
async fn the_conversations_that_are_remembered_are_bounded() {
    let agent = Agent::start().await;
    agent.stdout("mkdir a").await;
    for chat in 0..520 {
        open_in(&agent, ["alice", &chat.to_string()]).await;
    }
    agent.text("open_project", json!({"path": "a"})).await;
    assert_eq!(open_in(&agent, ["alice", "519"]).await, "workspace");
    assert_eq!(open_in(&agent, ["alice", "0"]).await, "a");
}

#[tokio::test]
async fn with_its_project_gone_a_call_does_nothing_elsewhere() {
    let agent = Agent::start().await;
    agent.stdout("mkdir app").await;
    agent.text("open_project", json!({"path": "app"})).await;
    std::fs::remove_dir(agent.path("app")).unwrap();
    assert_has(agent.failure("run_command", json!({"command": "touch f"})).await, "Choose another with open_project");
    assert_has(agent.failure("write_file", json!({"file_path": "f", "contents": ""})).await, "is gone");
    assert!(agent.tree().is_empty());
    agent.text("open_project", json!({"path": "."})).await;
    assert_eq!(open_in(&agent, ["alice", ""]).await, "workspace");
}

#[tokio::test]
async fn metadata_comes_from_a_projects_files() {
    let agent = Agent::start().await;
    agent.put("app/package.json", r#"{"name": "app", "scripts": {"test": "jest"}, "private": true}"#);
    agent.put("app/.git/HEAD", "");
    assert_eq!(
        record(agent.reviewed("get_project_metadata", json!({"repository": "app"})).await),
        json!({"name": "app", "path": agent.path("app"), "git": true, "markers": ["package.json"],
            "package": {"name": "app", "scripts": {"test": "jest"}}})
    );
}
