//! `/api/v1`: who may call it, and how it refuses.

mod account;
mod actions;
mod keys;
mod live;
mod machines;
mod markdown;
mod secrets;
mod shares;
mod streams;
mod tools;
mod workspaces;

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::audit::{self, Event};
use agentws_auth::{Credential, Refusal, User, bearer, json_error};
use agentws_proto::tool::Failure;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;

use crate::Console;

/// Room for the largest secret, with every byte escaped.
const MAX_BODY_BYTES: usize = 8 * agentws_proto::MAX_SECRET_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(24 * 3600);
/// A session that has ended gets nothing on its sockets after this long.
const SESSION_RECHECK_INTERVAL: Duration = Duration::from_secs(2);
const CSRF_HEADER: &str = "x-csrf-token";
/// Under these, an API key can do no more than it can over MCP.
const OPEN_TO_KEYS: &[&str] = &["tools", "files", "exec", "ports"];

type Shared = State<Arc<Console>>;
type Caller = Extension<Arc<User>>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Query<T> = Result<axum::extract::Query<T>, QueryRejection>;
type Answer = Result<Json<Value>, Problem>;

/// The query of a route that is about one workspace.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    workspace: Option<String>,
}

pub(crate) fn router(console: &Arc<Console>) -> Router<Arc<Console>> {
    Router::new()
        .route("/me", get(account::me))
        .route("/workspaces", get(account::workspaces))
        .route("/workspaces/wake", post(workspaces::wake))
        .route("/workspaces/sleep", post(workspaces::sleep))
        .route("/pools", get(workspaces::pools))
        .route("/approvals", get(workspaces::approvals))
        .route("/console", get(actions::describe))
        .route("/console/tools/{tool}", post(actions::perform).layer(DefaultBodyLimit::max(actions::MAX_BODY_BYTES)))
        .route(live::PATH, get(live::open))
        .route("/console/markdown", post(markdown::parse).layer(DefaultBodyLimit::max(markdown::MAX_BODY_BYTES)))
        .route("/audit", get(account::audit))
        .route("/keys", get(keys::list).post(keys::create))
        .route("/keys/{key}", delete(keys::revoke))
        .route("/keys/{key}/rotate", post(keys::rotate))
        .route("/machines/{name}", put(machines::enrol).delete(machines::remove))
        .route("/shares", get(shares::list))
        .route("/shares/{guest}", put(shares::grant).delete(shares::revoke))
        .route("/secrets", get(secrets::list))
        .route("/secrets/{name}", put(secrets::set).delete(secrets::delete))
        .route("/tools", get(tools::list))
        .route("/tools/{name}", post(tools::call).layer(DefaultBodyLimit::max(tools::MAX_ARGUMENT_BYTES)))
        .route(streams::CONTENT_PATH, get(streams::download).put(streams::upload))
        .route("/exec", get(streams::exec))
        .route("/ports/{port}", get(streams::port))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(console.clone(), admit))
}

struct Problem(StatusCode, String);

impl Problem {
    fn invalid(reason: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, reason.to_string())
    }

    /// For the routes that programs use as they would MCP. The pipeline has recorded a refusal already.
    fn of_call(failure: Failure) -> Self {
        Self(if failure.is_refusal() { StatusCode::FORBIDDEN } else { StatusCode::CONFLICT }, failure.to_string())
    }

    fn forbidden(user: &User, reason: &str) -> Self {
        audit::record(Event::by(user, "request").refused(reason));
        Self(StatusCode::FORBIDDEN, reason.to_owned())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let code = self.0.canonical_reason().unwrap_or_default().to_ascii_lowercase().replace(' ', "_");
        json_error(self.0, &code, &self.1)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::CONFLICT, failure.cause().to_owned())
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

async fn admit(State(console): Shared, mut request: Request, next: Next) -> Result<Response, Response> {
    let user = identify(&console, request.method(), request.uri().path(), request.headers()).await;
    let user = user.map_err(IntoResponse::into_response)?;
    let _permit = console.rate_limiter.admit(&user).map_err(IntoResponse::into_response)?;
    request.extensions_mut().insert(user);
    // An upload takes as long as it keeps moving. Other streams go on after their response has begun.
    let is_upload = request.method() == Method::PUT && request.uri().path() == streams::CONTENT_PATH;
    let patience = if is_upload { MAX_UPLOAD_TIME } else { BODY_TIMEOUT };
    // In a task of its own, so that a change is audited even if its caller hangs up.
    let serving = tokio::spawn(tokio::time::timeout_at(console.gateway.deadline() + patience, next.run(request)));
    let Ok(Ok(mut response)) = serving.await else {
        return Err(
            Problem(StatusCode::REQUEST_TIMEOUT, "That took too long. Check its effect.".to_owned()).into_response()
        );
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

async fn identify(console: &Console, method: &Method, path: &str, headers: &HeaderMap) -> Result<Arc<User>, Problem> {
    let unknown = |refusal: Refusal| {
        audit::record(refusal.event());
        Problem(StatusCode::UNAUTHORIZED, refusal.to_string())
    };
    if let Some(token) = headers.get(header::AUTHORIZATION).and_then(bearer) {
        let user = console.sign_in.verify(token).await.map_err(unknown)?;
        return match user.credential {
            Credential::Personal => Ok(user),
            Credential::ApiKey if path.split('/').nth(1).is_some_and(|first| OPEN_TO_KEYS.contains(&first)) => Ok(user),
            _ => Err(Problem::forbidden(
                &user,
                "An MCP client's token or an API key cannot do this. Use `agentws login`.",
            )),
        };
    }
    let session = console.sign_in.session(headers);
    let session = session
        .ok_or_else(|| unknown(Refusal::InvalidToken("Sign in first, at /ui or with `agentws login`.".to_owned())))?;
    // Any page can open a WebSocket, with no preflight, and a preview's may be on the same site.
    if headers.contains_key(header::UPGRADE)
        && headers.get(header::ORIGIN).is_none_or(|page| page != console.sign_in.origin())
    {
        return Err(Problem::forbidden(
            &session.user,
            "Only the console's own pages may open a WebSocket with its cookie.",
        ));
    }
    let csrf = headers.get(CSRF_HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if method.is_safe() || console.sign_in.is_own_request(&session, headers, csrf) {
        return Ok(session.user);
    }
    Err(Problem::forbidden(&session.user, "Send the `csrf` of /api/v1/me in the header X-CSRF-Token."))
}
