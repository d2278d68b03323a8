//! Facts about files, and their raw bytes.

use serde_json::json;

use crate::harness::{Agent, assert_has};

#[tokio::test]
async fn a_path_and_a_symlink_are_described() {
    let agent = Agent::start().await;
    agent.stdout("printf abc > f; chmod 640 f; touch -d @86400 f; ln -s /etc away").await;
    assert_eq!(
        agent.record("stat_path", json!({"path": "f"})).await,
        json!({"path": "f", "type": "file", "size_bytes": 3, "mode": "0640",
            "modified_time": "1970-01-02T00:00:00Z", "modified_time_unix": 86400})
    );
    assert_eq!(agent.record("get_file_info", json!({"path": "."})).await["type"], "directory");
    agent.text("create_symlink", json!({"target": "../f", "link_path": "d/link"})).await;
    assert_eq!(
        agent.record("read_symlink", json!({"path": "d/link"})).await,
        json!({"path": "d/link", "link_target": "../f", "resolved_target": agent.path("f")})
    );
    assert!(agent.record("read_symlink", json!({"path": "away"})).await["resolved_target"].is_null());
    assert_has(agent.failure("read_symlink", json!({"path": "f"})).await, "not a symlink");
}

#[tokio::test]
async fn hashes_agree_with_the_systems() {
    let agent = Agent::start().await;
    agent.stdout("seq 100000 > f").await;
    for algorithm in ["sha256", "sha512", "sha1", "md5"] {
        let hashed = agent.record("file_hash", json!({"file_path": "f", "algorithm": algorithm})).await;
        assert_eq!(
            format!("{}  f\n", hashed["digest"].as_str().unwrap()),
            agent.stdout(&format!("{algorithm}sum f")).await
        );
    }
}

#[tokio::test]
async fn bytes_make_the_round_trip_in_base64() {
    let agent = Agent::start().await;
    for spelling in ["AP/+AQ==", "AP_-AQ", "AP/+\nAQ==\n", "data:image/png;base64,AP/+AQ=="] {
        let written = agent.record("write_binary_file", json!({"file_path": "f", "data_base64": spelling})).await;
        assert_eq!((agent.get("f"), &written["size_bytes"]), (vec![0, 255, 254, 1], &json!(4)));
    }
    assert_has(agent.failure("write_binary_file", json!({"file_path": "f", "data_base64": "a?"})).await, "not base64");
    let first = agent.record("read_binary_file", json!({"file_path": "f", "max_bytes": 3})).await;
    assert_eq!((&first["data_base64"], &first["truncated"]), (&json!("AP/+"), &json!(true)));
    let rest = agent.record("read_binary_file", json!({"file_path": "f", "offset": first["next_offset"]})).await;
    assert_eq!((&rest["data_base64"], &rest["truncated"]), (&json!("AQ=="), &json!(false)));
    agent.put("large", vec![0; 200_000]);
    let page = agent.record("read_binary_file", json!({"file_path": "large"})).await;
    assert!(page["data_base64"].as_str().unwrap().bytes().all(|byte| byte == b'A'));
}

#[tokio::test]
async fn the_diff_of_two_files_is_the_one_that_diff_gives() {
    let agent = Agent::start().await;
    agent.stdout("seq 40 > l; { seq 40 | sed '2d; s/^20$/x\\ny/'; printf end; } > r; printf '\\0' > binary").await;
    let expected = agent.stdout("diff -u --label a/l --label b/r l r || true").await;
    assert_eq!(agent.text("diff_files", json!({"left_path": "l", "right_path": "r"})).await, expected);
    assert_has(agent.text("diff_files", json!({"left_path": "l", "right_path": "l"})).await, "identical");
    assert_has(
        agent.text("diff_files", json!({"left_path": "l", "right_path": "binary"})).await,
        "Binary files differ",
    );
}
