//! The check before every tool, and the bounds on every call.

use agentws_proto::v1::Caller;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;

use crate::harness::{Agent, UNTIL_GO, assert_has, eventually, failure, request, request_by};

#[tokio::test]
async fn describe_lists_the_catalogue_and_the_root() {
    let agent = Agent::start().await;
    let about = agent.client.describe().await.unwrap();
    let catalogue: Vec<_> = agentws_sandbox_agent::catalogue().iter().map(|tool| tool.name()).collect();
    assert_eq!(about.tools, catalogue);
    assert_eq!(agent.stdout("pwd; uname -n").await, format!("{}\n{}\n", about.root, about.hostname));
    assert!(about.disk_total_bytes >= about.disk_available_bytes && about.disk_available_bytes > 0);
    assert_eq!(
        about.confinement,
        format!("File tools stay inside {}; commands can write wherever this user can.", about.root)
    );
}

#[tokio::test]
async fn what_only_a_newer_agent_knows_asks_for_a_restart() {
    let agent = Agent::start().await;
    let touch = json!({"command": "touch ran"});
    for request in [
        request("newer_tool", json!({})),
        request("run_command", json!({"command": "touch ran", "newer_argument": true})),
        request_by("run_command", touch.clone(), |caller| caller.path_policy = 99),
    ] {
        assert_has(failure(agent.send(request).await), "Restart the workspace");
    }
    let unspecified = request_by("run_command", touch, |caller| caller.path_policy = 0);
    assert_has(failure(agent.send(unspecified).await), "no path policy");
    assert!(!agent.path("ran").exists());
}

#[tokio::test]
async fn scopes_are_checked_again_in_the_agent() {
    let agent = Agent::start().await;
    let reader = |caller: &mut Caller| caller.scopes = vec!["workspace:read".to_owned()];
    let write = json!({"file_path": "f", "contents": "x"});
    assert_has(failure(agent.send(request_by("write_file", write.clone(), reader)).await), "workspace:write");
    assert_has(
        failure(agent.send(request_by("run_command", json!({"command": "touch f"}), reader)).await),
        "command:run",
    );
    let mut anonymous = request("write_file", write);
    anonymous.caller = None;
    assert_has(failure(agent.send(anonymous).await), "scopes that you lack");
    assert!(!agent.path("f").exists());
}

#[tokio::test]
async fn arguments_are_taken_as_models_send_them() {
    let agent = Agent::start().await;
    agent.text("write_file", json!({"path": "f", "content": "a\nb\nc\n", "expectedSha256": "", "intent": "why"})).await;
    assert_has(agent.text("read_file", json!({"path": "f", "offset": "2", "limit": 1.0})).await, "2: b\n[Lines 2-2");
    assert_eq!(agent.record("run_command", json!({"command": "ls", "cwd": "", "env": null})).await["stdout"], "f\n");
    assert_has(agent.failure("read_file", json!({"path": "f", "max_lines": 5.5})).await, "max_lines");

    let mut garbled = request("read_file", json!({}));
    garbled.arguments_json = "[".to_owned();
    assert_has(failure(agent.send(garbled).await), "not a JSON object");
}

#[tokio::test]
async fn even_a_failure_is_bounded() {
    let agent = Agent::start().await;
    let mut request = request("stop_process", json!({"process_id": "x".repeat(5000)}));
    request.max_result_bytes = 500;
    assert!(failure(agent.send(request).await).len() <= 500);
}

#[tokio::test]
async fn work_goes_on_when_its_caller_goes_away() {
    let agent = Agent::start().await;
    let command = format!("touch started; {UNTIL_GO}; touch finished");
    tokio::select! {
        result = agent.run(&command) => panic!("it ended early: {result}"),
        () = eventually("it starts", || agent.path("started").exists().then_some(())) => {}
    }
    agent.write("go", "").await;
    eventually("it finishes", || agent.path("finished").exists().then_some(())).await;
}

#[tokio::test]
async fn one_call_too_many_is_refused_and_the_rest_are_served() {
    let agent = Agent::start().await;
    let wait = json!({"process_id": agent.launch(UNTIL_GO).await, "wait_seconds": 40});
    let mut calls: FuturesUnordered<_> =
        (0..257).map(|_| agent.send(request("get_process_output", wait.clone()))).collect();
    assert_has(failure(calls.next().await.unwrap()), "256 calls are in flight");
    agent.put("go", "");
    assert!(calls.all(async |outcome| outcome.is_ok()).await);
}
