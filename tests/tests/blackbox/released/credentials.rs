//! What the released `agentws local` gave to people and clients, with the keys and records in its state folder.

use agentws_tests::{Browser, Local, OAuthClient, Person, Reply, http_client};
use reqwest::{Method, Url};
use serde_json::json;

use super::{assert_has, issued, read_json, released_local};

fn with_totp() -> Local {
    released_local().args(["--auth", "totp"]).start()
}

fn released_client(local: &Local) -> OAuthClient {
    OAuthClient::named(local.url(), &issued("/client_id"))
}

/// A released link, on the port that `local` has now.
fn link(local: &Local, pointer: &str) -> Url {
    let mut link = Url::parse(&issued(pointer)).unwrap();
    link.set_port(Url::parse(local.url()).unwrap().port()).unwrap();
    link
}

#[tokio::test]
async fn the_local_token_signs_in() {
    let local = released_local().start();
    assert_eq!(local.mcp_with(&issued("/local_token")).shell("cat menu.txt").await, "soup\n");
}

#[tokio::test]
async fn an_access_token_signs_in_and_its_refresh_token_renews_it() {
    let local = with_totp();
    assert_eq!(local.mcp_with(&issued("/tokens/access_token")).shell("cat menu.txt").await, "soup\n");
    let client = released_client(&local);
    let renewed = client.refresh(&json!({"refresh_token": issued("/tokens/refresh_token")})).await.json();
    assert_eq!(client.mcp(&renewed).shell("cat menu.txt").await, "soup\n");
}

#[tokio::test]
async fn a_revoked_sign_in_stays_revoked() {
    let local = with_totp();
    let called = local.mcp_with(&issued("/revoked_tokens/access_token")).request("tools/list", json!({})).await;
    called.assert_refused(401, "invalid_token", "has been ended");
    let tokens = json!({"refresh_token": issued("/revoked_tokens/refresh_token")});
    released_client(&local).refresh(&tokens).await.assert_refused(400, "invalid_grant", "has ended");
}

#[tokio::test]
async fn an_api_key_has_its_scopes_and_no_more() {
    let local = with_totp();
    let script = local.mcp_with(&issued("/api_key"));
    assert_has(script.text("read_file", json!({"file_path": "menu.txt"})).await, "soup");
    assert_has(script.send_call("run_command", json!({"command": "true"})).await.body, "command:run");
}

#[tokio::test]
async fn the_registered_client_signs_in_with_the_enrolled_authenticator() {
    let local = with_totp();
    assert_eq!(local.printed("Authenticator"), None);
    let app = totp_rs::Totp::from_url(issued("/authenticator")).unwrap();
    let client = released_client(&local);
    let mut browser = Browser::new(&app.generate_current().to_string());
    assert_has(browser.get(&client.authorize_url(&[])).await.text, "Released client");
    let tokens = client.tokens(&mut browser).await;
    assert_eq!(client.mcp(&tokens).shell("cat menu.txt").await, "soup\n");
}

#[tokio::test]
async fn the_command_is_still_signed_in_and_can_renew_that() {
    let local = with_totp();
    let mut login = read_json(&local.home().join(".config/agentws/login.json"));
    // The test's gateway is on another port.
    login["origin"] = released_client(&local).origin.into();
    let mut due = login.clone();
    due["expiresAt"] = 0.into();
    due["accessToken"] = "expired".into();

    let person = Person::default();
    let folder = person.home().join(".config/agentws");
    std::fs::create_dir_all(&folder).unwrap();
    for stored in [login, due] {
        std::fs::write(folder.join("login.json"), stored.to_string()).unwrap();
        assert_has(person.run(&["key", "list"]).await.output(), "nightly");
    }
}

#[tokio::test]
async fn links_download_and_upload() {
    let local = with_totp();
    assert_eq!(Reply::of(http_client().get(link(&local, "/download_link"))).await.json(), "soup\n");
    Reply::of(http_client().put(link(&local, "/upload_link")).body("sent")).await.json();
    assert_eq!(local.mcp_with(&issued("/tokens/access_token")).shell("cat uploaded.txt").await, "sent");
}

/// A browser's first request only trades the link for a cookie, so the recorded port need not be served.
#[tokio::test]
async fn a_preview_link_lets_a_browser_in() {
    let local = with_totp();
    let request = Browser::new("").request(Method::GET, &link(&local, "/preview_link"));
    let visit = Reply::of(request.header("accept", "text/html")).await;
    assert!(visit.status.is_redirection() && !visit.header("set-cookie").is_empty(), "{visit:?}");
}
