//! A person's own secrets, which live in their workspace. A value goes in and never comes out.

use std::sync::Arc;

use agentws_auth::User;
use agentws_proto::tool::{Arguments, Output, WORKSPACE_ARGUMENT};
use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::{Answer, Body, Caller, Problem, Query, Shared, Which};
use crate::Console;

async fn call(console: &Console, user: Arc<User>, which: Which, tool: &'static str, given: &[(&str, &str)]) -> Answer {
    let workspace = which.workspace.as_deref().map(|name| (WORKSPACE_ARGUMENT, name));
    let arguments: Arguments =
        given.iter().chain(&workspace).map(|(name, value)| ((*name).into(), (*value).into())).collect();
    match console.gateway.call_unlisted(user, tool, arguments).await? {
        Output::Record(fields) => Ok(Json(Value::Object(fields))),
        _ => Err(Problem(StatusCode::BAD_GATEWAY, "The workspace gave no usable answer. Restart it.".to_owned())),
    }
}

pub(super) async fn list(State(console): Shared, Extension(user): Caller, query: Query<Which>) -> Answer {
    call(&console, user, query?.0, "list_secrets", &[]).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Secret {
    value: String,
}

pub(super) async fn set(
    State(console): Shared,
    Extension(user): Caller,
    Path(name): Path<String>,
    query: Query<Which>,
    body: Body<Secret>,
) -> Answer {
    call(&console, user, query?.0, "set_secret", &[("name", &name), ("value", &body?.0.value)]).await
}

pub(super) async fn delete(
    State(console): Shared,
    Extension(user): Caller,
    Path(name): Path<String>,
    query: Query<Which>,
) -> Answer {
    call(&console, user, query?.0, "delete_secret", &[("name", &name)]).await
}
