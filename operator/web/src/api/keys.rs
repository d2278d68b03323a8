//! API keys.

use agentws_auth::SignIn;
use agentws_auth::api_keys::{self, DEFAULT_LIFETIME_SECONDS, KeyError};
use agentws_auth::records::Records;
use agentws_proto::tool::{Scope, Scopes};
use axum::Json;
use axum::extract::Path;
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::account::{Whose, require_admin};
use super::request::{Answer, Body, Caller, Problem, Query};
use crate::console::Console;

impl From<KeyError> for Problem {
    fn from(error: KeyError) -> Self {
        let status = match error {
            KeyError::Invalid(_) => StatusCode::BAD_REQUEST,
            KeyError::Unknown => StatusCode::NOT_FOUND,
            KeyError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

pub(super) fn records(console: &Console) -> Result<&Records, Problem> {
    let absent = || Problem(StatusCode::NOT_FOUND, "API keys need a sign-in, such as --auth totp.".to_owned());
    console.sessions.sign_in().map(SignIn::records).ok_or_else(absent)
}

pub(super) async fn list(Caller { console, user }: Caller, query: Query<Whose>) -> Answer {
    let all = query?.all;
    if all {
        require_admin(&user)?;
    }
    Ok(Json(json!({"keys": api_keys::list(records(&console)?, &user, all)})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewKey {
    name: String,
    scopes: Vec<String>,
    expires_in_seconds: Option<u64>,
}

pub(super) async fn create(Caller { console, user }: Caller, body: Body<NewKey>) -> Answer {
    let NewKey { name, scopes, expires_in_seconds } = body?.0;
    let scopes =
        scopes.iter().map(|name| name.parse::<Scope>()).collect::<Result<Scopes, _>>().map_err(Problem::invalid)?;
    let seconds = expires_in_seconds.unwrap_or(DEFAULT_LIFETIME_SECONDS);
    Ok(Json(json!(api_keys::create(records(&console)?, &user, &name, scopes, seconds).await?)))
}

pub(super) async fn rotate(Caller { console, user }: Caller, Path(key): Path<String>) -> Answer {
    Ok(Json(json!(api_keys::rotate(records(&console)?, &user, &key).await?)))
}

pub(super) async fn revoke(Caller { console, user }: Caller, Path(key): Path<String>) -> Answer {
    Ok(Json(json!(api_keys::revoke(records(&console)?, &user, &key).await?)))
}
