//! One view: a read-only call that is made again and again, and sent only when its result has changed.

use std::sync::Arc;
use std::time::Duration;

use agentws_gateway::Origin;
use agentws_proto::tool::{ConsoleUse, Failure, FailureKind, Pace};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Link, LiveCall, is_final};
use crate::api::{actions, workspaces};

/// The one view that is not a tool.
const WORKSPACES: &str = "workspaces";

/// The shortest and the longest pause between looks. It grows for as long as nothing changes.
fn pauses(link: &Link, tool: &str) -> [Duration; 2] {
    let milliseconds = match link.console.gateway.catalogue.in_console(tool).map(|spec| spec.callers.console) {
        Some(ConsoleUse::View(_, Pace::Keystrokes)) => [15, 400],
        Some(ConsoleUse::View(_, Pace::Frames)) => [80, 1000],
        Some(ConsoleUse::View(_, Pace::Lines)) => [200, 1000],
        _ => [500, 2000],
    };
    milliseconds.map(Duration::from_millis)
}

pub(super) async fn follow(link: Arc<Link>, id: u32, call: LiveCall) {
    let [shortest, longest] = pauses(&link, &call.tool);
    let mut typed = link.typed.subscribe();
    let mut pause = shortest;
    let mut sent = Value::Null;
    loop {
        let result = look(&link, &call).await;
        let refusal = result.as_ref().err().filter(|failure| is_final(failure));
        if (sent.is_null() && call.tool != WORKSPACES) || refusal.is_some() {
            link.audit("view", &call, refusal).await;
        }
        let reply = match &result {
            Ok(result) => json!({"id": id, "result": result}),
            Err(failure) if failure.kind() == FailureKind::Unavailable => json!({"id": id, "running": false}),
            Err(failure) => json!({"id": id, "failure": failure.cause()}),
        };
        pause = if reply == sent { longest.min(pause * 2) } else { shortest };
        if (reply != sent && link.replies.send(reply.clone()).await.is_err()) || refusal.is_some() {
            return;
        }
        sent = reply;
        sleep(shortest).await;
        if timeout(pause - shortest, typed.changed()).await.is_ok() {
            pause = shortest;
        }
    }
}

async fn look(link: &Link, call: &LiveCall) -> Result<Value, Failure> {
    if call.tool == WORKSPACES {
        return workspaces::with_disks(&link.console.gateway, &link.user).await;
    }
    link.call(Origin::Watch, call).await.map(actions::to_json)
}
