//! The one way in to every tool: authorises a call, bounds it, and sends it to where it runs.

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::User;
use agentws_proto::models::Models;
use agentws_proto::tool::{
    Arguments, Definition, Failure, Outcome, Output, Profile, Scope, Scopes, WORKSPACE_ARGUMENT, cut_middle,
};
use agentws_proto::{CallError, v1};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};

use crate::catalogue::{Entry, RunsIn, suggest};
use crate::guests::Grant;
use crate::links::Links;
use crate::observe::Observed;
use crate::{Catalogue, Connection, Peers, Workspaces, instructions, tools};

/// The pause before a call that did not start is sent again.
pub(crate) const RESEND_PAUSE: Duration = Duration::from_millis(50);
/// Kept back from the wait limit for an answer to travel.
const MAX_MARGIN: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 128;
const MAX_PROGRESS_BYTES: usize = 500;
const TOOL_WITH_POLICY: &str = "project_context";

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Every call is answered within this time.
    pub max_wait: Duration,
    /// 0 for no limit.
    pub max_result_bytes: usize,
}

pub(crate) struct Call {
    pub user: Arc<User>,
    pub tool: String,
    pub arguments: Arguments,
    pub conversation: Option<String>,
    /// Where progress goes, if anyone asked for it.
    pub progress: Option<mpsc::Sender<String>>,
    pub observed: Arc<Observed>,
}

/// Refused over HTTP rather than answered with a failure, because it is the client that can sign in again.
pub(crate) struct MissingScopes {
    pub needed: Scopes,
}

pub struct Gateway {
    pub(crate) catalogue: Catalogue,
    pub(crate) workspaces: Arc<dyn Workspaces>,
    pub(crate) instructions: String,
    pub(crate) limits: Limits,
    pub(crate) peers: Option<Arc<Peers>>,
    pub(crate) links: Option<Links>,
    policy: Option<String>,
    models: Models,
}

/// The moments by which each stage of a call must be over.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    pub connect: Instant,
    pub work: Instant,
    pub answer: Instant,
}

impl Gateway {
    /// `policy` is the administrator's text for models.
    pub fn new(catalogue: Catalogue, workspaces: Arc<dyn Workspaces>, limits: Limits, policy: Option<&str>) -> Self {
        let instructions = instructions::instructions(&catalogue, policy);
        let policy = policy.map(|policy| policy.trim().to_owned());
        Self {
            instructions,
            catalogue,
            workspaces,
            limits,
            peers: None,
            links: None,
            policy,
            models: Models::default(),
        }
    }

    /// The language model and the OCR that sandboxes are told to use.
    #[must_use]
    pub fn with_models(self, models: Models) -> Self {
        Self { models, ..self }
    }

    /// For a gateway that is one of several replicas.
    #[must_use]
    pub fn with_peers(self, peers: Arc<Peers>) -> Self {
        Self { peers: Some(peers), ..self }
    }

    #[must_use]
    pub fn with_links(self, links: Links) -> Self {
        Self { links: Some(links), ..self }
    }

    /// Whether the install's profile has this tool.
    pub fn publishes(&self, tool: &str) -> bool {
        self.catalogue.get(tool).is_some()
    }

    /// The tools that `user` can call, as MCP lists them.
    pub fn tools_for(&self, user: &User) -> impl Iterator<Item = &rmcp::model::Tool> {
        self.catalogue.visible_to(user.scopes).map(|entry| &entry.listed)
    }

    /// Runs one of those for a person. Fails with the scopes that they lack.
    pub async fn call_listed(
        self: &Arc<Self>,
        user: Arc<User>,
        tool: String,
        arguments: Arguments,
    ) -> Result<Outcome, Scopes> {
        let (observed, held) = (Observed::begin(&user, self.catalogue.label(&tool), None, None), user.scopes);
        let call = Call { user, tool, arguments, conversation: None, progress: None, observed };
        self.call(call).await.map_err(|missing| missing.needed.without(held))
    }

    pub fn workspaces(&self) -> &dyn Workspaces {
        &*self.workspaces
    }

    /// When a call that begins now must have its workspace.
    pub fn deadline(&self) -> Instant {
        self.deadlines().connect
    }

    /// Runs one of the agent's unlisted tools for a person. No guest may.
    pub async fn call_unlisted(&self, user: Arc<User>, tool: &'static str, arguments: Arguments) -> Outcome {
        let (observed, deadlines) = (Observed::begin(&user, tool, None, None), self.deadlines());
        let call = async {
            let workspace = arguments.get(WORKSPACE_ARGUMENT).and_then(Value::as_str);
            if let Some(shared) = self.workspaces.find(&user, workspace, deadlines.connect).await?.shared {
                return Err(observed.refuse("a guest", shared.owners_only()));
            }
            let (tool, observed) = (tool.to_owned(), observed.clone());
            self.call_inner(Call { user, tool, arguments, conversation: None, progress: None, observed }, deadlines)
                .await
        };
        let outcome = call.await;
        observed.end(outcome.is_ok());
        outcome
    }

    pub(crate) async fn call(self: &Arc<Self>, call: Call) -> Result<Outcome, MissingScopes> {
        let observed = call.observed.clone();
        let answer = self.authorise_and_run(call).await;
        if let Err(MissingScopes { needed }) = &answer {
            observed.refuse(&format!("it needs the scopes {needed}"), ());
        }
        observed.end(matches!(answer, Ok(Ok(_))));
        answer
    }

    async fn authorise_and_run(self: &Arc<Self>, mut call: Call) -> Result<Outcome, MissingScopes> {
        let Some(entry) = self.catalogue.get(&call.tool) else { return Ok(Err(self.unknown_tool(&call))) };
        let definition = &entry.definition;
        require(definition.scopes(), &call.user)?;
        let max_bytes = definition.max_result_bytes(self.limits.max_result_bytes);
        call.arguments = match definition.normalize(call.arguments) {
            Ok(arguments) => arguments,
            Err(error) => return Ok(Output::bounded(Err(error.into()), max_bytes)),
        };
        require(definition.scopes_for(&call.arguments), &call.user)?;
        call.observed.note_path(&call.arguments);

        let deadlines = self.deadlines();
        let mut outcome = match entry.runs_in {
            RunsIn::Sandbox => self.call_sandbox(definition, call, max_bytes, deadlines).await,
            RunsIn::Gateway => Box::pin(self.call_own(entry, call, deadlines)).await,
        };
        // It is added here, so that a sandbox cannot speak for the administrator.
        if let (TOOL_WITH_POLICY, Ok(Output::Record(fields))) = (definition.name(), &mut outcome) {
            fields.insert("policy".to_owned(), self.policy.clone().into());
        }
        // The agent bounds its results too, but nothing from a sandbox is trusted.
        Ok(Output::bounded(outcome, max_bytes))
    }

    pub(crate) async fn call_own(self: &Arc<Self>, entry: &Entry, call: Call, deadlines: Deadlines) -> Outcome {
        let Call { user, tool, arguments, conversation, progress, observed } = call;
        if entry.is_about_a_workspace() {
            let name = arguments.get(WORKSPACE_ARGUMENT).and_then(Value::as_str);
            let workspace = self.workspaces.find(&user, name, deadlines.connect).await?;
            observed.note_workspace(&workspace.name, workspace.shared.as_ref());
            let allowed = workspace.shared.map_or(Ok(()), |shared| shared.allows_own_tool(&tool));
            allowed.map_err(|failure| observed.refuse("a guest", failure))?;
        }
        let (gateway, workspaces) = (self.clone(), self.workspaces.clone());
        let context = tools::Context { user, workspaces, deadlines, gateway, conversation, progress, observed };
        self.catalogue.own_tools.run(&tool, arguments, &context).await
    }

    /// Makes a call on behalf of one of the gateway's own tools. The agent checks its arguments and scopes.
    pub(crate) async fn call_inner(&self, call: Call, deadlines: Deadlines) -> Outcome {
        let definition = self.catalogue.sandbox_tools.get(call.tool.as_str()).ok_or_else(|| {
            Failure::new(format!("The agent has no `{}`. This is a fault in agentws; report it.", call.tool))
        })?;
        let max_bytes = definition.max_result_bytes(self.limits.max_result_bytes);
        Output::bounded(self.call_sandbox(definition, call, max_bytes, deadlines).await, max_bytes)
    }

    pub(crate) fn deadlines(&self) -> Deadlines {
        let margin = MAX_MARGIN.min(self.limits.max_wait / 10);
        let answer = Instant::now() + self.limits.max_wait;
        Deadlines { connect: answer - 3 * margin, work: answer - margin, answer }
    }

    /// A failure and not a protocol error, which many clients keep from the model that could mend the name.
    fn unknown_tool(&self, call: &Call) -> Failure {
        let name = cut_middle(call.tool.clone(), MAX_NAME_BYTES);
        let suggestion =
            suggest(&name, self.catalogue.visible_to(call.user.scopes).map(|entry| entry.definition.name()));
        Failure::new(format!("This server has no tool `{name}`; tools/list shows those it has.{suggestion}"))
    }

    pub(crate) async fn call_sandbox(
        &self,
        tool: &Definition,
        mut call: Call,
        max_bytes: usize,
        deadlines: Deadlines,
    ) -> Outcome {
        let workspace = call.arguments.shift_remove(WORKSPACE_ARGUMENT);
        let workspace = workspace.as_ref().and_then(|name| name.as_str());
        let secrets = [tool.secrets_for(&call.arguments), self.models.secrets_for(tool.model_use())].concat();
        let secrets: Vec<_> = secrets.into_iter().map(str::to_owned).collect();
        let mut request = v1::CallRequest::new(tool.name(), Arguments::new(), v1::Caller::default());
        request.arguments_json = serde_json::to_string(&call.arguments).unwrap_or_default();
        request.models_json = self.models.json_for(tool.model_use());
        request.max_result_bytes = max_bytes.try_into().unwrap_or(u32::MAX);
        request.wants_progress = call.progress.is_some();
        let on_progress = |message| {
            // Progress that the client is too slow for is dropped: only the latest matters.
            call.progress.as_ref().map(|progress| progress.try_send(cut_middle(message, MAX_PROGRESS_BYTES)));
        };
        loop {
            let Connection { client, workspace: name, shared } =
                self.workspaces.connect(&call.user, workspace, deadlines.connect).await?;
            call.observed.note_workspace(&name, shared.as_ref());
            // Checked on the connection itself, so that a share which changes meanwhile cannot be taken for more.
            let grant = shared.map(|shared| shared.grant(tool, &call.arguments)).transpose();
            let grant = grant.map_err(|failure| call.observed.refuse("a guest", failure))?;
            let trip = call.observed.trip(tool.name());
            let caller = self.caller(&call.user, call.conversation.clone(), grant.as_ref(), trip.traceparent());
            let caller = request.caller.insert(caller);
            if !secrets.is_empty() && caller.granted().contains(Scope::SecretsUse) {
                request.secrets = self.workspaces.secrets(&call.user, workspace, &secrets, deadlines.work).await?;
            }
            let wait = deadlines.work.saturating_duration_since(Instant::now());
            request.wait_ms = wait.as_millis().try_into().unwrap_or(u32::MAX);
            let cause = match timeout_at(deadlines.answer, client.call_timed(request.clone(), on_progress)).await {
                Ok(Ok((outcome, run))) => {
                    trip.answered(run);
                    return outcome;
                }
                Ok(Err(CallError::NotStarted(_))) if Instant::now() + RESEND_PAUSE < deadlines.connect => {
                    sleep(RESEND_PAUSE).await;
                    continue;
                }
                Ok(Err(CallError::NotStarted(cause))) => {
                    return Err(Failure::new(format!(
                        "The workspace is not taking calls ({cause}). Nothing was run; try again shortly."
                    )));
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("no answer in {} s", self.limits.max_wait.as_secs()),
            };
            tracing::warn!(tool = tool.name(), subject = call.user.subject, ?cause, "a call has no result");
            return Err(Failure::new(format!(
                "The workspace did not finish this call ({cause}). It may have restarted or run out of memory: \
                 workspace_status says, and its files are kept. The call may or may not have had its effect, so check before you repeat it."
            )));
        }
    }

    pub(crate) fn caller(
        &self,
        user: &User,
        conversation: Option<String>,
        grant: Option<&Grant>,
        traceparent: String,
    ) -> v1::Caller {
        let mut caller = v1::Caller::default();
        caller.issuer.clone_from(&user.issuer);
        caller.subject.clone_from(&user.subject);
        caller.name = user.name.clone().unwrap_or_default();
        caller.email = user.email.clone().unwrap_or_default();
        caller.conversation = conversation.unwrap_or_default();
        caller.traceparent = traceparent;
        caller.scopes =
            grant.map_or(user.scopes, |grant| grant.scopes(user.scopes)).names().map(str::to_owned).collect();
        caller.guest = grant.is_some();
        caller.project = grant.and_then(|grant| grant.project.clone()).unwrap_or_default();
        caller.set_path_policy(match grant.map_or(v1::PathPolicy::Standard, Grant::path_policy) {
            v1::PathPolicy::Notes => v1::PathPolicy::Notes,
            _ if self.catalogue.profile == Profile::Reviewed => v1::PathPolicy::Reviewed,
            policy => policy,
        });
        caller
    }
}

fn require(needed: Scopes, user: &User) -> Result<(), MissingScopes> {
    if needed.without(user.scopes).is_empty() { Ok(()) } else { Err(MissingScopes { needed }) }
}
