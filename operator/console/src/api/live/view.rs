//! One view: a read-only call that is made again and again, and sent only when its result has changed.

use std::sync::Arc;
use std::time::Duration;

use agentws_gateway::Unseen;
use agentws_proto::tool::{Failure, Outcome};
use agentws_proto::v1::Liveness;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout, timeout_at};

use super::{Link, LiveCall};
use crate::api::{actions, workspaces};

/// The one view that is not a tool.
const WORKSPACES: &str = "workspaces";
/// An agent without this tool is also too old to tell watching from use.
const SIGN_OF_AGE: &str = "view_feed";
const TOO_OLD: &str = "This workspace runs an older agent than the gateway. Restart the workspace to see this.";

/// The shortest and the longest pause between looks. It grows for as long as nothing changes.
fn pauses(tool: &str) -> (Duration, Duration) {
    let (shortest, longest) = match tool {
        "view_screen" => (15, 400),
        "view_browser_page" => (80, 1000),
        "view_output" | "view_browser_sessions" => (200, 1000),
        _ => (500, 2000),
    };
    (Duration::from_millis(shortest), Duration::from_millis(longest))
}

pub(super) async fn follow(link: Arc<Link>, id: u32, call: LiveCall) {
    let (shortest, longest) = pauses(&call.tool);
    let (mut typed, mut pause, mut sent) = (link.typed.subscribe(), shortest, Value::Null);
    let (mut is_audited, mut is_agent_current) = (call.tool == WORKSPACES, false);
    loop {
        let seen = look(&link, &call, &mut is_agent_current).await;
        let refusal = if let Err(Unseen::Refused(failure)) = &seen { Some(failure.clone()) } else { None };
        if !std::mem::replace(&mut is_audited, true) || refusal.is_some() {
            link.audit("view", &call, refusal.as_ref()).await;
        }
        let reply = match seen {
            Ok(Ok(result)) => json!({"id": id, "result": result}),
            Ok(Err(failure)) | Err(Unseen::Refused(failure)) => json!({"id": id, "failure": failure.into_message()}),
            Err(Unseen::NotRunning) => json!({"id": id, "running": false}),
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

async fn look(link: &Link, call: &LiveCall, is_agent_current: &mut bool) -> Result<Result<Value, Failure>, Unseen> {
    let (gateway, target) = (&link.console.gateway, link.target(call));
    if call.tool == WORKSPACES {
        return Ok(workspaces::with_disks(gateway, &link.user).await);
    }
    if !std::mem::take(is_agent_current) {
        let connection = gateway.connect_if_running(target).await.map_err(Unseen::Refused)?;
        let about = timeout_at(target.deadline, connection.ok_or(Unseen::NotRunning)?.client.describe()).await;
        let about = about.ok().and_then(Result::ok).ok_or(Unseen::NotRunning)?;
        if about.tools.iter().all(|tool| tool != SIGN_OF_AGE) {
            return Ok(Err(Failure::new(TOO_OLD)));
        }
    }
    let outcome: Outcome = gateway.console_live(target, &call.tool, call.arguments.clone(), Liveness::Watching).await?;
    *is_agent_current = true;
    Ok(outcome.map(actions::to_json))
}
