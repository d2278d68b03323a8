//! Fetches what an identity provider publishes: its metadata and signing keys.

use agentws_audit::same_issuer;
use jsonwebtoken::jwk::Jwk;
use serde_json::Value;
use url::Url;

use crate::OidcConfig;
use crate::fetch::{ConfigError, http_client, trusted_url, with_causes};

pub(crate) const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;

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
        let document = read_json(self.http.get(keys_url.clone()), MAX_DOCUMENT_BYTES).await?;
        let keys = keys_in(&document);
        if keys.is_empty() { Err(FetchError::NoKeys(keys_url)) } else { Ok(Published { issuer, keys }) }
    }

    pub async fn discover(&self) -> Result<Value, FetchError> {
        let path = self.issuer_url.path().trim_end_matches('/');
        let at = |path: String| {
            let mut url = self.issuer_url.clone();
            url.set_path(&path);
            read_json(self.http.get(url), MAX_DOCUMENT_BYTES)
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
}

/// One key of a kind that is not known here must not hide the others.
pub(crate) fn keys_in(jwks: &Value) -> Vec<Jwk> {
    let listed = jwks["keys"].as_array().into_iter().flatten();
    listed.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect()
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
