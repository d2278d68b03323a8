//! What the operator asks of an agent: whether it is in use, to drain, and to sync.

use std::time::Duration;

use agentws_proto::{CallError, DRAINED_EXIT_CODE};
use serde_json::json;

use crate::harness::{Agent, UNTIL_GO, request};

async fn drain_when_idle(agent: &Agent) {
    while !agent.client.drain(Duration::ZERO).await.unwrap().accepted {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn a_running_job_or_a_recent_call_keeps_the_agent_from_draining() {
    let mut agent = Agent::start().await;
    agent.launch(UNTIL_GO).await;
    assert!(agent.client.activity().await.unwrap().busy);
    assert!(!agent.client.drain(Duration::ZERO).await.unwrap().accepted);
    agent.write("go", "").await;
    while agent.client.activity().await.unwrap().busy {}
    assert!(!agent.client.drain(Duration::from_secs(3600)).await.unwrap().accepted);

    drain_when_idle(&agent).await;
    assert_eq!(agent.process.exit().await.code(), Some(DRAINED_EXIT_CODE.into()));
}

#[tokio::test]
async fn the_control_planes_questions_are_not_use() {
    let agent = Agent::start().await;
    let mut idle_ms = 0;
    while idle_ms < 50 {
        agent.client.describe().await.unwrap();
        agent.client.sync_volume().await.unwrap();
        let later = agent.client.activity().await.unwrap().idle_ms;
        assert!(later >= idle_ms);
        idle_ms = later;
    }
}

#[tokio::test]
async fn a_call_that_races_with_draining_either_runs_or_is_known_not_to() {
    for round in 0..20 {
        let mut agent = Agent::start().await;
        let call = async |number: usize| {
            let arguments = json!({"file_path": number.to_string(), "contents": ""});
            match agent.client.call(request("write_file", arguments), |_| {}).await {
                Ok(outcome) => outcome.is_ok(),
                Err(CallError::NotStarted(_)) => false,
                Err(error) => panic!("the outcome of call {number} is unknown: {error}"),
            }
        };
        let calls = async {
            let mut ran = vec![];
            // On past the refusals, through the closing of the connection.
            while !agent.client.is_closed() {
                ran.push(call(ran.len()).await);
                // Gaps that grow until the agent finds itself idle in one.
                tokio::time::sleep(Duration::from_micros((round * 100 + ran.len() * 200) as u64)).await;
            }
            ran
        };
        let (ran, ()) = tokio::join!(calls, drain_when_idle(&agent));
        agent.process.exit().await;
        for (number, ran) in ran.into_iter().enumerate() {
            assert_eq!(agent.path(&number.to_string()).exists(), ran, "call {number} of round {round}");
        }
    }
}

#[tokio::test]
async fn a_server_in_the_background_is_busy_only_until_the_idle_limit() {
    for (limit, drains) in [("3600", false), ("1", true)] {
        let agent = Agent::with(&[], &[("PROCESS_IDLE_TTL_SECONDS", limit)]).await;
        agent.stdout("setsid sleep 600 >/dev/null 2>&1 &").await;
        match drains {
            true => drain_when_idle(&agent).await,
            false => assert!(agent.client.activity().await.unwrap().busy),
        }
    }
}

#[tokio::test]
async fn watching_is_not_use_unless_the_tool_changes_something() {
    let agent = Agent::start().await;
    let watching = async |tool, arguments| {
        let mut request = request(tool, arguments);
        request.set_liveness(agentws_proto::v1::Liveness::Watching);
        crate::harness::record(agent.send(request).await)
    };
    let mut idle_ms = 0;
    while idle_ms < 50 {
        assert_eq!(watching("view_feed", json!({})).await["calls"], json!([]));
        let later = agent.client.activity().await.unwrap().idle_ms;
        assert!(later >= idle_ms);
        idle_ms = later;
    }
    watching("create_file_snapshot", json!({})).await;
    assert_eq!(watching("view_feed", json!({})).await["calls"][0]["tool"], "create_file_snapshot");
}
