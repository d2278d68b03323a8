//! Enrolling and removing machines.

use agentws_auth::User;
use agentws_auth::audit::{self, Event};
use agentws_backend::{Enrolled, Machines};
use agentws_gateway::machines::machine_name;
use agentws_proto::tool::Scope;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Body, Caller, Problem, Shared};
use crate::Console;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Enrolment {
    #[serde(default)]
    replace: bool,
}

fn machines(console: &Console) -> Result<&dyn Machines, Problem> {
    let absent =
        || Problem(StatusCode::NOT_FOUND, "This server has one workspace; attaching needs a cluster.".to_owned());
    console.gateway.workspaces.machines().ok_or_else(absent)
}

fn require_write(user: &User) -> Result<(), Problem> {
    let refusal = || Problem::forbidden(user, "Attaching or removing a machine needs the scope workspace:write.");
    user.scopes.contains(Scope::WorkspaceWrite).then_some(()).ok_or_else(refusal)
}

fn record(user: &User, kind: &'static str, workspace: &str) {
    let mut event = Event::by(user, kind);
    event.workspace = Some(workspace.to_owned());
    audit::record(event);
}

pub(super) async fn enrol(
    State(console): Shared,
    Extension(user): Caller,
    Path(name): Path<String>,
    body: Body<Enrolment>,
) -> Answer {
    require_write(&user)?;
    let (name, replace) = (machine_name(&name).map_err(Problem::invalid)?, body?.replace);
    let enrolled = machines(&console)?.enrol(&user, &name, console.gateway.deadline()).await;
    let Enrolled { workspace, uid } =
        enrolled.inspect_err(|failure| audit::record(Event::by(&user, "request").refused(failure.to_string())))?;
    let issued = agentws_auth::machines::issue(super::keys::records(&console)?, &user, &workspace, &uid, replace).await;
    let credential = issued.map_err(|error| Problem(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let credential = credential.ok_or_else(|| {
        let reason = format!(
            "You have a machine named `{name}` already. Choose another name, or add --replace to take its place."
        );
        Problem(StatusCode::CONFLICT, reason)
    })?;
    record(&user, "machine_enrolled", &workspace);
    Ok(Json(json!({"workspace": workspace, "credential": credential})))
}

pub(super) async fn remove(State(console): Shared, Extension(user): Caller, Path(name): Path<String>) -> Answer {
    require_write(&user)?;
    let workspace = machines(&console)?.remove(&user, &name, console.gateway.deadline()).await?;
    record(&user, "machine_removed", &workspace);
    Ok(Json(json!({"workspace": workspace})))
}
