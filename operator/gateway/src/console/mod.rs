//! The console's calls. They pass the same checks of scopes and guests as a model's.
//!
//! An action is audited and wakes the workspace, as any call. A live call is one of many that make up a view: it never
//! wakes anything, and its caller audits the view instead.

mod tools;

use std::sync::Arc;

use agentws_auth::User;
use agentws_proto::tool::{Arguments, Effect, Failure, Outcome, Output, Profile, WORKSPACE_ARGUMENT};
use agentws_proto::v1::{self, Liveness};
use async_trait::async_trait;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};
pub(crate) use tools::allowed;

use crate::catalogue::{Entry, RunsIn};
use crate::dispatch::Call;
use crate::observe::Observed;
use crate::{Connection, Gateway, Target, Workspace};

/// A page has more room than a model.
const MAX_RESULT_BYTES: usize = 2 * 1024 * 1024;

/// What people need of workspaces that sleep. None of it makes or wakes one that is named.
#[async_trait]
pub trait Overview: Send + Sync {
    /// Those that `user` may use, the default first.
    fn existing(&self, user: &User) -> Vec<Workspace>;

    async fn connect_if_running(&self, target: Target<'_>) -> Result<Option<Connection>, Failure>;

    /// Ends its processes, and leaves it asleep until the next call.
    async fn sleep(&self, target: Target<'_>) -> Result<(), Failure>;

    async fn pools(&self, deadline: Instant) -> Vec<Pool>;
}

/// The warm pool of one class.
#[derive(Serialize)]
pub struct Pool {
    pub class: String,
    pub size: u16,
    /// Absent until the operator has said.
    pub ready: Option<u32>,
}

/// Why a live call has no outcome.
pub enum Unseen {
    NotRunning,
    /// Asking again would not help.
    Refused(Failure),
}

impl Gateway {
    /// The console's tools that `user` has the scopes for, by name.
    pub fn console_tools(&self, user: &User) -> Vec<&'static str> {
        let tools = self.catalogue.console_tools.values().map(|entry| &entry.definition);
        let usable = tools.filter(|tool| tool.scopes().without(user.scopes).is_empty());
        let mut names: Vec<_> = usable.map(|tool| tool.name()).collect();
        names.sort_unstable();
        names
    }

    pub fn has_volume_snapshots(&self) -> bool {
        self.workspaces.volumes().is_some() && self.catalogue.profile != Profile::Reviewed
    }

    fn console_entry(&self, tool: &str) -> Result<&Entry, Failure> {
        let absent = || Failure::new("This install does not allow that. Its administrator chooses the tools.");
        self.catalogue.console_tools.get(tool).ok_or_else(absent)
    }

    pub async fn console_action(self: &Arc<Self>, user: Arc<User>, tool: &str, arguments: Arguments) -> Outcome {
        let entry = self.console_entry(tool)?;
        let observed = Observed::begin(&user, entry.definition.name(), None, None);
        let run = async {
            let arguments = entry.definition.normalize(arguments)?;
            require_scopes(entry, &user, &arguments)
                .map_err(|failure| observed.refuse(&failure.to_string(), failure))?;
            observed.note_path(&arguments);
            let (tool, observed) = (tool.to_owned(), observed.clone());
            let call = Call { user, tool, arguments, conversation: None, progress: None, observed };
            match entry.runs_in {
                RunsIn::Gateway => self.call_own(entry, call, self.deadlines()).await,
                RunsIn::Sandbox => self.call_sandbox(&entry.definition, call, MAX_RESULT_BYTES, self.deadlines()).await,
            }
        };
        let outcome = Output::bounded(run.await, MAX_RESULT_BYTES);
        observed.end(outcome.is_ok());
        outcome
    }

    /// The workspace's agent, unless it would have to be woken.
    pub async fn connect_if_running(&self, target: Target<'_>) -> Result<Option<Connection>, Failure> {
        match self.workspaces.overview() {
            Some(overview) => overview.connect_if_running(target).await,
            None => self.workspaces.connect(target.user, target.workspace, target.deadline).await.map(Some),
        }
    }

    /// Refreshes a view with a read-only tool, or passes on a person's input.
    pub async fn console_live(
        &self,
        target: Target<'_>,
        tool: &str,
        arguments: Arguments,
        liveness: Liveness,
    ) -> Result<Outcome, Unseen> {
        let Some((client, request)) =
            self.live_request(target, tool, arguments, liveness).await.map_err(Unseen::Refused)?
        else {
            return Err(Unseen::NotRunning);
        };
        match timeout_at(self.deadlines().answer, client.call(request, drop)).await {
            Ok(Ok(outcome)) => Ok(Output::bounded(outcome, MAX_RESULT_BYTES)),
            _ => Err(Unseen::NotRunning),
        }
    }

    async fn live_request(
        &self,
        target: Target<'_>,
        tool: &str,
        arguments: Arguments,
        liveness: Liveness,
    ) -> Result<Option<(agentws_proto::Client, v1::CallRequest)>, Failure> {
        let entry = self.console_entry(tool)?;
        let fits = match liveness {
            Liveness::Typing => tools::FOR_TYPING.contains(&tool),
            _ => entry.runs_in == RunsIn::Sandbox && entry.definition.spec().effect == Effect::ReadOnly,
        };
        if !fits {
            return Err(Failure::new(format!("`{tool}` cannot be called live. Post it as an action.")));
        }
        let mut arguments = entry.definition.normalize(arguments)?;
        arguments.shift_remove(WORKSPACE_ARGUMENT);
        require_scopes(entry, target.user, &arguments)?;
        let Some(Connection { client, shared, .. }) = self.connect_if_running(target).await? else { return Ok(None) };
        let grant = shared.map(|shared| shared.grant(&entry.definition, &arguments)).transpose()?;
        let caller = self.caller(target.user, None, grant.as_ref(), String::new());
        let mut request = v1::CallRequest::new(tool, arguments, caller);
        request.set_liveness(liveness);
        request.max_result_bytes = MAX_RESULT_BYTES as u32;
        let wait = self.deadlines().work.saturating_duration_since(Instant::now());
        request.wait_ms = wait.as_millis().try_into().unwrap_or(u32::MAX);
        Ok(Some((client, request)))
    }
}

fn require_scopes(entry: &Entry, user: &User, arguments: &Arguments) -> Result<(), Failure> {
    match entry.definition.scopes_for(arguments).without(user.scopes) {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Failure::new(format!("That needs scopes that you lack: {missing}. Ask an administrator."))),
    }
}
