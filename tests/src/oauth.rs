//! An MCP client's side of OAuth, one step at a time.

use reqwest::Url;
use serde_json::{Value, json};

use crate::{Browser, CALLBACK, Mcp, Reply, http_client};

/// The example of RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

#[derive(Clone)]
pub struct OAuthClient {
    /// The gateway's URL without a path.
    pub origin: String,
    pub id: String,
    pub secret: Option<String>,
    /// For `private_key_jwt`.
    pub assertion: Option<String>,
}

impl OAuthClient {
    pub fn named(mcp_url: &str, id: &str) -> Self {
        Self { origin: mcp_url.trim_end_matches("/mcp").to_owned(), id: id.to_owned(), secret: None, assertion: None }
    }

    /// Registers as a public client on loopback.
    pub async fn register(mcp_url: &str) -> Self {
        let metadata =
            json!({"client_name": "Tests", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"});
        let registered = Self::try_register(mcp_url, metadata).await;
        Self::named(mcp_url, registered.body["client_id"].as_str().unwrap_or_else(|| panic!("{registered:?}")))
    }

    pub async fn try_register(mcp_url: &str, metadata: Value) -> Reply {
        let request = http_client().post(format!("{}/oauth/register", Self::named(mcp_url, "").origin)).json(&metadata);
        Reply::of(request).await
    }

    /// The same client, at one replica.
    pub fn at(&self, mcp_url: &str) -> Self {
        Self { origin: Self::named(mcp_url, "").origin, ..self.clone() }
    }

    /// The same client, sending this assertion with each form.
    pub fn asserting(&self, assertion: String) -> Self {
        Self { assertion: Some(assertion), ..self.clone() }
    }

    /// A good request, but for `changes`. A parameter changed to `""` is left out.
    pub fn authorize_url(&self, changes: &[(&str, &str)]) -> String {
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", CALLBACK),
            ("state", "a b&c=é"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let all = kept.chain(changes).filter(|(_, value)| !value.is_empty());
        Url::parse_with_params(&format!("{}/oauth/authorize", self.origin), all).unwrap().into()
    }

    pub async fn code(&self, browser: &mut Browser, changes: &[(&str, &str)]) -> String {
        let end = browser.sign_in(&self.authorize_url(changes)).await;
        end.parameter("code").unwrap_or_else(|| panic!("the sign-in gave no code: {end:?}"))
    }

    /// A form to `/oauth/<endpoint>`, with the client's credentials.
    pub async fn post(&self, endpoint: &str, fields: &[(&str, &str)]) -> Reply {
        let own = [("client_id", self.id.as_str())]
            .into_iter()
            .chain(self.secret.as_deref().map(|secret| ("client_secret", secret)));
        let mut form: Vec<_> = own.chain(fields.iter().copied()).collect();
        if let Some(assertion) = &self.assertion {
            form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
            form.push(("client_assertion", assertion));
        }
        Reply::of(http_client().post(format!("{}/oauth/{endpoint}", self.origin)).form(&form)).await
    }

    pub async fn redeem(&self, code: &str) -> Reply {
        self.post("token", &[("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)]).await
    }

    pub async fn refresh(&self, tokens: &Value) -> Reply {
        self.post(
            "token",
            &[("grant_type", "refresh_token"), ("refresh_token", tokens["refresh_token"].as_str().unwrap())],
        )
        .await
    }

    /// All of a sign-in that must succeed.
    pub async fn tokens(&self, browser: &mut Browser) -> Value {
        self.redeem(&self.code(browser, &[]).await).await.json()
    }

    /// The scopes that the install's rules give someone. Only the person's own tokens may ask, so it signs in as
    /// `agentws login` does.
    pub async fn scopes_of(&self, browser: &mut Browser) -> Value {
        let tokens = Self::named(&self.origin, "agentws-cli").tokens(browser).await;
        let request = http_client().get(format!("{}/api/v1/me", self.origin));
        Reply::of(request.bearer_auth(tokens["access_token"].as_str().unwrap())).await.json()["scopes"].take()
    }

    pub fn mcp(&self, tokens: &Value) -> Mcp {
        Mcp::new(&format!("{}/mcp", self.origin)).with_token(tokens["access_token"].as_str().unwrap())
    }
}
