//! Internal to agentws: decides who is calling, and keeps the record of what they did.
//!
//! ```text
//! bearer token ─▶ Authenticator ─▶ User { issuer, subject, groups, scopes }
//!                   ├─ Oidc: the provider's own tokens ─▶ signing keys ─▶ claims
//!                   └─ SignIn: tokens, sessions and keys that the gateway issued ─▶ Sealer, Records ─▶ Rights
//! ```

pub mod api_keys;
pub mod audit;
mod browser;
mod claims;
mod delegation;
mod keyring;
mod keys;
pub mod machines;
mod oidc;
mod one_time_link;
pub mod page;
mod preset;
mod provider;
pub mod records;
mod rights;
mod sealer;
mod secret;
mod shared_token;
mod sign_in;
mod user;

use std::sync::Arc;

pub use claims::ClaimNames;
pub use delegation::Delegation;
pub use keyring::{Keyring, KeyringError};
pub use oidc::{Oidc, OidcConfig};
pub use one_time_link::OneTimeLinks;
pub use preset::Preset;
pub use provider::{ConfigError, http_client, trusted_url, with_causes};
pub use rights::Rights;
pub use sealer::{Purpose, Sealer};
pub use secret::{digest, random_hex, write_private};
pub use shared_token::{SharedToken, TokenFileError};
pub use sign_in::{
    API_PATH, CLI_CLIENT_ID, ClientsConfig, Login, Session, SignIn, SignInConfig, StaticClient, Totp, TotpError,
    Upstream, UpstreamConfig, json_error,
};
pub use user::{Credential, Person, User};

/// Seconds since 1970.
pub fn now() -> u64 {
    jsonwebtoken::get_current_timestamp()
}

/// Why a request has no user. The texts go to the client, and never repeat anything from its token.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("Send an access token in the header `Authorization: Bearer TOKEN`.")]
    NoToken,
    #[error("{0}")]
    InvalidToken(String),
    /// A credential that was once good.
    #[error("{reason}")]
    Withdrawn { subject: String, reason: &'static str },
    /// Signing in again would not help, so this is not a 401.
    #[error("The gateway cannot get the identity provider's signing keys. Try again; its log has the cause.")]
    KeysUnavailable,
}

impl Refusal {
    fn invalid(reason: &str) -> Self {
        Self::InvalidToken(reason.to_owned())
    }

    fn expired() -> Self {
        Self::invalid("The token has expired. Refresh it, or sign in again.")
    }

    fn withdrawn(person: &Person, reason: &'static str) -> Self {
        Self::Withdrawn { subject: person.subject.clone(), reason }
    }

    fn offboarded(person: &Person) -> Self {
        Self::withdrawn(person, "An administrator has ended your access.")
    }

    pub fn event(&self) -> audit::Event {
        let mut event = audit::Event::anonymous("request").refused(self.to_string());
        if let Self::Withdrawn { subject, .. } = self {
            event.subject = Some(subject.clone());
        }
        event.only_logged()
    }
}

/// How a gateway checks credentials.
pub enum Authenticator {
    /// Everyone who can connect is the local user.
    None,
    /// Whoever holds the token is the local user.
    Token(SharedToken),
    /// Access tokens from an identity provider.
    Oidc(Box<Oidc>),
    /// The gateway signs people in itself.
    SignIn(Arc<SignIn>),
}

impl Authenticator {
    pub async fn authenticate(&self, bearer: Option<&str>) -> Result<Arc<User>, Refusal> {
        match (self, bearer) {
            (Self::None, _) => Ok(User::local()),
            (_, None) => Err(Refusal::NoToken),
            (Self::Token(token), Some(bearer)) if token.matches(bearer) => Ok(User::local()),
            (Self::Token(_), Some(_)) => {
                Err(Refusal::invalid("The token is wrong. Use the one that agentws printed when it started."))
            }
            (Self::Oidc(oidc), Some(bearer)) => oidc.verify(bearer).await,
            (Self::SignIn(sign_in), Some(bearer)) => sign_in.verify(bearer).await,
        }
    }

    /// Where MCP clients are sent to sign in, if anywhere.
    pub fn authorization_server(&self) -> Option<String> {
        match self {
            Self::None | Self::Token(_) => None,
            Self::Oidc(oidc) => Some(oidc.issuer()),
            Self::SignIn(sign_in) => Some(sign_in.origin().to_owned()),
        }
    }

    pub fn sign_in(&self) -> Option<&Arc<SignIn>> {
        if let Self::SignIn(sign_in) = self { Some(sign_in) } else { None }
    }
}

/// The token of an `Authorization: Bearer` header.
pub fn bearer(credentials: &http::HeaderValue) -> Option<&str> {
    let (scheme, token) = credentials.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
