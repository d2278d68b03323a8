//! Tools that show the audit record.

use std::collections::BTreeMap;

use agentws_audit::{self as audit, Query};
use agentws_proto::tool::{Callers, Effect, Outcome, Output, Profile, Reach, Scope, Spec, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::gateway::Call;
use crate::history::History;
use crate::record;

const DEFAULT_ENTRIES: usize = 100;
/// Kept free in a result for the fields around the events.
const SURROUNDINGS_BYTES: usize = 300;

const fn spec(name: &'static str, profiles: &'static [Profile], callers: Callers, subject: &'static [Subject]) -> Spec {
    let scopes = &[Scope::WorkspaceRead];
    Spec {
        name,
        scopes,
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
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
    type Context = Call;
    const SPEC: Spec = spec("audit_events", &[], Callers::EVERYONE, &[]);

    async fn run(self, call: &Call) -> Outcome {
        let most = self.max_entries.unwrap_or(DEFAULT_ENTRIES).min(History::MAX_EVENTS);
        let query = Query { subject: Some(call.user.subject.clone()), session: None, most };
        Output::record(
            call.gateway
                .history(&query)
                .await
                .to_record(call.gateway.limits.max_result_bytes.saturating_sub(SURROUNDINGS_BYTES)),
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
    type Context = Call;
    const SPEC: Spec = spec("get_session_tool_usage", &[Profile::Semantic], Callers::EVERYONE, &[]);

    async fn run(self, call: &Call) -> Outcome {
        let session = record::session(&call.user, call.conversation.as_deref());
        let query = Query { subject: Some(call.user.subject.clone()), session, most: History::MAX_EVENTS };
        let history = call.gateway.history(&query).await;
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
            "createdAt": calls.last().map(|(_, entry)| entry.time_ms()),
            "lastActivityAt": calls.first().map(|(_, entry)| entry.time_ms()),
            "tools": tools.into_values().collect::<Vec<_>>(),
        })))
    }
}
