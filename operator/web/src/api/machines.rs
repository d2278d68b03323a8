//! Enrolling and removing machines.

use agentws_audit::{self as audit, Event};
use agentws_backend::{Enrolled, Machines};
use agentws_gateway::machines::machine_name;
use agentws_proto::tool::Scope;
use axum::Json;
use axum::extract::Path;
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::request::{Answer, Body, Caller, Problem, require_scope};
use crate::console::Console;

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

pub(super) async fn enrol(Caller { console, user }: Caller, Path(name): Path<String>, body: Body<Enrolment>) -> Answer {
    require_scope(&user, Scope::WorkspaceWrite, "Attaching or removing a machine")?;
    let name = machine_name(&name).map_err(Problem::invalid)?;
    let replace = body?.replace;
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
    audit::record(Event::by(&user, "machine_enrolled").in_workspace(&workspace));
    Ok(Json(json!({"workspace": workspace, "credential": credential})))
}

pub(super) async fn remove(Caller { console, user }: Caller, Path(name): Path<String>) -> Answer {
    require_scope(&user, Scope::WorkspaceWrite, "Attaching or removing a machine")?;
    let workspace = machines(&console)?.remove(&user, &name, console.gateway.deadline()).await?;
    audit::record(Event::by(&user, "machine_removed").in_workspace(&workspace));
    Ok(Json(json!({"workspace": workspace})))
}
