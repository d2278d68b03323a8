//! Clients that sign their requests with `private_key_jwt`.

use std::sync::{Arc, Mutex};

use agentws_keys::now;
use agentws_tests::{Browser, CALLBACK, Issuer, OAuthClient, Reply, eventually, http_client, serve};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use super::{Install, by_domain, configured};

/// A client's site with a document like ChatGPT's, and an install that lists it.
struct Vendor {
    install: Install,
    client: OAuthClient,
    /// Holds and publishes the client's key.
    keys: Issuer,
    /// Null while the site turns the gateway away.
    document: Arc<Mutex<Value>>,
    listed_hosts: String,
}

impl Vendor {
    async fn start() -> Self {
        let keys = Issuer::start().await;
        let document = Arc::new(Mutex::new(Value::Null));
        let published = document.clone();
        let describe = async move || match published.lock().unwrap().clone() {
            Value::Null => StatusCode::FORBIDDEN.into_response(),
            document => Json(document).into_response(),
        };
        let port = serve("127.0.0.1", Router::new().route("/client.json", get(describe))).await;
        let id = format!("http://127.0.0.1:{port}/client.json");
        *document.lock().unwrap() = json!({
            "client_id": id,
            "redirect_uris": [CALLBACK],
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            "jwks_uri": format!("{}/keys", keys.url()),
        });
        let listed_hosts = format!("127.0.0.1:{port},{}", keys.url().split('/').nth(2).unwrap());
        let install = Install::with(by_domain(), &["--client-metadata-host", &listed_hosts]).await;
        let client = OAuthClient::named(install.local.url(), &id);
        Self { install, client, keys, document, listed_hosts }
    }

    /// As another replica is: with the same records, and nothing fetched yet.
    fn restart(self) -> Self {
        let Install { issuer, local, client } = self.install;
        let local = configured(local.restart(), &issuer, by_domain());
        let local = local.args(["--client-metadata-host", &self.listed_hosts]).start();
        let client = client.at(local.url());
        Self { client: self.client.at(local.url()), install: Install { issuer, local, client }, ..self }
    }

    fn publish(&self, field: &str, value: Value) {
        self.document.lock().unwrap()[field] = value;
    }

    /// Those of a good assertion, but for `changes`.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({
            "iss": self.client.id,
            "sub": self.client.id,
            "aud": format!("{}/oauth/token", self.client.origin),
            "exp": now() + 300,
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    fn signing(&self) -> OAuthClient {
        self.signing_with(&self.keys, json!({}))
    }

    fn signing_with(&self, keys: &Issuer, changes: Value) -> OAuthClient {
        self.client.asserting(keys.token(self.claims(changes)))
    }
}

#[tokio::test]
async fn it_is_advertised_where_documents_are_read() {
    let is_advertised = async |install: Install| {
        let metadata = install.server_metadata().await;
        assert_eq!(metadata["token_endpoint_auth_signing_alg_values_supported"], json!(["RS256", "PS256", "ES256"]));
        metadata["token_endpoint_auth_methods_supported"].as_array().unwrap().contains(&json!("private_key_jwt"))
    };
    assert!(is_advertised(Install::start().await).await);
    assert!(!is_advertised(Install::with(by_domain(), &["--client-metadata-host", "none"]).await).await);
}

#[tokio::test]
async fn each_kind_of_bad_assertion_is_refused_with_its_reason() {
    let vendor = Vendor::start().await;
    let code = vendor.client.code(&mut Browser::new("alice"), &[]).await;
    for (changes, reason) in [
        (json!({"iss": "another"}), "must both be the client_id"),
        (json!({"sub": "another"}), "must both be the client_id"),
        (json!({"sub": null}), "usable `sub`"),
        (json!({"aud": "https://other.example.test/oauth/token"}), "`aud` must be"),
        (json!({"aud": null}), "usable `aud`"),
        (json!({"exp": now() - 120}), "has expired"),
        (json!({"exp": null}), "usable `exp`"),
        (json!({"exp": now() + 3600}), "within 10 minutes"),
        (json!({"nbf": now() + 3600}), "not valid yet"),
    ] {
        vendor.signing_with(&vendor.keys, changes).redeem(&code).await.assert_refused(401, "invalid_client", reason);
    }
    let stranger = vendor.signing_with(&Issuer::start().await, json!({}));
    stranger.redeem(&code).await.assert_refused(401, "invalid_client", "not signed by a key");
    let secret = EncodingKey::from_secret(&[7; 32]).unwrap();
    let with_secret = jsonwebtoken::encode(&Header::default(), &vendor.claims(json!({})), &secret).unwrap();
    for assertion in [with_secret, "not a JWT".to_owned()] {
        vendor.client.asserting(assertion).redeem(&code).await.assert_refused(401, "invalid_client", "RS256");
    }
    let untyped = vendor.client.post("token", &[("client_assertion", &vendor.signing().assertion.unwrap())]).await;
    untyped.assert_refused(401, "invalid_client", "client_assertion_type");

    // None of that has spent the code. The id may be left to the assertion, and the audience may be the issuer.
    let mut good = vendor.signing_with(&vendor.keys, json!({"aud": vendor.client.origin}));
    good.id.clear();
    assert_eq!(vendor.install.status(&good.redeem(&code).await.json()).await, 200);
}

#[tokio::test]
async fn a_sign_in_that_began_with_an_assertion_needs_one_from_then_on() {
    let vendor = Vendor::start().await;
    let tokens = vendor.signing().tokens(&mut Browser::new("alice")).await;
    let vendor = vendor.restart();
    let stranger = vendor.signing_with(&Issuer::start().await, json!({}));
    vendor.client.refresh(&tokens).await.assert_refused(401, "invalid_client", "Send a client_assertion");
    stranger.refresh(&tokens).await.assert_refused(401, "invalid_client", "not signed by a key");
    let tokens = vendor.signing().refresh(&tokens).await.json();

    vendor.keys.rotate_key();
    let is_answered = |reply: &Reply| reply.status != 401;
    let renewed = eventually("the new key", async || Some(vendor.signing().refresh(&tokens).await).filter(is_answered));
    let tokens = renewed.await.json();

    let token = [("token", tokens["refresh_token"].as_str().unwrap())];
    stranger.post("revoke", &token).await.assert_refused(401, "invalid_client", "not signed by a key");
    assert_eq!(vendor.signing().post("revoke", &token).await.status, 200);
    assert_eq!(vendor.install.status(&tokens).await, 401);
}

#[tokio::test]
async fn a_sign_in_without_one_goes_on_and_a_new_one_needs_it_if_the_document_offers_nothing_else() {
    let vendor = Vendor::start().await;
    let earlier = vendor.client.tokens(&mut Browser::new("alice")).await;
    vendor.publish("token_endpoint_auth_methods_supported", Value::Null);
    let vendor = vendor.restart();
    let earlier = vendor.signing().refresh(&earlier).await.json();
    vendor.client.refresh(&earlier).await.json();

    let code = vendor.client.code(&mut Browser::new("alice"), &[]).await;
    vendor.client.redeem(&code).await.assert_refused(401, "invalid_client", "Send a client_assertion");
    vendor.signing().redeem(&code).await.json();
}

#[tokio::test]
async fn a_document_that_is_out_of_reach_delays_only_the_sign_ins_that_need_it() {
    let vendor = Vendor::start().await;
    let earlier = vendor.signing().tokens(&mut Browser::new("alice")).await;
    *vendor.document.lock().unwrap() = Value::Null;
    let vendor = vendor.restart();
    let new = vendor.signing().tokens(&mut Browser::new("alice")).await;
    assert_eq!(vendor.install.status(&vendor.signing().refresh(&new).await.json()).await, 200);
    vendor.signing().refresh(&earlier).await.assert_refused(503, "temporarily_unavailable", "the client's keys");
}

#[tokio::test]
async fn keys_that_are_out_of_reach_delay_only_the_sign_ins_that_need_them() {
    let vendor = Vendor::start().await;
    let signed = vendor.signing().tokens(&mut Browser::new("alice")).await;
    let unsigned = vendor.client.tokens(&mut Browser::new("alice")).await;
    vendor.publish("jwks_uri", format!("{}/absent", vendor.keys.url()).into());
    let vendor = vendor.restart();
    vendor.signing().refresh(&signed).await.assert_refused(503, "temporarily_unavailable", "the client's keys");
    vendor.signing().refresh(&unsigned).await.json();
}

#[tokio::test]
async fn keys_come_from_a_listed_host_or_from_the_document_itself() {
    let vendor = Vendor::start().await;
    let unlisted = Issuer::start().await;
    let address = format!("{}/keys", unlisted.url());
    vendor.publish("jwks_uri", address.as_str().into());
    let code = vendor.client.code(&mut Browser::new("alice"), &[]).await;
    let refused = vendor.signing_with(&unlisted, json!({})).redeem(&code).await;
    refused.assert_refused(401, "invalid_client", "signIn.clientMetadataHosts");
    assert_eq!(unlisted.key_fetches(), 0);

    vendor.publish("jwks_uri", Value::Null);
    vendor.publish("jwks", Reply::of(http_client().get(address)).await.json());
    let vendor = vendor.restart();
    vendor.signing().redeem(&code).await.assert_refused(401, "invalid_client", "not signed by a key");
    vendor.signing_with(&unlisted, json!({})).redeem(&code).await.json();
}
