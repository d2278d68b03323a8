//! The gateway as an OAuth resource server.

use agentws_tests::{Issuer, Local, LocalBuilder, Mcp, Reply, eventually, http_client};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::get_current_timestamp;
use serde_json::{Value, json};

use crate::http::behind_proxy;

pub fn with_issuer(issuer: &Issuer) -> LocalBuilder {
    Local::builder().args(["--auth", "oidc", "--oidc-issuer", &issuer.url(), "--oidc-audience", Issuer::AUDIENCE])
}

async fn list(local: &Local, token: &str) -> Reply {
    local.mcp_with(token).request("tools/list", json!({})).await
}

#[tokio::test]
async fn a_client_with_no_token_is_led_to_the_issuer() {
    let issuer = Issuer::start().await;
    let (_local, address) = behind_proxy(with_issuer(&issuer), "https://mcp.example.test");
    let reply = Mcp::new(&format!("{address}/mcp")).request("tools/list", json!({})).await;
    assert_eq!(reply.status, 401);
    let challenge = reply.header("www-authenticate");
    let metadata_url = "https://mcp.example.test/.well-known/oauth-protected-resource/mcp";
    assert!(challenge.starts_with(&format!("Bearer resource_metadata=\"{metadata_url}\"")), "{challenge}");
    assert!(!challenge.contains("error="), "{challenge}");

    for suffix in ["", "/mcp", "/mcp/", "/mcp?results=records"] {
        let request = http_client().get(format!("{address}/.well-known/oauth-protected-resource{suffix}"));
        let metadata: Value = request.header("host", "evil.test").send().await.unwrap().json().await.unwrap();
        assert_eq!(metadata["resource"], "https://mcp.example.test/mcp");
        assert_eq!(metadata["authorization_servers"], json!([issuer.url()]));
        assert_eq!(metadata["scopes_supported"].as_array().unwrap().len(), 10);
    }
}

#[tokio::test]
async fn each_kind_of_bad_token_gets_401_with_its_reason() {
    let (issuer, stranger) = (Issuer::start().await, Issuer::start().await);
    let local = with_issuer(&issuer).start();
    let now = get_current_timestamp();
    let valid = issuer.token(json!({}));
    let parts: Vec<_> = valid.split('.').collect();
    let encode = |json: Value| URL_SAFE_NO_PAD.encode(json.to_string());
    let others_claims = issuer.token(json!({"sub": "bob"})).split('.').nth(1).unwrap().to_owned();

    for (token, reason) in [
        (issuer.token(json!({"exp": now - 1})), "has expired"),
        (issuer.token(json!({"exp": null})), "no usable `exp`"),
        (issuer.token(json!({"nbf": now + 3000})), "not valid yet"),
        (issuer.token(json!({"iss": stranger.url()})), "issuer is not"),
        (issuer.token(json!({"iss": null})), "no usable `iss`"),
        (issuer.token(json!({"aud": "other"})), "audience is not"),
        (issuer.token(json!({"aud": ["other", "account"]})), "audience is not"),
        (issuer.token(json!({"aud": []})), "audience is not"),
        (issuer.token(json!({"aud": null})), "audience is not"),
        (issuer.token(json!({"sub": ""})), "no `sub` claim"),
        (stranger.token(json!({"iss": issuer.url()})), "not signed by"),
        (format!("{}.{others_claims}.{}", parts[0], parts[2]), "not signed by"),
        (format!("{}.{}.", parts[0], parts[1]), "not signed by"),
        (format!("{}.{}.", encode(json!({"alg": "none"})), parts[1]), "not a JWT signed"),
        (format!("{}.{}.{}", encode(json!({"alg": "HS256", "kid": "0"})), parts[1], parts[2]), "not a JWT signed"),
        ("opaque".to_owned(), "not a JWT signed"),
    ] {
        let reply = list(&local, &token).await;
        let challenge = reply.header("www-authenticate");
        assert_eq!(reply.status, 401, "{reason}");
        assert!(
            challenge.contains("resource_metadata=") && challenge.contains("error=\"invalid_token\""),
            "{challenge}"
        );
        assert!(challenge.contains(reason), "{reason}: {challenge}");
    }
    assert!(local.log().contains("audience is not") && !local.log().contains(parts[1]));
    assert_eq!(list(&local, &valid).await.status, 200);
}

#[tokio::test]
async fn the_audience_defaults_to_the_mcp_url() {
    let issuer = Issuer::start().await;
    let local = Local::builder().args(["--auth", "oidc", "--oidc-issuer", &format!("{}/", issuer.url())]).start();
    for audience in [json!(local.url()), json!(["account", format!("{}/", local.url())])] {
        assert_eq!(list(&local, &issuer.token(json!({"aud": audience}))).await.status, 200);
    }
    assert_eq!(list(&local, &issuer.token(json!({}))).await.status, 401);
}

#[tokio::test]
async fn a_token_that_worked_stops_when_it_expires() {
    let issuer = Issuer::start().await;
    let local = with_issuer(&issuer).start();
    let token = eventually("a short-lived token to be used in time", async || {
        let token = issuer.token(json!({"exp": get_current_timestamp() + 2}));
        (list(&local, &token).await.status == 200).then_some(token)
    })
    .await;
    let refused = eventually("its expiry", async || Some(list(&local, &token).await).filter(|r| r.status != 200)).await;
    assert!(refused.status == 401 && refused.header("www-authenticate").contains("has expired"));
}

#[tokio::test]
async fn scopes_decide_both_the_list_and_the_call() {
    let issuer = Issuer::start().await;
    let local = with_issuer(&issuer).start();
    let reader = local.mcp_with(&issuer.token(json!({"scope": "openid workspace:read browser:use"})));
    let names = reader.tool_names().await;
    assert!(names.contains(&"read_file".to_owned()) && !names.contains(&"write_file".to_owned()));

    for revision in agentws_tests::REVISIONS {
        let reply = reader.with_revision(revision).send_call("write_file", json!({"path": "a", "content": ""})).await;
        let challenge = reply.header("www-authenticate");
        assert_eq!(reply.status, 403);
        assert!(
            challenge.contains(r#"scope="workspace:read workspace:write browser:use", error="insufficient_scope""#)
        );
    }
    // Older revisions do not check this header against the body, so nothing may be decided by it.
    let disguised = reader.with_revision("2025-06-18").with_header("mcp-name", "read_file");
    assert_eq!(disguised.send_call("write_file", json!({"path": "a", "content": ""})).await.status, 403);
    assert!(!local.path("a").exists());
}

#[tokio::test]
async fn clients_are_told_to_ask_only_for_scopes_that_the_provider_knows() {
    let issuer = Issuer::start().await;
    let local = with_issuer(&issuer).args(["--oidc-request-scope", "openid,groups"]).start();
    let no_scopes = local.mcp_with(&issuer.token(json!({"scope": "openid"})));
    for mcp in [&no_scopes, &Mcp::new(local.url())] {
        let reply = mcp.send_call("list_files", json!({})).await;
        assert!(reply.header("www-authenticate").contains(r#"scope="openid groups""#), "{reply:?}");
    }
    assert!(no_scopes.tools().await.is_empty() && local.log().contains("sees no tools"));
}

#[tokio::test]
async fn scopes_come_from_each_providers_claims_and_from_groups() {
    let issuer = Issuer::start().await;
    let both = json!(["workspace:read", "workspace:write"]);
    let by_default = with_issuer(&issuer).args(["--oidc-group-scopes", &json!({"dev team": both}).to_string()]).start();
    let claims = "resource_access.mcp.example.roles,https://example.test/scopes";
    let configured = with_issuer(&issuer).args(["--oidc-scope-claim", claims, "--oidc-subject-claim", "oid"]).start();

    for (local, mut claims, may_write) in [
        (&by_default, json!({"scp": "workspace:read workspace:write"}), true),
        (&by_default, json!({"scp": both}), true),
        (&by_default, json!({"permissions": both}), true),
        (&by_default, json!({"scp": "workspace:read", "realm_access": {"roles": ["workspace:write"]}}), true),
        (&by_default, json!({"groups": ["other", "dev team"]}), true),
        (&by_default, json!({"groups": "dev team"}), true),
        (&by_default, json!({"groups": ["dev"]}), false),
        (&configured, json!({"oid": "1", "resource_access": {"mcp.example": {"roles": both}}}), true),
        (&configured, json!({"oid": "1", "https://example.test/scopes": both}), true),
        (&configured, json!({"oid": "1", "scp": both}), false),
    ] {
        claims["scope"] = Value::Null;
        let names = local.mcp_with(&issuer.token(claims.clone())).tool_names().await;
        assert_eq!(names.contains(&"write_file".to_owned()), may_write, "{claims}");
    }
    assert_eq!(list(&configured, &issuer.token(json!({}))).await.status, 401, "it has no `oid`");
}

#[tokio::test]
async fn a_new_signing_key_works_at_once_and_the_withdrawn_one_stops() {
    let issuer = Issuer::start().await;
    let local = with_issuer(&issuer).start();
    let old = issuer.token(json!({}));
    eventually("the first keys", async || local.log().contains("loaded the identity").then_some(())).await;
    assert_eq!(list(&local, &old).await.status, 200);

    issuer.rotate_key();
    assert_eq!(list(&local, &issuer.token(json!({}))).await.status, 200);
    assert_eq!(list(&local, &old).await.status, 401);
}

#[tokio::test]
async fn tokens_with_unknown_keys_cannot_flood_the_issuer() {
    let (issuer, stranger) = (Issuer::start().await, Issuer::start().await);
    let local = with_issuer(&issuer).start();
    let tokens = std::iter::repeat_with(|| {
        stranger.rotate_key();
        stranger.token(json!({}))
    });
    let replies = futures::future::join_all(tokens.take(50).map(async |token| list(&local, &token).await)).await;
    assert!(replies.iter().all(|reply| reply.status == 401));
    assert!((1..=5).contains(&issuer.key_fetches()), "{} fetches", issuer.key_fetches());
}

#[tokio::test]
async fn an_outage_delays_the_first_sign_in_but_not_later_ones() {
    let (issuer, stranger) = (Issuer::start().await, Issuer::start().await);
    issuer.set_up(false);
    let local = with_issuer(&issuer).start();
    let token = issuer.token(json!({}));
    assert_eq!(list(&local, &token).await.status, 503);
    assert!(local.log().contains("502 Bad Gateway"));

    issuer.set_up(true);
    eventually("the keys", async || (list(&local, &token).await.status == 200).then_some(())).await;
    issuer.set_up(false);
    let failed_fetches = || local.log().matches("502 Bad Gateway").count();
    let before = failed_fetches();
    eventually("a fetch to fail", async || {
        list(&local, &stranger.token(json!({}))).await;
        (failed_fetches() > before).then_some(())
    })
    .await;
    assert_eq!(list(&local, &issuer.token(json!({"sub": "bob"}))).await.status, 200);
}
