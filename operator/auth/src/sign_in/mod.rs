//! The gateway as an OAuth authorization server, in front of a provider that need know nothing of MCP.
//!
//! ```text
//! /oauth/authorize ─▶ consent page ─▶ provider (or a code from an app) ─▶ /oauth/callback ─▶ code ─▶ /oauth/token
//! /oauth/login ─────────────────────▶ provider ─────────────────────────▶ /oauth/callback ─▶ session cookie
//! ```
//!
//! Until the provider has vouched for someone, all state travels in sealed values, so any replica serves any step and
//! a stranger can make none of them store anything.

mod authorize;
mod callback;
mod clients;
mod consent;
mod documents;
mod grants;
mod parameters;
mod register;
mod renewal;
mod sessions;
mod token;
mod totp;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use agentws_proto::tool::Scopes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::{Value, json};

pub use clients::{CLI_CLIENT_ID, ClientsConfig, StaticClient};
pub use sessions::Session;
pub use totp::{Totp, TotpError};
pub use upstream::{Upstream, UpstreamConfig};

use crate::records::Records;
use crate::user::scopes_in;
use crate::{ConfigError, Credential, Oidc, Person, Refusal, Rights, Sealer, User, api_keys};

/// Where the routes for people are.
pub const API_PATH: &str = "/api/v1";
const MAX_BODY_BYTES: usize = 32 * 1024;
/// For the body to arrive, and the provider and the records to answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(50);

/// How a person proves who they are.
pub enum Login {
    Provider(Box<Upstream>),
    Totp(Totp),
}

pub struct SignInConfig {
    /// The public URL without a path. It is the issuer that clients see.
    pub origin: String,
    pub login: Login,
    pub rights: Rights,
    pub clients: ClientsConfig,
    pub access_token_seconds: u64,
    pub sealer: Arc<Sealer>,
    pub records: Arc<Records>,
    /// Accepts the provider's own access tokens as well.
    pub provider_tokens: Option<Oidc>,
    /// Whether something other than `rights` depends on a group, as a class may.
    pub is_group_named: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

pub struct SignIn {
    config: SignInConfig,
    documents: documents::Documents,
    pace: grants::Pace,
}

impl SignIn {
    pub fn new(config: SignInConfig) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self {
            documents: documents::Documents::new(&config.clients)?,
            pace: grants::Pace::default(),
            config,
        }))
    }

    pub fn origin(&self) -> &str {
        &self.config.origin
    }

    pub fn records(&self) -> &Records {
        &self.config.records
    }

    pub fn router(self: &Arc<Self>) -> Router {
        let for_clients = Router::new()
            .route("/.well-known/oauth-authorization-server", get(metadata))
            // Clients of the first MCP revision with OAuth derive this from the MCP URL.
            .route("/.well-known/oauth-authorization-server/mcp", get(metadata))
            .route("/oauth/register", post(register::register))
            .route("/oauth/token", post(token::token))
            .route("/oauth/revoke", post(token::revoke))
            .layer(middleware::from_fn(open_to_pages));
        Router::new()
            .route("/oauth/authorize", get(authorize::authorize))
            .route("/oauth/consent", post(consent::answer))
            .route("/oauth/callback", get(callback::callback))
            .route("/oauth/login", get(sessions::login))
            .route("/oauth/logout", post(sessions::logout))
            .merge(for_clients)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn(in_time))
            .with_state(self.clone())
    }

    /// Checks an access token or an API key.
    pub async fn verify(&self, bearer: &str) -> Result<Arc<User>, Refusal> {
        if api_keys::PREFIX.strip(bearer).is_some() {
            let (name, record, key) = api_keys::verify(&self.records().known, bearer)?;
            let user = self.user(record.person.clone(), scopes_in(&key.scopes), Credential::ApiKey, name)?;
            return Ok(Arc::new(User { client: Some(key.name), ..user }));
        }
        match &self.config.provider_tokens {
            Some(oidc) if grants::ACCESS.strip(bearer).is_none() => oidc.verify(bearer).await,
            _ => self.holder_of(bearer).map(Arc::new),
        }
    }

    /// What a person may do now with a credential that is limited to `scopes`.
    pub(crate) fn user(
        &self,
        person: Person,
        scopes: Scopes,
        credential: Credential,
        id: String,
    ) -> Result<User, Refusal> {
        let known = &self.records().known;
        if known.is_offboarded(&person) {
            return Err(Refusal::offboarded(&person));
        }
        let is_ours = match &self.config.login {
            Login::Provider(upstream) => upstream.is_issuer(&person.issuer),
            Login::Totp(_) => person == Person::local(),
        };
        if !is_ours || known.is_revoked(&id) {
            return Err(Refusal::withdrawn(&person, "This sign-in has been ended. Sign in again."));
        }
        let not_admitted = Refusal::withdrawn(&person, "This install does not admit you. Ask its administrator.");
        let user = self.config.rights.admit(person).ok_or(not_admitted)?;
        Ok(User { scopes: user.scopes.within(scopes), credential, credential_id: Some(id), ..user })
    }

    fn endpoint(&self, name: &str) -> String {
        format!("{}/oauth/{name}", self.origin())
    }
}

/// The authorization server metadata of RFC 8414.
async fn metadata(State(sign_in): State<Arc<SignIn>>) -> Json<Value> {
    let client_authentication = ["none", "client_secret_post", "client_secret_basic"];
    Json(json!({
        "issuer": sign_in.origin(),
        "authorization_endpoint": sign_in.endpoint("authorize"),
        "token_endpoint": sign_in.endpoint("token"),
        "registration_endpoint": sign_in.endpoint("register"),
        "revocation_endpoint": sign_in.endpoint("revoke"),
        "scopes_supported": Scopes::all().names().chain(["offline_access"]).collect::<Vec<_>>(),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": client_authentication,
        "revocation_endpoint_auth_methods_supported": client_authentication,
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": !sign_in.config.clients.metadata_hosts.is_empty(),
    }))
}

/// An error as OAuth spells it.
pub fn json_error(status: StatusCode, code: &str, description: &str) -> Response {
    (status, Json(json!({"error": code, "error_description": description}))).into_response()
}

/// These routes read no cookie, so a client that runs in any page may use them.
async fn open_to_pages(request: Request, next: Next) -> Response {
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = if is_preflight { StatusCode::NO_CONTENT.into_response() } else { next.run(request).await };
    for (name, value) in [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// In a task of its own, so that a client which hangs up cannot lose a refresh token that the provider has rotated.
async fn in_time(request: Request, next: Next) -> Response {
    match tokio::spawn(tokio::time::timeout(REQUEST_TIMEOUT, next.run(request))).await {
        Ok(Ok(response)) => response,
        _ => json_error(StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable", "That took too long. Try again."),
    }
}
