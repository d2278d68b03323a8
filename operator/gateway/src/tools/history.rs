//! Tools that show the audit record.

use std::collections::BTreeMap;

use agentws_auth::audit::{self, Query};
use agentws_proto::tool::{Effect, Outcome, Output, Profile, Scope, Spec, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Context;
use crate::{History, observe};

const DEFAULT_ENTRIES: usize = 100;
/// Kept free in a result for the fields around the events.
const SURROUNDINGS_BYTES: usize = 300;

const fn spec(name: &'static str, profiles: &'static [Profile]) -> Spec {
    let scopes = &[Scope::WorkspaceRead];
    Spec { name, scopes, effect: Effect::ReadOnly, open_world: false, starts_programs: false, profiles }
}

/// List your recent calls, sign-ins and grants, and guests' calls in your workspaces, newest first. It holds no
/// commands, contents or credentials.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditEvents {
    /// Most events. Default: 100.
    #[schemars(range(min = 1, max = History::MAX_EVENTS), extend("x-aliases" = ["limit"]))]
    max_entries: Option<usize>,
}

impl Tool for AuditEvents {
    type Context = Context;
    const SPEC: Spec = spec("audit_events", &[]);

    async fn run(self, context: &Context) -> Outcome {
        let most = self.max_entries.unwrap_or(DEFAULT_ENTRIES).min(History::MAX_EVENTS);
        let query = Query { subject: Some(context.user.subject.clone()), session: None, most };
        Output::record(
            context
                .gateway
                .history(&query)
                .await
                .to_record(context.gateway.limits.max_result_bytes.saturating_sub(SURROUNDINGS_BYTES)),
        )
    }
}

/// Count this conversation's tool calls, as the server recorded them. Where the client names no conversation, it
/// counts those of this sign-in.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetSessionToolUsage {}

#[derive(Default, Serialize)]
struct Usage<'a> {
    name: &'a str,
    count: usize,
    success: usize,
    failed: usize,
}

impl Tool for GetSessionToolUsage {
    type Context = Context;
    const SPEC: Spec = spec("get_session_tool_usage", &[Profile::Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        let session = observe::session(&context.user, context.conversation.as_deref());
        let query = Query { subject: Some(context.user.subject.clone()), session, most: History::MAX_EVENTS };
        let history = context.gateway.history(&query).await;
        let own =
            history.events.iter().filter(|entry| entry.subject == query.subject && entry.session == query.session);
        let calls: Vec<_> = own
            .filter_map(|entry| Some((entry.tool.as_deref().filter(|tool| *tool != Self::SPEC.name)?, entry)))
            .collect();
        let mut tools = BTreeMap::<&str, Usage>::new();
        for (name, entry) in &calls {
            let usage = tools.entry(name).or_insert(Usage { name, ..Usage::default() });
            usage.count += 1;
            *(if entry.outcome == audit::Outcome::Ok { &mut usage.success } else { &mut usage.failed }) += 1;
        }
        Output::record(history.with_reach(json!({
            "sessionId": query.session.as_deref().unwrap_or("unidentified"),
            "createdAt": calls.last().map(|(_, entry)| entry.time_ms),
            "lastActivityAt": calls.first().map(|(_, entry)| entry.time_ms),
            "tools": tools.into_values().collect::<Vec<_>>(),
        })))
    }
}
