//! A frame's outline, from Chromium's accessibility tree.
//!
//! The tree names nodes by their backend ids, which no script can see. Each is handed to our script once, so that it
//! can give out refs and act on them, even inside a closed shadow root.

use std::collections::HashMap;

use agentws_sandbox_core::prelude::*;
use futures::future::join_all;
use tokio::time::timeout;

use crate::frames::{CHILD_FRAME_TIME, loading};
use crate::session::Frame;
use crate::text;
use crate::visit::{Stop, Visit};

const BATCH_NODES: usize = 500;
const OBJECT_GROUP: &str = "agentws-tree";
const STATES: &[&str] = &["checked", "disabled", "expanded", "pressed", "selected", "invalid"];
/// Why a node that is there for all to see may yet be ignored.
const HARMLESS_REASONS: &[&str] = &["uninteresting", "presentationalRole", "emptyAlt"];

/// One node, for `page/tree.js`. A parent's row comes before its children's.
#[derive(Serialize)]
struct Row<'a> {
    parent: Option<usize>,
    id: Option<u64>,
    role: &'a str,
    name: &'a str,
    states: Vec<&'static str>,
    is_text: bool,
    is_hidden: bool,
}

fn property<'a>(node: &'a Value, name: &str) -> &'a Value {
    let found = list(&node["properties"]).iter().find(|property| property["name"] == name);
    found.map_or(&Value::Null, |property| &property["value"]["value"])
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The ARIA role. Chromium's own roles start with a capital, and most of them say nothing to a reader.
fn role_of(node: &Value) -> &str {
    match text(&node["role"]["value"]) {
        "image" => "img",
        "Canvas" => "canvas",
        "Video" => "video",
        "LayoutTableCell" => "cell",
        "Iframe" | "IframePresentational" => "iframe",
        "DisclosureTriangle" | "DisclosureTriangleGrouped" => "button",
        "ColorWell" | "Date" | "DateTime" | "InputTime" => "textbox",
        "generic" if !property(node, "editable").is_null() && property(node, "focusable") == true => "textbox",
        role if role.starts_with(char::is_uppercase) => "",
        role => role,
    }
}

fn rows_of(nodes: &[Value]) -> Vec<Row<'_>> {
    let mut unvisited: HashMap<_, _> = nodes.iter().map(|node| (text(&node["nodeId"]), node)).collect();
    let root = nodes.iter().find(|node| node["parentId"].is_null());
    let mut pending: Vec<_> = root.map(|root| (None, root)).into_iter().collect();
    let mut rows = Vec::<Row>::new();
    while let Some((parent, node)) = pending.pop() {
        let kind = text(&node["role"]["value"]);
        let name = text(&node["name"]["value"]);
        // The options of a <select> are on its own line, and a bullet says nothing.
        if kind == "MenuListPopup" || (kind == "ListMarker" && !name.contains(char::is_alphanumeric)) {
            continue;
        }
        let is_text = matches!(kind, "StaticText" | "LineBreak" | "ListMarker");
        if !is_text {
            let children = list(&node["childIds"]).iter().rev().filter_map(|id| unvisited.remove(text(id)));
            pending.extend(children.map(|child| (Some(rows.len()), child)));
        }
        let holds = |state: &&str| matches!(property(node, state), value if value == true || value == "true");
        let is_mixed = property(node, "checked") == "mixed";
        let is_harmless = |reason: &Value| HARMLESS_REASONS.contains(&text(&reason["name"]));
        // Text is handed over only to find a clickable element around it, which a link or a button is already.
        let is_plain =
            kind == "LineBreak" || (is_text && parent.is_some_and(|at| matches!(rows[at].role, "link" | "button")));
        rows.push(Row {
            parent,
            id: node["backendDOMNodeId"].as_u64().filter(|_| !is_plain),
            role: role_of(node),
            name,
            states: STATES.iter().copied().filter(holds).chain(is_mixed.then_some("mixed")).collect(),
            is_text,
            is_hidden: !list(&node["ignoredReasons"]).iter().all(is_harmless),
        });
    }
    rows
}

impl Visit<'_> {
    /// The title and lines of a frame, or of its element with this ref.
    pub(crate) async fn outline_of(&self, frame: &Frame, scope: Option<&str>) -> Result<Value, Stop> {
        let tree = if self.ask(frame, "fitsTree", &Value::Null).await? != true {
            Value::Null
        } else if frame.parent.is_none() {
            self.tree_of(frame).await?
        } else {
            timeout(CHILD_FRAME_TIME, self.tree_of(frame)).await.unwrap_or(Ok(Value::Null))?
        };
        self.ask(frame, "outline", &json!({"ref": scope, "tree": tree})).await
    }

    async fn tree_of(&self, frame: &Frame) -> Result<Value, Stop> {
        let tree = self.command(&frame.channel, "Accessibility.getFullAXTree", json!({"frameId": frame.id})).await?;
        let rows = rows_of(list(&tree["nodes"]));
        let unmet = self.ask(frame, "unmet", &rows.iter().filter_map(|row| row.id).collect()).await?;
        for ids in list(&unmet).chunks(BATCH_NODES) {
            self.hand_over(frame, ids).await?;
        }
        Ok(json!(rows))
    }

    async fn hand_over(&self, frame: &Frame, ids: &[Value]) -> Result<(), Stop> {
        let world = frame.own_world.as_ref().ok_or_else(loading)?;
        let resolve = |id| {
            let node = json!({"backendNodeId": id, "executionContextId": world.id, "objectGroup": OBJECT_GROUP});
            self.session.connection.call(&frame.channel, "DOM.resolveNode", node)
        };
        let resolved = self.answer(async { Ok(join_all(ids.iter().map(resolve)).await) }).await?;
        // A node that has gone since is handed over as nothing.
        let nodes = resolved.iter().map(|node| match node.as_ref().map(|node| &node["object"]["objectId"]) {
            Ok(id @ Value::String(_)) => json!({"objectId": id}),
            _ => json!({"value": null}),
        });
        let call = json!({
            "uniqueContextId": world.unique_id,
            "functionDeclaration": "(...all) => agentws.meet(...all)",
            "arguments": std::iter::once(json!({"value": ids})).chain(nodes).collect::<Value>(),
        });
        let handed = self.command(&frame.channel, "Runtime.callFunctionOn", call).await;
        self.session.connection.send(
            &frame.channel,
            "Runtime.releaseObjectGroup",
            json!({"objectGroup": OBJECT_GROUP}),
        );
        handed.map(drop)
    }
}
