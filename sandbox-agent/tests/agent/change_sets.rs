//! Changes that are previewed before they are made.

use serde_json::{Value, json};

use crate::harness::{Agent, assert_has, failure, number_after, text};

fn id_in(preview: &str) -> Value {
    json!({"change_set_id": preview.lines().next().unwrap().strip_prefix("change_set_id: ").unwrap()})
}

fn write(path: &str, contents: &str) -> Value {
    json!({"action": "write", "path": path, "contents": contents})
}

#[tokio::test]
async fn a_change_set_is_shown_then_applied_and_leaves_a_snapshot() {
    let agent = Agent::start().await;
    agent
        .stdout(
            "printf 'a\\r\\n' > edited; echo b > deleted; echo c > moved; chmod 700 moved; echo '*.log' > .gitignore",
        )
        .await;
    let before = agent.tree();
    let operations = json!([
        {"action": "replace", "path": "edited", "old_text": "a", "new_text": "x\ny"},
        {"action": "delete", "path": "deleted"},
        {"action": "move", "path": "moved", "destination": "new/place"},
        {"action": "create", "path": "empty.log", "contents": ""},
    ]);
    let preview = agent.text("prepare_changes", json!({"operations": operations})).await;
    assert_has(&preview, "--- a/edited\n+++ b/edited\n@@ -1,1 +1,2 @@\n-a\n+x\n+y\n");
    assert_has(&preview, "--- a/deleted\n+++ /dev/null\n");
    assert_eq!(agent.tree(), before);

    let agent = agent.restart().await;
    assert_eq!(agent.text("get_change_diff", id_in(&preview)).await, preview);
    let applied = agent.record("apply_changes", id_in(&preview)).await;
    assert_eq!(applied["files"], json!(["deleted", "edited", "empty.log", "moved", "new/place"]));
    assert_eq!(agent.stdout("ls; cat edited new/place").await, "edited\nempty.log\nnew\nx\r\ny\r\nc\n");
    assert_eq!(agent.mode("new/place"), 0o700);
    assert_has(agent.failure("apply_changes", id_in(&preview)).await, "it was applied");
    agent.record("restore_file_snapshot", json!({"snapshot_id": applied["snapshot_id"]})).await;
    assert_eq!(agent.tree(), before);
}

#[tokio::test]
async fn nothing_is_applied_if_a_file_changed_meanwhile() {
    let agent = Agent::start().await;
    agent.put("b", "old");
    for changed in ["b", "a"] {
        let preview = agent.text("prepare_changes", json!({"operations": [write("a", "1"), write("b", "2")]})).await;
        agent.put(changed, "by someone else");
        let before = agent.tree();
        assert_has(agent.failure("apply_changes", id_in(&preview)).await, &format!("`{changed}` changed after"));
        assert_eq!(agent.tree(), before);
    }
}

#[tokio::test]
async fn a_project_too_large_for_a_snapshot_still_keeps_the_changed_files() {
    let agent = Agent::with(&[], &[("MAX_SNAPSHOT_BYTES", "100")]).await;
    agent.stdout("seq 1000 > large; echo old > f").await;
    assert_has(agent.failure("create_file_snapshot", json!({})).await, "too large for a file snapshot");
    let preview = agent.text("prepare_changes", json!({"operations": [write("f", "new")]})).await;
    let applied = agent.record("apply_changes", id_in(&preview)).await;
    assert_eq!(agent.record("list_file_snapshots", json!({})).await["snapshots"][0]["partial"], true);
    agent.record("restore_file_snapshot", json!({"snapshot_id": applied["snapshot_id"]})).await;
    assert_eq!(agent.stdout("ls; cat f").await, "f\nlarge\nold\n");
}

#[tokio::test]
async fn the_reviewed_policy_bounds_a_change_set_and_what_it_touches() {
    let agent = Agent::start().await;
    agent.put("binary", b"\0");
    agent.put("f", "x");
    let many =
        |count: usize, size: usize| (0..count).map(|n| write(&n.to_string(), &"1234567\n".repeat(size / 8))).collect();
    let cases: [(Vec<Value>, &str); 9] = [
        (many(21, 8), "at most 20 files"),
        (many(1, (512 << 10) + 8), "512 KiB"),
        (many(5, 500 << 10), "2 MiB"),
        (vec![write(".env", "x")], "sensitive"),
        (vec![write("a", "x"), write("dist/a.js", "x")], "Operation 2: `dist/a.js` is part of a generated folder"),
        (vec![write("binary", "x")], "is binary"),
        (vec![write("f", "x")], "leave every file as it is"),
        (vec![json!({"action": "create", "path": "f", "contents": ""})], "exists already"),
        (vec![json!({"action": "replace", "path": "f", "old_text": "x"})], "needs `new_text`"),
    ];
    for (operations, reason) in cases {
        assert_has(failure(agent.reviewed("prepare_changes", json!({"operations": operations})).await), reason);
    }
    let sensitive = agent.text("prepare_changes", json!({"operations": [write(".env", "x")]})).await;
    assert_has(failure(agent.reviewed("apply_changes", id_in(&sensitive)).await), "sensitive");

    let mut page = text(agent.reviewed("prepare_changes", json!({"operations": many(20, 8000)})).await);
    let (mut again, mut added) = (id_in(&page), page.matches("+1234567\n").count());
    while let Some(offset) = number_after(&page, "offset=") {
        again["offset"] = offset.into();
        page = agent.text("get_change_diff", again.clone()).await;
        added += page.matches("+1234567\n").count();
    }
    assert_eq!(added, 20_000);
}
