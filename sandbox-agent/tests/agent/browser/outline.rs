//! What the outline takes from the accessibility tree, and what it adds to it.

use serde_json::json;

use super::{Page, ref_of};
use crate::harness::assert_has;

/// The lines below the page's address, with each ref's number left out.
fn lines_of(outline: &str) -> String {
    let blank = |line: &str| match line.split_once(" [e").and_then(|(start, rest)| Some((start, rest.split_once(']')?)))
    {
        Some((start, (_, end))) => format!("{start} [e]{end}\n"),
        None => format!("{line}\n"),
    };
    outline.lines().skip_while(|line| !line.starts_with("http")).skip(1).map(blank).collect()
}

#[tokio::test]
async fn closed_shadow_roots_are_outlined_filled_and_clicked_in_any_frame() {
    let widget = r#"<x-pay><b>Pay</b></x-pay><script>{
        const root = document.querySelector("x-pay").attachShadow({mode: "closed"});
        root.innerHTML = `<p>Sealed</p><label>PIN <input type=password></label><button><slot></slot></button>`;
        root.querySelector("button").onclick = event =>
          root.firstChild.textContent = `Paid ${root.querySelector("input").value.length} ${event.isTrusted}`;
        }</script>"#;
    for first in [widget, "<iframe src=/widget></iframe>", "<iframe src=OTHER_SITE/widget></iframe>"] {
        let page = Page::open(&[("/", first), ("/widget", widget)]).await;
        assert_has(&page.opened, "\"Sealed\"");
        let (pin, pay) = (ref_of(&page.opened, "textbox \"PIN\""), ref_of(&page.opened, "button \"Pay\""));
        let changes = page
            .act(json!([{"action": "fill", "ref": pin, "value": "hunter2"}, {"action": "click", "ref": pay}]))
            .await;
        assert_has(&changes, "Paid 7 true");
        assert_has(&changes, &format!("[{pin}] type=password = \"•••••••\""));
        assert!(!changes.contains("hunter2"), "{changes}");

        let again = json!([{"action": "fill", "label": "PIN", "value": "12"}, {"action": "click", "text": "Pay"}]);
        assert_has(page.act(again).await, "Paid 2 true");
        assert_eq!(lines_of(&page.text("inspect", json!({"ref": pay})).await), "button \"Pay\" [e]\n");
        page.close().await;
    }
}

#[tokio::test]
async fn generated_text_is_shown_and_a_modal_dialog_hides_the_rest() {
    let html = r#"<style>p::before { content: "Price: " } #open::after { content: " basket\f015" }
        label::after { content: " *" }</style><label><input type=checkbox id=all>All</label>
        <script>all.indeterminate = true</script>
        <p>5</p><ol><li>First</ol><span style="cursor: pointer">Behind</span>
        <button id=open onclick=basket.showModal()>Open</button><dialog id=basket aria-label=Basket>Empty</dialog>"#;
    let page = Page::open(&[("/", html)]).await;
    assert_eq!(
        lines_of(&page.opened),
        "checkbox \"All *\" [e] mixed\n\"Price: 5\"\n\"1. First\"\nclickable \"Behind\" [e]\nbutton \"Open basket\" [e]\n"
    );
    assert_has(page.act(json!([{"action": "check", "label": "All *"}])).await, "] checked");
    page.act(json!([{"action": "click", "role": "button", "name": "Open basket"}])).await;
    assert_eq!(lines_of(&page.text("inspect", json!({})).await), "dialog \"Basket\" [e]\n \"Empty\"\n");
    page.close().await;
}

#[tokio::test]
async fn a_page_reads_the_same_when_it_is_too_large_for_the_tree() {
    let html = r#"<main><h2>Head</h2><p>Some <strong>bold</strong> <i>text</i><br>next</p>
        <span style="cursor: pointer">Span <b>click</b></span>
        <svg style="cursor: pointer" width=9 height=9></svg>
        <div style="cursor: pointer"><div>Card</div><div>two</div></div><canvas></canvas>
        <form><label for=day>Day</label><input id=day type=date value=2030-01-31>
        <select aria-label=Size><option>S<option selected>L</select>
        <label><input type=checkbox checked> Gift</label><input type=submit value=Send disabled></form>
        <table><tr><th>A<th>B<tr><td>1<td><a href=/two>2</a></table>
        <details><summary>More</summary>Folded</details><div contenteditable aria-label=Note>Draft</div>
        <img alt=Logo><p aria-hidden=true onclick=1>Mute</p><p hidden>Gone</p>
        <p style="visibility: hidden; cursor: pointer">Unseen</p>
        <div style="content-visibility: auto; margin-top: 9000px"><button>Far</button></div></main>"#;
    let expected = r#"main
 h2 "Head"
 "Some bold text next"
 clickable "Span click" [e]
 clickable [e]
 clickable "Card two" [e]
 canvas [e]
 form [e]
  textbox "Day" [e] type=date = "2030-01-31"
  combobox "Size" [e] = "L" of "S","L"
  checkbox "Gift" [e] checked
  button "Send" [e] disabled
 table [e]
  "A | B"
  "1"
  link "2" [e] /two
 button "More" [e]
 textbox "Note" [e]
  "Draft"
 img "Logo"
 button "Far" [e]
"#;
    let page = Page::open(&[("/", html)]).await;
    assert_eq!(lines_of(&page.opened), expected);
    let grow = json!([{"action": "evaluate", "script": "document.head.innerHTML += '<meta>'.repeat(1500); null"}]);
    assert_has(page.act(grow).await, "No change in the outline.");
    page.close().await;
}

#[tokio::test]
async fn opening_can_search_and_later_changes_are_still_of_the_whole_page() {
    let html =
        r#"<p id=state>Idle</p><button onclick="state.textContent = 'Busy'">Start</button><button>Stop</button>"#;
    let page = Page::open(&[("/", html)]).await;
    let found = page.text("open", json!({"url": page.server.url("/"), "search": "START"})).await;
    assert_eq!(lines_of(&found), "button \"Start\" [e]\n");
    let changes = page.act(json!([{"action": "click", "ref": ref_of(&found, "Start")}])).await;
    assert_eq!(changes, "Did 1 of 1 actions.\n- \"Idle\"\n+ \"Busy\"");
    assert_eq!(lines_of(&page.text("inspect", json!({"search": "busy"})).await), "\"Busy\" (offset=0)\n");
    assert_has(page.text("inspect", json!({"search": "absent"})).await, "None of the outline's 3 lines");
    page.close().await;
}

#[tokio::test]
async fn visible_words_are_shown_even_where_a_name_replaces_them_or_they_are_drawn() {
    let html = r#"<p><label for=n>Quantity (max 5)</label><input id=n aria-label=qty></p>
        <button aria-label=Cart>3 items</button><button aria-label=Close>×</button><button aria-label="Buy now">buy</button>
        <svg width=200 height=60><text y=20>Sales 42</text><a href=/more><text y=50>More</text></a></svg>"#;
    let expected = r#""Quantity (max 5)"
textbox "qty" [e]
button "Cart" [e]
 "3 items"
button "Close" [e]
button "Buy now" [e]
"Sales 42"
link "More" [e] /more
"#;
    let too_large = format!("{html}{}", "<meta>".repeat(1500));
    for html in [html, &too_large] {
        let page = Page::open(&[("/", html)]).await;
        assert_eq!(lines_of(&page.opened), expected);
        page.close().await;
    }
}
