//! Internal to agentws: decides who is calling.
//!
//! ```text
//! bearer token ─▶ Authenticator ─▶ User { issuer, subject, groups, scopes }
//!                      └─ Oidc: verified-token cache ─▶ signing keys ─▶ claims
//! ```

mod claims;
mod keys;
mod oidc;
mod provider;
mod shared_token;

use std::sync::Arc;

use agentws_proto::tool::Scopes;

pub use claims::ClaimNames;
pub use oidc::{Oidc, OidcConfig};
pub use provider::ConfigError;
pub use shared_token::{SharedToken, TokenFileError};

/// Someone whose credentials were accepted.
#[derive(Debug)]
pub struct User {
    pub issuer: String,
    pub subject: String,
    pub name: Option<String>,
    /// Present only where the provider has verified it.
    pub email: Option<String>,
    pub groups: Vec<String>,
    pub scopes: Scopes,
}

impl User {
    /// The one user of a gateway that has no identity provider.
    fn local() -> Arc<Self> {
        Arc::new(Self {
            issuer: "local".to_owned(),
            subject: "local".to_owned(),
            name: None,
            email: None,
            groups: Vec::new(),
            scopes: Scopes::all(),
        })
    }
}

/// Why a request has no user. The texts go to the client, and never repeat anything from its token.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("Send an access token in the header `Authorization: Bearer TOKEN`.")]
    NoToken,
    #[error("{0}")]
    InvalidToken(String),
    /// Signing in again would not help, so this is not a 401.
    #[error("The gateway cannot get the identity provider's signing keys. Try again; its log has the cause.")]
    KeysUnavailable,
}

/// How a gateway checks credentials.
pub enum Authenticator {
    /// Everyone who can connect is the local user.
    None,
    /// Whoever holds the token is the local user.
    Token(SharedToken),
    /// Access tokens from an identity provider.
    Oidc(Box<Oidc>),
}

impl Authenticator {
    /// Starts fetching the provider's keys. A provider that is down delays sign-ins, not start-up.
    pub fn oidc(config: OidcConfig) -> Result<Self, ConfigError> {
        Ok(Self::Oidc(Box::new(Oidc::start(config)?)))
    }

    pub async fn authenticate(&self, bearer: Option<&str>) -> Result<Arc<User>, Refusal> {
        match (self, bearer) {
            (Self::None, _) => Ok(User::local()),
            (_, None) => Err(Refusal::NoToken),
            (Self::Token(token), Some(bearer)) if token.matches(bearer) => Ok(User::local()),
            (Self::Token(_), Some(_)) => Err(Refusal::InvalidToken(
                "The token is wrong. Use the one that agentws printed when it started.".into(),
            )),
            (Self::Oidc(oidc), Some(bearer)) => oidc.verify(bearer).await,
        }
    }
}
