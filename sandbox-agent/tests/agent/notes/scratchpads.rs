//! Scratchpads.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{column, in_shop, store};
use crate::harness::{assert_has, request};

#[tokio::test]
async fn a_scratchpad_is_updated_and_reviewed_in_parts() {
    let agent = in_shop(&[]).await;
    let tasks = json!([{"task_id": "A", "task_info": "Read the logs"}, {"task_info": "Find the cause"}]);
    let id = agent.record("scratchpad_initialize", json!({"tasks": tasks})).await["scratchpad_id"].clone();
    for append in [json!("one"), json!(["two", "three"])] {
        agent.record("scratchpad_append_common_memory", json!({"scratchpad_id": id, "append": append})).await;
    }
    let updates = json!([{"task_id": "a", "status": "done", "scratchpad": "OOM"}, {"task_id": "z"}]);
    let updated = agent.record("scratchpad_update_task", json!({"scratchpad_id": id, "updates": updates})).await;
    assert_eq!((&updated["updated"], &updated["notFound"]), (&json!(["a"]), &json!(["z"])));

    let whole = agent.record("review_scratchpad", json!({"scratchpad_id": id})).await;
    assert_eq!(
        (column(&whole["tasks"], "status"), &whole["common_memory"]),
        (vec!["complete", "open"], &json!("one\ntwo\nthree"))
    );
    let memory = agent.record("review_scratchpad", json!({"scratchpad_id": id, "IncludeCM": true})).await;
    assert_eq!(memory, json!({"common_memory": "one\ntwo\nthree"}));
    let one = agent.record("review_scratchpad", json!({"scratchpad_id": id, "include_tk": "CAUSE"})).await;
    assert_eq!(one, json!({"tasks": [whole["tasks"][1]]}));

    assert_has(
        agent.failure("review_scratchpad", json!({"scratchpad_id": id, "name": "."})).await,
        "no such scratchpad",
    );
    assert_has(
        agent.failure("scratchpad_initialize", json!({"tasks": vec![json!({"task_info": "x"}); 7]})).await,
        "at most 6",
    );
}

#[tokio::test]
async fn a_scratchpad_expires_by_itself() {
    let agent = in_shop(&[("SCRATCHPAD_TTL_SECONDS", "1")]).await;
    let id = agent.record("scratchpad_initialize", json!({"tasks": []})).await["scratchpad_id"].clone();
    let started = Instant::now();
    while agent.send(request("review_scratchpad", json!({"scratchpad_id": id}))).await.is_ok() {
        assert!(started.elapsed() < Duration::from_secs(60), "it did not expire");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    agent.record("project_memory_set", json!({"key": "any", "value": "write"})).await;
    let store = rusqlite::Connection::open(store(&agent)).unwrap();
    assert_eq!(store.query_row("SELECT count(*) FROM transient", [], |row| row.get(0)), Ok(0));
}
