//! `agentws login`: a sign-in in the person's browser, which comes back to a port on this machine.

use std::collections::HashMap;
use std::time::Duration;

use agentws_auth::{API_PATH, CLI_CLIENT_ID, page};
use agentws_gateway::PublicUrl;
use agentws_keys::{digest, random_hex};
use agentws_runtime::output::{cell, plain};
use agentws_runtime::server;
use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use reqwest::Method;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::remote::Remote;
use crate::request::{answer, http_client, install_url};
use crate::stored::StoredSignIn;

const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// For the browser to get its last page.
const DRAIN: Duration = Duration::from_secs(2);

type Returned = HashMap<String, String>;

#[derive(clap::Args)]
pub struct Options {
    /// The install, such as https://agentws.example.com. [default: the last one]
    #[arg(value_parser = install_url)]
    url: Option<PublicUrl>,
    /// Only print the address to open.
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let origin =
        options.url.map_or_else(|| StoredSignIn::load().map(|last| last.origin), |url| Ok(url.origin().to_owned()))?;
    sign_in(&origin, options.no_browser).await?.keep()?;
    let me = Remote::open().await?.send(Method::GET, &["me"], None).await?;
    eprintln!("Signed in to {origin} as {}.", cell(if me["email"].is_null() { &me["subject"] } else { &me["email"] }));
    Ok(())
}

pub(crate) async fn sign_in(origin: &str, no_browser: bool) -> Result<StoredSignIn> {
    let http = http_client()?;
    answer(http.get(format!("{origin}/health"))).await?;
    ensure!(
        answer(http.get(format!("{origin}/.well-known/oauth-authorization-server"))).await.is_ok(),
        "{origin} does not sign people in itself; its administrator can set oidc.clientId"
    );

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.context("cannot listen on this machine")?;
    let redirect_uri = format!("http://{}/callback", listener.local_addr()?);
    let state = random_hex::<16>();
    let verifier = random_hex::<32>();
    let parameters = [
        ("response_type", "code"),
        ("client_id", CLI_CLIENT_ID),
        ("redirect_uri", &redirect_uri),
        ("state", &state),
        ("code_challenge", &digest(&verifier)),
        ("code_challenge_method", "S256"),
        ("resource", &format!("{origin}{API_PATH}")),
    ];
    let url = Url::parse_with_params(&format!("{origin}/oauth/authorize"), parameters)?;
    eprintln!(
        "Open this in a browser:\n\n  {url}\n\nIf that is on another machine, it ends at an address that does not load. \
         Paste that address here."
    );
    if !no_browser {
        agentws_sandbox_os::open_in_browser(url.as_str());
    }

    let returned = await_return(listener, state).await?;
    let field = |name: &str| returned.get(name).map_or("", String::as_str);
    if !field("error").is_empty() {
        bail!("you are not signed in: {}", plain(field("error_description")));
    }
    ensure!(field("iss") == origin, "the answer is not from {origin}; sign in at the URL that it gives its clients");
    let grant = [
        ("grant_type", "authorization_code"),
        ("code", field("code")),
        ("code_verifier", &verifier),
        ("redirect_uri", &redirect_uri),
    ];
    StoredSignIn::request(&http, origin, &grant).await
}

/// What the browser brings to the port, or the person pastes.
async fn await_return(listener: tokio::net::TcpListener, state: String) -> Result<Returned> {
    let (sender, mut returns) = mpsc::channel(1);
    let offer = move |returned: Returned| returned.get("state") == Some(&state) && sender.try_send(returned).is_ok();
    let offer_pasted = offer.clone();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            if !Url::parse(line.trim()).is_ok_and(|url| offer_pasted(url.query_pairs().into_owned().collect())) {
                eprintln!("That is not the address that this sign-in ended at. It starts with http://127.0.0.1.");
            }
        }
    });
    let callback = async move |Query(returned): Query<Returned>| match offer(returned) {
        true => page::problem(StatusCode::OK, "You can close this page", "Go back to your terminal."),
        false => page::problem(StatusCode::BAD_REQUEST, "This is not that sign-in", "Run agentws login again."),
    };
    let done = CancellationToken::new();
    let serving = server::serve(
        listener,
        Router::new().route("/callback", get(callback)),
        done.clone(),
        server::Drain::of(DRAIN),
    );
    let waiting = async {
        let _stops_serving = done.drop_guard_ref();
        tokio::time::timeout(PATIENCE, returns.recv()).await.ok().flatten()
    };
    tokio::join!(serving, waiting).1.context("nobody signed in; run `agentws login` again")
}
