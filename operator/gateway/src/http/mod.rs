//! The public routes.

mod challenge;
mod origin;
mod public_url;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentws_auth::{Authenticator, Oidc};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use url::Url;

pub use public_url::PublicUrl;
use public_url::{MCP_PATH, METADATA_PATH};

use crate::Gateway;
use crate::mcp::{Exchange, Handler};

const MAX_BODY_BYTES: usize = 8 * 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

pub struct HttpConfig {
    pub public_url: PublicUrl,
    /// Besides the public URL's host, `localhost` and addresses.
    pub allowed_hosts: Vec<String>,
    /// Besides the gateway's own.
    pub allowed_origins: Vec<Url>,
    pub authenticator: Authenticator,
    /// What clients are told to ask the identity provider for.
    pub request_scopes: Vec<String>,
}

impl HttpConfig {
    fn oidc(&self) -> Option<&Oidc> {
        match &self.authenticator {
            Authenticator::Oidc(oidc) => Some(oidc),
            Authenticator::None | Authenticator::Token(_) => None,
        }
    }
}

struct Routes {
    config: HttpConfig,
    sites: origin::Sites,
    gateway: Arc<Gateway>,
    request_timeout: Duration,
    mcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub fn router(gateway: Gateway, config: HttpConfig) -> Router {
    let gateway = Arc::new(gateway);
    let request_scopes = config.oidc().map(|_| config.request_scopes.as_slice().into());
    let handler = Handler { gateway: gateway.clone(), request_scopes };
    let transport = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        // `origin::Sites` checks hosts before the token is read, and can admit addresses, which a list cannot.
        .disable_allowed_hosts();
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), transport);
    let request_timeout = BODY_TIMEOUT + gateway.limits.max_wait;
    let routes = Arc::new(Routes { sites: origin::Sites::new(&config), config, gateway, request_timeout, mcp });

    let mut router = Router::new().route("/health", get(health));
    // Clients differ over a final slash, and do not follow a redirect with their token.
    for path in [MCP_PATH.to_owned(), format!("{MCP_PATH}/")] {
        router = router.route(&path, any(serve_mcp)).route(&format!("{METADATA_PATH}{path}"), get(metadata));
    }
    router.route(METADATA_PATH, get(metadata)).fallback(not_found).with_state(routes)
}

async fn serve_mcp(State(routes): State<Arc<Routes>>, request: Request) -> Response {
    let page = match routes.sites.check(request.headers()) {
        Ok(page) => page,
        Err(reason) => return challenge::error(StatusCode::FORBIDDEN, "forbidden", reason),
    };
    let mut response = match page {
        Some(_) if request.method() == Method::OPTIONS => origin::preflight(request.headers()),
        _ => authenticate_and_serve(&routes, request).await,
    };
    if let Some(page) = page {
        origin::share_with(page, response.headers_mut());
    }
    response
}

async fn authenticate_and_serve(routes: &Routes, mut request: Request) -> Response {
    // Taken out of the request, so that nothing further in can pass it on.
    let credentials = request.headers_mut().remove(header::AUTHORIZATION);
    let user = match routes.config.authenticator.authenticate(credentials.as_ref().and_then(bearer)).await {
        Ok(user) => user,
        Err(refusal) => return challenge::refused(&routes.config, &refusal),
    };
    let accepts_stream = widen_accept(request.headers_mut());
    let exchange = Arc::new(Exchange { user, accepts_stream, needed_scopes: OnceLock::new() });
    request.extensions_mut().insert(exchange.clone());
    let Ok(response) = tokio::time::timeout(routes.request_timeout, routes.mcp.handle(request)).await else {
        return challenge::error(
            StatusCode::REQUEST_TIMEOUT,
            "timeout",
            "The body came too slowly; the call may have run.",
        );
    };
    match exchange.needed_scopes.get() {
        Some(needed) => challenge::insufficient_scope(&routes.config, *needed, exchange.user.scopes),
        None => response.into_response(),
    }
}

fn bearer(credentials: &HeaderValue) -> Option<&str> {
    let (scheme, token) = credentials.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// rmcp insists that clients name both of its formats, which curl and simple scripts do not. Those get JSON.
/// Returns whether the client itself named the event stream.
fn widen_accept(headers: &mut HeaderMap) -> bool {
    let names = |format: &str| {
        headers.get_all(header::ACCEPT).iter().any(|value| value.to_str().is_ok_and(|value| value.contains(format)))
    };
    let accepts_stream = names(EVENT_STREAM);
    if !accepts_stream && (names(JSON) || names("*/*") || !headers.contains_key(header::ACCEPT)) {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    }
    accepts_stream
}

async fn metadata(State(routes): State<Arc<Routes>>) -> Response {
    match routes.config.oidc() {
        Some(oidc) => {
            let public = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
            (public, Json(challenge::metadata(&routes.config, oidc.issuer()))).into_response()
        }
        None => challenge::error(StatusCode::NOT_FOUND, "not_found", "This gateway has no OAuth sign-in."),
    }
}

async fn health(State(routes): State<Arc<Routes>>) -> Response {
    let counts = routes.gateway.workspaces.counts();
    Json(json!({"status": "ok", "workspaces": counts.workspaces, "running": counts.running})).into_response()
}

async fn not_found(State(routes): State<Arc<Routes>>) -> Response {
    let description = format!("There is nothing here. The MCP URL is {}.", routes.config.public_url);
    challenge::error(StatusCode::NOT_FOUND, "not_found", &description)
}
