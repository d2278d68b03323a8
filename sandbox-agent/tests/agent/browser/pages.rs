//! Pages that are hard to drive.

use agentws_proto::tool::Output;
use serde_json::{Value, json};

use super::{Page, ref_of};
use crate::harness::{assert_has, number_after, request};

#[tokio::test]
async fn a_dialog_on_load_or_on_a_click_is_told_and_can_be_answered() {
    let html = r#"<script>document.write(`confirmed ${confirm("Sure?")}`)</script>
        <button onclick="this.textContent = prompt('Who?')">Ask</button>"#;
    let page = Page::open(&[("/", html)]).await;
    assert_has(&page.opened, r#"A dialog is open: confirm "Sure?""#);
    assert_has(page.refusal(json!([{"action": "click", "text": "Ask"}])).await, "accept_dialog");
    assert_has(page.act(json!([{"action": "dismiss_dialog"}])).await, "confirmed false");

    assert_has(page.act(json!([{"action": "click", "text": "Ask"}])).await, r#"prompt "Who?""#);
    assert_has(page.act(json!([{"action": "accept_dialog", "value": "bob"}])).await, r#"button "bob""#);
    assert_has(page.agent.text("browser_inspect", json!({"url": page.server.url("/")})).await, "confirmed false");
    page.close().await;
}

#[tokio::test]
async fn shadow_roots_and_cross_site_frames_are_outlined_and_clicked() {
    let html = r#"<div id=host></div><script>host.attachShadow({mode: "open"}).innerHTML =
          `<button onclick="this.textContent = 'Shade pressed'">Shade</button>`</script>
        <div style="height: 900px"></div><iframe id=far src=OTHER_SITE/frame style="border: 9px solid; margin: 40px"></iframe>
        <div style="height: 20000px"></div><iframe loading=lazy src=OTHER_SITE/never></iframe>"#;
    let frame = r#"<input aria-label=Card><button onclick="this.textContent = 'Paid ' + this.previousSibling.value">Pay</button>"#;
    let page = Page::open(&[("/", html), ("/frame", frame)]).await;
    assert!(!page.opened.contains("not finished"), "{}", page.opened);

    let changes = page
        .act(json!([
            {"action": "click", "ref": ref_of(&page.opened, "Shade")},
            {"action": "fill", "label": "Card", "value": "42"},
            {"action": "click", "ref": ref_of(&page.opened, "Pay")},
            {"action": "wait_for_text", "text": "Paid 42"},
        ]))
        .await;
    assert_has(changes, "Shade pressed");
    let inside = page.record("frame_evaluate", json!({"frame_selector": "#far", "script": "location.hostname"})).await;
    assert_eq!(inside["result"], "localhost");

    page.act(json!([{"action": "reload"}])).await;
    assert_has(
        page.refusal(json!([{"action": "click", "ref": ref_of(&page.opened, "Shade")}])).await,
        "not on the page",
    );
    page.close().await;
}

#[tokio::test]
async fn an_endless_script_is_stopped_and_a_silent_server_given_up_on() {
    let page = Page::open(&[("/", "<p>Calm</p>"), ("/spin", "<p>Before</p><script>for (;;);</script>")]).await;
    assert_has(page.refusal(json!([{"action": "goto", "url": "/never"}])).await, "did not answer in time");
    let open = page.with(json!({"url": page.server.url("/spin"), "timeout_seconds": 3}));
    let opened = page.agent.text("browser_session_open", open).await;
    assert_has(&opened, "script and its loading were stopped");
    assert_eq!(page.evaluate("document.querySelector('p').textContent").await, "Before");
    page.close().await;
}

#[tokio::test]
async fn twenty_thousand_links_are_paged_searched_and_not_repeated() {
    let links: String = (0..20_000).map(|n| format!("<a id=n{n} href=#{n}>Link {n}.</a><br>")).collect();
    let html = format!(r#"{links}<script>n7.append("\ud800"); console.error("bad \ud800")</script>"#);
    let page = Page::open(&[("/", &html)]).await;
    assert!(page.opened.len() < 8500, "{}", page.opened.len());
    assert_has(&page.opened, "Link 7.\u{fffd}");
    assert_has(&page.opened, "Console error: bad \u{fffd}");

    let offset = number_after(&page.opened, "offset=").unwrap();
    let next = page.text("inspect", json!({"offset": offset})).await;
    assert_has(next.lines().nth(1).unwrap(), &format!("Link {offset}."));
    assert_eq!(page.text("inspect", json!({"selector": "#n500"})).await.lines().count(), 2);
    let found = page.text("inspect", json!({"search": "link 19999"})).await;
    let clicked = page.act(json!([{"action": "click", "ref": ref_of(&found, "Link 19999")}])).await;
    assert!(clicked.contains("/#19999") && clicked.len() < 200, "{clicked}");
    page.close().await;
}

#[tokio::test]
async fn a_popup_takes_over_until_it_closes() {
    let html =
        "<a href=/next target=_blank>Link</a> <button onclick=\"window.open('OTHER_SITE/next')\">Window</button>";
    let page = Page::open(&[("/", html), ("/next", "<button onclick=window.close()>Leave</button>")]).await;
    assert_has(page.act(json!([{"action": "click", "text": "Link"}])).await, "Leave");
    assert_has(page.act(json!([{"action": "close_tab"}])).await, "Window");
    assert_has(page.text("popup", json!({"action": {"action": "click", "text": "Window"}})).await, "Leave");
    page.act(json!([{"action": "click", "text": "Leave"}, {"action": "wait_for_text", "text": "Window"}])).await;
    page.close().await;
}

async fn picture(page: &Page, arguments: Value) -> ([u32; 2], String) {
    let taken = page.agent.send(request("browser_session_screenshot", page.with(arguments))).await;
    let Ok(Output::Image { data, caption, .. }) = taken else { panic!("expected an image, got {taken:?}") };
    assert!(data.starts_with(b"\x89PNG"));
    ([16, 20].map(|at| u32::from_be_bytes(data[at..at + 4].try_into().unwrap())), caption)
}

#[tokio::test]
async fn screenshots_are_images_that_a_model_accepts() {
    let html = r#"<body style="margin: 0; height: 30000px"><p style="width: 70px; height: 30px; margin: 0">Hi</p>"#;
    let page = Page::open(&[("/", html)]).await;
    assert_eq!(picture(&page, json!({})).await.0, [1280, 720]);
    assert_eq!(picture(&page, json!({"selector": "p"})).await.0, [70, 30]);
    let (size, caption) = picture(&page, json!({"full_page": true})).await;
    assert_eq!((size, number_after(&caption, "offset=")), ([1280, 7800], Some(7800)));
    assert_eq!(picture(&page, json!({"full_page": true, "offset": 29_000})).await.0, [1280, 1000]);
    page.close().await;
}
