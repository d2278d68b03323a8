//! Fetches what an identity provider publishes: its metadata and signing keys.

use std::error::Error;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use serde_json::Value;
use url::{Host, Url};

use crate::OidcConfig;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;

/// Settings that could never work.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("`{0}` is not an http(s) URL; give the issuer as its tokens' `iss` claim spells it")]
    NotUrl(String),
    #[error("{0} is plain HTTP, so anyone on the path could forge sign-ins; use https, or pass --oidc-allow-http")]
    PlainHttp(Url),
    #[error("the extra certificate authorities hold no PEM certificate")]
    NoCertificates,
    #[error("cannot set up the HTTP client: {}", with_causes(.0))]
    Client(reqwest::Error),
    #[error("`{0}` names no single Entra tenant; give https://login.microsoftonline.com/TENANT_ID/v2.0")]
    NoTenant(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("{}", with_causes(.0))]
    Request(#[from] reqwest::Error),
    #[error("{0} is not a JSON document of at most {1} bytes")]
    NotJson(Url, usize),
    #[error("the provider calls itself {found}, not `{configured}`; correct the configured issuer")]
    OtherIssuer { configured: String, found: Value },
    #[error("the provider's metadata has no usable `jwks_uri`: {0}")]
    KeysUrl(ConfigError),
    #[error("{0} holds no signing keys")]
    NoKeys(Url),
}

impl FetchError {
    /// Whether asking again later could help.
    pub fn may_pass(&self) -> bool {
        let is_passing =
            |status: http::StatusCode| status.is_server_error() || status == http::StatusCode::TOO_MANY_REQUESTS;
        matches!(self, Self::Request(error) if error.status().is_none_or(is_passing))
    }
}

/// What a provider publishes.
pub(crate) struct Published {
    /// As the provider spells it, which may differ from the configured one by a final `/`.
    pub issuer: String,
    pub keys: Vec<Jwk>,
}

pub(crate) struct Provider {
    http: reqwest::Client,
    issuer: String,
    issuer_url: Url,
    keys_url: Option<Url>,
    allow_http: bool,
}

impl Provider {
    pub fn new(config: &OidcConfig) -> Result<Self, ConfigError> {
        config.preset.check_issuer(&config.issuer)?;
        let allow_http = config.allow_http;
        let issuer_url = trusted_url(&config.issuer, allow_http)?;
        let keys_url = config.jwks_url.as_deref().map(|url| trusted_url(url, allow_http)).transpose()?;
        // Otherwise a redirect could lead from HTTPS to HTTP.
        let https_only = !allow_http && keys_url.as_ref().unwrap_or(&issuer_url).scheme() == "https";
        let http = http_client(config.extra_ca_pem.as_deref(), |http| http.https_only(https_only))?;
        Ok(Self { http, issuer: config.issuer.clone(), issuer_url, keys_url, allow_http })
    }

    pub async fn fetch(&self) -> Result<Published, FetchError> {
        let (issuer, keys_url) = match &self.keys_url {
            Some(url) => (self.issuer.clone(), url.clone()),
            None => {
                let metadata = self.discover().await?;
                let text = |name: &str| metadata[name].as_str().unwrap_or_default();
                let keys_url = trusted_url(text("jwks_uri"), self.allow_http).map_err(FetchError::KeysUrl)?;
                (text("issuer").to_owned(), keys_url)
            }
        };
        let document = self.get(keys_url.clone()).await?;
        // One key of a kind that is not known here must not hide the others.
        let listed = document["keys"].as_array().into_iter().flatten();
        let keys: Vec<Jwk> = listed.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect();
        if keys.is_empty() { Err(FetchError::NoKeys(keys_url)) } else { Ok(Published { issuer, keys }) }
    }

    pub async fn discover(&self) -> Result<Value, FetchError> {
        let path = self.issuer_url.path().trim_end_matches('/');
        let at = |path: String| {
            let mut url = self.issuer_url.clone();
            url.set_path(&path);
            self.get(url)
        };
        let metadata = match at(format!("{path}/.well-known/openid-configuration")).await {
            Err(FetchError::Request(error)) if error.is_status() => {
                at(format!("/.well-known/oauth-authorization-server{path}")).await.map_err(|_| error)?
            }
            fetched => fetched?,
        };
        if metadata["issuer"].as_str().is_some_and(|found| same_issuer(found, &self.issuer)) {
            return Ok(metadata);
        }
        Err(FetchError::OtherIssuer { configured: self.issuer.clone(), found: metadata["issuer"].clone() })
    }

    async fn get(&self, url: Url) -> Result<Value, FetchError> {
        read_json(self.http.get(url), MAX_DOCUMENT_BYTES).await
    }
}

/// A client that also trusts these authorities.
pub fn http_client(
    extra_ca_pem: Option<&[u8]>,
    adjust: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> Result<reqwest::Client, ConfigError> {
    agentws_proto::tls::install_provider();
    let mut http = adjust(reqwest::Client::builder().timeout(REQUEST_TIMEOUT).user_agent("agentws"));
    if let Some(pem) = extra_ca_pem {
        let authorities = reqwest::Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
        http = http.tls_certs_merge(authorities.ok_or(ConfigError::NoCertificates)?);
    }
    http.build().map_err(ConfigError::Client)
}

pub(crate) async fn read_body(mut response: reqwest::Response, max_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(FetchError::NotJson(response.url().clone(), max_bytes));
        }
    }
    Ok(body)
}

pub(crate) async fn read_json(request: reqwest::RequestBuilder, max_bytes: usize) -> Result<Value, FetchError> {
    let response = request.send().await?.error_for_status()?;
    let url = response.url().clone();
    serde_json::from_slice(&read_body(response, max_bytes).await?).map_err(|_| FetchError::NotJson(url, max_bytes))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Administrators cannot be expected to know whether their provider ends its name with `/`.
pub(crate) fn same_issuer(left: &str, right: &str) -> bool {
    left.trim_end_matches('/') == right.trim_end_matches('/')
}

/// HTTPS, or plain HTTP to this machine.
pub fn trusted_url(text: &str, allow_http: bool) -> Result<Url, ConfigError> {
    let url = Url::parse(text).map_err(|_| ConfigError::NotUrl(text.to_owned()))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if allow_http || is_loopback(&url) => Ok(url),
        "http" => Err(ConfigError::PlainHttp(url)),
        _ => Err(ConfigError::NotUrl(text.to_owned())),
    }
}

/// reqwest's own message never says why; an unknown authority or a failed look-up is further down.
pub fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
