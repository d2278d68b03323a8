//! A person's own secrets, which live in their workspace. A value goes in and never comes out.

use agentws_proto::halves::{DeleteSecret, ListSecrets, SetSecret};
use axum::Json;
use axum::extract::Path;
use serde::Deserialize;

use super::request::{Answer, Body, Caller, Query, Which};

pub(super) async fn list(Caller { console, user }: Caller, query: Query<Which>) -> Answer {
    let half = ListSecrets {};
    Ok(Json(console.gateway.call_half(&user, query?.workspace.as_deref(), half).await?.into()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Secret {
    value: String,
}

pub(super) async fn set(
    Caller { console, user }: Caller,
    Path(name): Path<String>,
    query: Query<Which>,
    body: Body<Secret>,
) -> Answer {
    let half = SetSecret { name, value: body?.0.value };
    Ok(Json(console.gateway.call_half(&user, query?.workspace.as_deref(), half).await?.into()))
}

pub(super) async fn delete(Caller { console, user }: Caller, Path(name): Path<String>, query: Query<Which>) -> Answer {
    let half = DeleteSecret { name };
    Ok(Json(console.gateway.call_half(&user, query?.workspace.as_deref(), half).await?.into()))
}
