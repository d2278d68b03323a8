//! The latest calls, as the console shows them.

use serde_json::json;

use crate::harness::Agent;

#[tokio::test]
async fn the_feed_has_what_programs_printed_why_calls_failed_and_what_they_changed() {
    let agent = Agent::start().await;
    agent.run("echo out; echo err >&2; exit 3").await;
    agent.record("exec_vps", json!({"command": "echo whole"})).await;
    let refusal = agent.failure("read_file", json!({"file_path": "absent"})).await;
    agent.write("a", "a").await;
    let feed = agent.record("view_feed", json!({})).await;
    let calls = &feed["calls"].as_array().unwrap()[1..];
    let shown: Vec<_> = calls.iter().map(|call| json!([call["outcome"], call["result"]])).collect();
    let expected = json!([["ok", null], ["failed", refusal], ["ok", "whole\n"], ["ok", "out\nerr\n[exit code 3]"]]);
    assert_eq!(json!(shown), expected);
    assert_eq!(calls[0]["change_ids"], json!([feed["changes"][0]["change_id"]]));
}
