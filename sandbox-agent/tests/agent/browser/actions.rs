//! Locators, actions and assertions.

use std::fs;
use std::path::Path;

use agentws_tests::is_possible;
use serde_json::json;

use super::{Page, ref_of};
use crate::harness::assert_has;

#[tokio::test]
async fn a_react_application_is_filled_in_past_its_modal_and_routes() {
    let dist = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/web-app/dist");
    if !is_possible(dist.exists(), "the web application, which tests/run builds") {
        return;
    }
    let script = fs::read_dir(dist.join("assets")).unwrap().next().unwrap().unwrap();
    let (index, code) =
        (fs::read_to_string(dist.join("index.html")).unwrap(), fs::read_to_string(script.path()).unwrap());
    let page = Page::open(&[("/", &index), (&format!("/assets/{}", script.file_name().display()), &code)]).await;

    page.act(json!([
        {"action": "fill", "label": "Name", "value": "Zoë"},
        {"action": "select", "label": "Size", "value": "Large"},
        {"action": "check", "label": "Gift"},
    ]))
    .await;
    assert_has(page.refusal(json!([{"action": "click", "role": "button", "name": "Order"}])).await, "is disabled");
    let changes = page
        .act(json!([{"action": "fill", "label": "Day", "value": "2030-01-31"}, {"action": "click", "text": "Terms"}]))
        .await;
    assert_has(&changes, r#"dialog "Our terms""#);
    assert!(!changes.contains("Zoë"), "{changes}");
    let covered = page.refusal(json!([{"action": "click", "role": "button", "name": "Order"}])).await;
    assert_has(covered, r#"is covered by dialog "Our terms""#);

    let ordered = page
        .act(json!([
            {"action": "click", "ref": ref_of(&changes, "Agree")},
            {"action": "click", "role": "button", "name": "Order"},
            {"action": "wait_for_url", "url": "**/thanks"},
        ]))
        .await;
    assert_has(ordered, "Ordered: Zoë l 2030-01-31 true");
    assert_has(page.act(json!([{"action": "back"}, {"action": "wait_for_text", "text": "Gift"}])).await, "checkbox");
    page.close().await;
}

#[tokio::test]
async fn every_locator_finds_its_element_and_input_is_trusted() {
    let html = r#"<title>All</title><script>seen = []; onclick = e => e.isTrusted && seen.push(e.target.id)</script>
        <button id=a>One</button> <button id=b>Two</button> <button id=c>Two more</button> <p id=d>Some  <b>words</b> here</p>
        <input id=e aria-label=Mail> <input id=f placeholder=Find> <i id=g data-testid=tag>x</i>
        <img id=h alt=Logo width=20 height=20> <u id=i title=Hint>y</u> <button hidden>One</button>
        <div style="height: 3000px"></div><button id=j>Far</button>"#;
    let page = Page::open(&[("/", html)]).await;
    page.act(json!([
        {"action": "click", "ref": ref_of(&page.opened, "One")},
        {"action": "click", "role": "button", "name": "two"},
        {"action": "click", "selector": "//button[3]"},
        {"action": "click", "text": "some words"},
        {"action": "click", "label": "Mail"},
        {"action": "click", "placeholder": "Find"},
        {"action": "click", "testId": "tag"},
        {"action": "click", "alt_text": "Logo"},
        {"action": "click", "title": "Hint"},
        {"action": "click", "selector": "#j"},
        {"action": "assert_title", "title": "All"},
        {"action": "assert_count", "selector": "input", "count": 2},
        {"action": "assert_selector", "selector": "[hidden]", "expected": false},
        {"action": "assert_text", "selector": "#d", "text": "words"},
    ]))
    .await;
    assert_eq!(page.evaluate("seen.join('')").await, "abcdefghij");

    let failed = page
        .failure(
            "interact",
            json!({"actions": [
                {"action": "evaluate", "script": "6 * 7"},
                {"action": "click", "selector": "input"},
                {"action": "click", "text": "Far"},
            ]}),
        )
        .await;
    for part in ["actions[0] gave 42", "actions[1] (click selector=\"input\") failed: 2 elements", "textbox \"Find\""] {
        assert_has(&failed, part);
    }
    assert_has(
        page.refusal(json!([{"action": "assert_text", "selector": "#d", "text": "no"}])).await,
        "Some words here",
    );
    assert_has(page.refusal(json!([{"action": "assert_url", "url": "/other"}])).await, "the URL is http");
    assert_has(page.refusal(json!([{"action": "click", "selector": "p:nope("}])).await, "not valid CSS");
    assert_has(page.refusal(json!([{"action": "click"}])).await, "it needs one of ref");
    assert_eq!(page.evaluate("seen.length").await, 10);
    page.close().await;
}

#[tokio::test]
async fn keys_and_the_pointer_work_as_a_persons_would() {
    let html = r#"<script>seen = []; note = e => seen.push(e.type)</script>
        <form action=/found><input name=q aria-label=Query onblur=note(event)></form>
        <input type=password aria-label=Secret> <input type=checkbox checked aria-label=Keep>
        <p ondblclick=note(event) oncontextmenu="note(event); return false" onmouseenter=note(event)>Target</p>
        <div style="height: 3000px"></div>"#;
    let page = Page::open(&[("/", html), ("/found", "<script>document.write(location.search)</script>")]).await;
    let changes = page
        .act(json!([
            {"action": "focus", "label": "Query"},
            {"action": "blur", "label": "Query"},
            {"action": "fill", "label": "Secret", "value": "hunter2"},
            {"action": "uncheck", "label": "Keep"},
            {"action": "hover", "text": "Target"},
            {"action": "dblclick", "text": "Target"},
            {"action": "click", "text": "Target", "button": "right"},
            {"action": "scroll", "value": 500},
            {"action": "wait", "ms": 1},
        ]))
        .await;
    assert!(changes.contains("•••••••") && !changes.contains("hunter2") && !changes.contains("checked"), "{changes}");
    assert_eq!(page.evaluate("seen").await, json!(["blur", "mouseenter", "dblclick", "contextmenu"]));
    page.evaluate("while (scrollY !== 500) await new Promise(requestAnimationFrame)").await;

    let found = page
        .act(json!([
            {"action": "fill", "label": "Query", "value": "old"},
            {"action": "fill", "label": "Query", "value": ""},
            {"action": "type", "label": "Query", "value": "gone"},
            {"action": "press", "value": "Control+A"},
            {"action": "type", "value": "A+é.!x"},
            {"action": "press", "value": "Backspace"},
            {"action": "press", "label": "Query", "value": "Enter"},
        ]))
        .await;
    assert_has(found, "\"?q=A%2B%C3%A9.%21\"");
    assert_has(page.refusal(json!([{"action": "press", "value": "Entre"}])).await, "is not a key");
    page.close().await;
}

#[tokio::test]
async fn scripts_come_in_any_usual_form() {
    let page = Page::open(&[("/", "<title>T</title><p>Hi</p>")]).await;
    for (script, expected) in [
        ("() => document.title", json!("T")),
        ("function () { return 1 }", json!(1)),
        ("const a = await Promise.resolve(2); a", json!(2)),
        ("const a = 3; return a", json!(3)),
        ("Promise.resolve(new Set([4]))", json!([4])),
        ("{a: 1, b: document.querySelector('p')}", json!({"a": 1, "b": "<p>Hi</p>"})),
        ("const o = {}; o.o = o; o", json!({"o": "[circular]"})),
        ("'a\\ud800'", json!("a\u{fffd}")),
        ("undefined", json!(null)),
    ] {
        assert_eq!(page.evaluate(script).await, expected, "{script}");
    }
    let thrown = page.failure("evaluate", json!({"script": "window.runs = (window.runs ?? 0) + 1; JSON.parse('{')"}));
    assert_has(thrown.await, "threw SyntaxError");
    assert_eq!(page.evaluate("runs").await, 1);
    page.close().await;
}
