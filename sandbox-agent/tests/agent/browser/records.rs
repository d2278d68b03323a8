//! Logs, routes, storage, and the tools that use a throw-away session.

use serde_json::{Value, json};

use super::{Page, Server, shared_agent};
use crate::harness::assert_has;

const SHOP: &str = r#"<title>Shop</title><h1>Shop</h1><form action=/buy><label>Count <input name=n value=2></label></form>
    <button onclick="this.textContent = 'Sold'">Buy</button><img src=/gone.png>
    <script>localStorage.cart = "full"; document.cookie = "user=alice"; console.log("ready", {n: 1}); missing()</script>"#;

#[tokio::test]
async fn new_errors_are_told_once_and_routes_answer_requests() {
    let html = r#"<button onclick="console.error('oops'); fetch('/api/n').then(r => r.text()).then(t => out.textContent = t)">
        Load</button><p id=out></p>"#;
    let page = Page::open(&[("/", html)]).await;
    let load = |text: &str| json!([{"action": "click", "text": "Load"}, {"action": "wait_for_text", "text": text}]);
    let first = page.act(load("missing")).await;
    assert_has(&first, "Console error: oops");
    assert_has(&first, "Bad response: 404 GET");
    assert_eq!(page.act(json!([])).await, "Did 0 of 0 actions.\nNo change in the outline.");

    page.record("route", json!({"url_pattern": "**/api/*", "action": "fulfill", "fulfill_body": "mocked"})).await;
    page.act(load("mocked")).await;
    page.record("route", json!({"url_pattern": "/api/n"})).await;
    assert_has(page.failure("evaluate", json!({"script": "fetch('/api/n')"})).await, "Failed to fetch");
    assert_eq!(page.evaluate("fetch('/').then(r => r.status)").await, 200);

    let logs = page.record("logs", json!({"requests": true, "max_entries": 1})).await;
    assert_eq!((&logs["console_messages"], &logs["ok"]), (&json!(["error: oops"]), &json!(false)));
    assert_has(logs["failed_requests"].to_string(), "/api/n: net::ERR_FAILED");
    assert_eq!(logs["requests"][0]["url"], page.server.url("/"));
    page.close().await;
}

#[tokio::test]
async fn storage_is_a_sessions_own_until_it_is_imported() {
    let page = Page::open(&[("/", "<p id=p>Plain</p>"), ("/shop", SHOP)]).await;
    let state = page.agent.record("browser_storage_state", json!({"url": page.server.url("/shop")})).await;
    assert_eq!(page.evaluate("document.cookie + localStorage.length").await, "0");

    page.record("import_storage", json!({"cookies": state["cookies"], "local_storage": state["local_storage"]})).await;
    assert_eq!(page.evaluate("[document.cookie, localStorage.cart]").await, json!(["user=alice", "full"]));
    assert_eq!(page.record("storage_state", json!({})).await["cookies"], state["cookies"]);
    assert_eq!(page.record("dom_snapshot", json!({"selector": "p"})).await["elements"][0]["path"], "#p");
    assert_has(page.text("accessibility_snapshot", json!({})).await, "\"Plain\"");

    let (agent, id) = (page.agent.clone(), json!(page.id));
    let is_listed = async || {
        let listed = agent.record("browser_session_list", json!({})).await;
        listed["sessions"].as_array().unwrap().iter().any(|session| session["session_id"] == id)
    };
    assert!(is_listed().await);
    page.close().await;
    assert!(!is_listed().await);
}

#[tokio::test]
async fn the_one_shot_tools_each_do_their_job() {
    let (agent, server) = (shared_agent().await, Server::start(&[("/", SHOP)]));
    let at = |mut arguments: Value| {
        arguments["url"] = server.url("/").into();
        arguments
    };
    let buy = json!([{"action": "click", "text": "Buy"}]);
    assert_has(agent.text("browser_interact", at(json!({"actions": buy}))).await, r#"button "Sold""#);
    assert_has(agent.text("browser_accessibility_snapshot", at(json!({"element_limit": 1}))).await, "h1 \"Shop\"\n[");
    assert_eq!(
        agent.record("browser_evaluate", at(json!({"script": "innerWidth", "width": 400}))).await["result"],
        400
    );
    assert_eq!(agent.record("browser_dom_snapshot", at(json!({}))).await["elements"][1]["role"], "heading");
    assert_eq!(agent.record("browser_form_snapshot", at(json!({}))).await["forms"][0]["fields"][0]["label"], "Count");
    assert_eq!(agent.record("browser_network_trace", at(json!({}))).await["requests"][1]["status"], 404);

    let errors = agent.record("browser_check_errors", at(json!({}))).await;
    assert_eq!((&errors["console_messages"], &errors["ok"]), (&json!(["log: ready {n: 1}"]), &json!(false)));
    assert_has(errors["page_errors"].to_string(), "missing is not defined");

    let assertions = json!([{"action": "assert_title", "title": "Bank"}, {"action": "assert_text", "text": "Sold"}]);
    let checked = agent.record("browser_assert", at(json!({"actions": buy, "assertions": assertions}))).await;
    assert_eq!(
        [&checked["assertions"][0]["ok"], &checked["assertions"][1]["ok"], &checked["ok"]],
        [false, true, false]
    );
    assert_has(agent.failure("browser_inspect", json!({"url": server.url("/broken")})).await, "ERR_EMPTY_RESPONSE");
}
