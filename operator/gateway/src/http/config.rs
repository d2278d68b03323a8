//! How the public routes are set up.

use std::sync::Arc;

use agentws_auth::Authenticator;
use url::Url;

use crate::public_url::PublicUrl;
use crate::rate_limit::RateLimiter;

pub struct HttpConfig {
    pub public_url: PublicUrl,
    /// Besides the public URL's host, `localhost` and addresses.
    pub allowed_hosts: Vec<String>,
    /// Besides the gateway's own.
    pub allowed_origins: Vec<Url>,
    pub authenticator: Arc<Authenticator>,
    /// What clients are told to ask the identity provider for.
    pub request_scopes: Vec<String>,
    pub rate_limiter: Arc<RateLimiter>,
}
