//! Where the browser meets the workspace's files.

use serde_json::{Value, json};

use super::Page;
use crate::harness::{assert_has, failure, request_by};

const FORM: &str = "<input type=file hidden><a href=/report.bin>Report</a>";

async fn with_browser_scope_only(page: &Page, tool: &str, arguments: Value) -> String {
    failure(page.agent.send(request_by(tool, arguments, |caller| caller.scopes = vec!["browser:use".to_owned()])).await)
}

#[tokio::test]
async fn files_are_uploaded_and_downloaded_and_the_trace_tells_of_it() {
    let page = Page::open(&[("/", FORM), ("/report.bin", "a,b")]).await;
    page.agent.put("up/é.txt", "sent");
    page.text("upload", json!({"selector": "input", "files": ["up/é.txt"]})).await;
    assert_eq!(page.evaluate("document.querySelector('input').files[0].text()").await, "sent");
    assert_has(page.failure("upload", json!({"selector": "input", "files": ["up/no.txt"]})).await, "does not exist");

    let click = json!({"action": "click", "text": "Report"});
    let saved = page.record("download", json!({"action": click, "destination": "down/r.csv"})).await;
    assert_eq!((&saved["suggested_filename"], &saved["size_bytes"]), (&json!("report.bin"), &json!(3)));
    assert_eq!(page.agent.get("down/r.csv"), b"a,b");

    page.record("trace", json!({"destination": "down/trace.json"})).await;
    let trace: Value = serde_json::from_slice(&page.agent.get("down/trace.json")).unwrap();
    assert_eq!((&trace["version"], &trace["requests"][0]["status"]), (&json!(1), &json!(200)));
    assert_has(trace["events"].to_string(), r#"click text=\"Report\": done"#);
    page.close().await;
}

#[tokio::test]
async fn the_browser_scope_alone_neither_reads_nor_writes_files() {
    let page = Page::open(&[("/", FORM), ("/report.bin", "a,b")]).await;
    page.agent.put("private.html", "<p>Private words</p>");
    let file = format!("file://{}", page.agent.path("private.html").display());
    for (action, refusal) in [
        (json!({"action": "goto", "url": file}), "workspace:read"),
        (json!({"action": "goto", "url": format!(" {}", file.replace("file:", "FI\tLE:"))}), "workspace:read"),
        (json!({"action": "goto", "url": format!("view-source:{file}")}), "not an address"),
        (json!({"action": "upload", "selector": "input", "values": ["private.html"]}), "workspace:read"),
        (json!({"action": "click", "text": "Report", "destination": "private.html"}), "needs the scope"),
    ] {
        let arguments = page.with(json!({"actions": [action]}));
        assert_has(with_browser_scope_only(&page, "browser_session_interact", arguments).await, refusal);
    }
    let fetched = page.failure("evaluate", json!({"script": format!("fetch({file:?})")})).await;
    assert_has(fetched, "Failed to fetch");
    let outside = format!("file://{}", page.agent.site.path("outside").display());
    assert_has(page.refusal(json!([{"action": "goto", "url": outside}])).await, "outside");

    assert_has(page.act(json!([{"action": "goto", "url": file}])).await, "Private words");
    assert_has(with_browser_scope_only(&page, "browser_session_inspect", page.with(json!({}))).await, "workspace:read");
    page.close().await;
}
