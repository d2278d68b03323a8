//! Chromium in a restricted pod, with its read-only root and its small /dev/shm.

use std::fs;

use agentws_e2e::{Cluster, eventually, unique};
use agentws_tests::repository;
use serde_json::json;

use crate::gateway::when_ready;

/// Noise, which no layer of the browser can compress: 100 MB of pixels.
const FILL_WITH_IMAGES: &str = "for (let n = 0; n < 25; n++) {
  const image = new ImageData(1000, 1000);
  new Uint32Array(image.data.buffer).forEach((_, at, pixels) => pixels[at] = Math.random() * 2 ** 24 | 255 << 24);
  const canvas = Object.assign(document.createElement('canvas'), {width: 1000, height: 1000});
  document.body.appendChild(canvas).getContext('2d').putImageData(image, 0, 0);
}";

#[tokio::test]
async fn a_react_application_is_driven_and_photographed_in_a_restricted_pod() {
    let cluster = Cluster::shared().await;
    let alice = cluster.user(&unique("alice")).await;
    assert_eq!(when_ready(&alice).await["mode"], "Restricted");
    let dist = repository().join("tests/web-app/dist");
    let assets = fs::read_dir(dist.join("assets")).expect("tests/run builds the web application");
    for file in assets.map(|asset| asset.unwrap().path()).chain([dist.join("index.html")]) {
        let contents = fs::read_to_string(&file).unwrap();
        alice.text("write_file", json!({"file_path": file.strip_prefix(&dist).unwrap(), "contents": contents})).await;
    }
    alice.record("start_process", json!({"command": "python3 -m http.server --bind 127.0.0.1 8000"})).await;
    alice.shell("curl -sS --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:8000").await;

    eventually("the page to open", async || {
        let opened = alice.call("browser_session_open", json!({"url": "127.0.0.1:8000", "session_id": "shop"})).await;
        assert!(!opened.is_error || opened.text.contains("Try again"), "{}", opened.text);
        (!opened.is_error).then_some(())
    })
    .await;
    let actions = json!([
        {"action": "fill", "label": "Name", "value": "alice"},
        {"action": "fill", "label": "Day", "value": "2030-01-31"},
        {"action": "click", "text": "Terms"},
        {"action": "click", "text": "Agree"},
        {"action": "click", "role": "button", "name": "Order"},
        {"action": "wait_for_url", "url": "/thanks"},
    ]);
    let changes = alice.text("browser_session_interact", json!({"session_id": "shop", "actions": actions})).await;
    assert!(changes.contains("Ordered: alice s 2030-01-31 false"), "{changes}");

    alice.record("browser_session_evaluate", json!({"session_id": "shop", "script": FILL_WITH_IMAGES})).await;
    let taken = alice.call("browser_session_screenshot", json!({"session_id": "shop", "full_page": true})).await;
    assert!(taken.raw["content"].as_array().unwrap().iter().any(|block| block["type"] == "image"), "{}", taken.text);
    alice.text("browser_session_close", json!({"session_id": "shop"})).await;
}
