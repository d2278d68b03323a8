//! Passing one request to a server in a sandbox, which takes it for one from `localhost`.

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::{Authenticator, User, bearer};
use agentws_gateway::Gateway;
use agentws_gateway::links::PreviewLink;
use agentws_keys::now;
use agentws_proto::stream::MAX_STALL;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use cookie::Cookie;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{StatusCode, Version};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::access::Refused;

/// These lists hold the starts of names.
const HOP_BY_HOP: &[&str] = &["connection", "keep-alive", "proxy-", "trailer", "transfer-encoding", "expect"];
/// What proxies in front of the gateway add, which includes who the visitor is and their tokens.
const FROM_PROXIES: &[&str] = &[
    "forwarded",
    "x-forwarded-",
    "x-real-ip",
    "x-original-",
    "x-auth-request-",
    "x-amzn-oidc-",
    "x-goog-",
    "cf-access-",
];
/// What would act on the whole site, or command a proxy in front of the gateway.
const BEYOND_THE_ORIGIN: &[&str] = &["clear-site-data", "alt-svc", "strict-transport-security", "x-accel-"];
const LOOPBACK_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

pub(super) async fn forward(
    gateway: Arc<Gateway>,
    user: Arc<User>,
    link: &PreviewLink,
    origin: String,
    mut request: Request,
) -> Result<Response, Refused> {
    let port = link.site.port();
    let workspace = link.workspace.clone();
    let stream = gateway.open_port(&user, &workspace, port).await?;
    clean_request(request.headers_mut(), &gateway.links()?.authenticator, &origin, port).await;
    *request.version_mut() = Version::HTTP_11;

    let (answer, answered) = oneshot::channel();
    let lifetime = Duration::from_secs(link.expires_at.saturating_sub(now()));
    tokio::spawn(async move {
        tokio::select! {
            () = stream.with_socket(|socket| exchange(socket, request, answer)) => {}
            () = sleep(lifetime) => {}
            _ = gateway.until_withdrawn(&user, &workspace) => {}
        }
    });
    let Ok(Ok(mut response)) = timeout(MAX_STALL, answered).await else {
        let reason = format!("The server on port {port} gave no answer in HTTP. It must not use HTTPS itself.");
        return Err(Refused(StatusCode::BAD_GATEWAY, reason));
    };
    let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    clean_response(response.headers_mut(), is_upgrade, &origin, port);
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Body::new))
}

/// Lasts until the response's body, or the WebSocket, has ended.
async fn exchange(socket: DuplexStream, mut request: Request, mut answer: oneshot::Sender<Response<Incoming>>) {
    let Ok((mut sender, connection)) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await else {
        return;
    };
    let visitor = request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let asking = async move {
        let mut response = tokio::select! {
            response = sender.send_request(request) => response.ok()?,
            () = answer.closed() => return None,
        };
        drop(sender);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return answer.send(response).ok();
        }
        let visitor = visitor?;
        let server = hyper::upgrade::on(&mut response);
        answer.send(response).ok()?;
        let (visitor, server) = tokio::try_join!(visitor, server).ok()?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(visitor), &mut TokioIo::new(server)).await.ok().map(drop)
    };
    let _ = tokio::join!(connection.with_upgrades(), asking);
}

/// Each `name=value` that a request has.
pub(super) fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    lines.filter_map(|pair| str::from_utf8(pair).ok()).map(str::trim).filter(|pair| !pair.is_empty())
}

fn is_gateways(cookie: &str) -> bool {
    cookie.trim_start_matches("__Host-").starts_with("agentws-")
}

/// The application's own cookies and `Authorization` pass, so that its sign-in works.
async fn clean_request(headers: &mut HeaderMap, authenticator: &Authenticator, origin: &str, port: u16) {
    let is_websocket = headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    remove(headers, FROM_PROXIES);
    set_upgrade(headers, is_websocket);

    let kept = cookies(headers).filter(|cookie| !is_gateways(cookie)).collect::<Vec<_>>().join("; ");
    set(headers, header::COOKIE, Some(kept).filter(|kept| !kept.is_empty()));
    if let Some(credentials) = headers.remove(header::AUTHORIZATION) {
        let is_gateways = match bearer(&credentials) {
            Some(token) if token.starts_with("agentws_") => true,
            Some(token) if !matches!(authenticator, Authenticator::None) => {
                authenticator.authenticate(Some(token)).await.is_ok()
            }
            _ => false,
        };
        headers.extend((!is_gateways).then_some((header::AUTHORIZATION, credentials)));
    }

    // Development servers refuse other hosts and origins, against DNS rebinding.
    set(headers, header::HOST, Some(format!("localhost:{port}")));
    for name in [header::ORIGIN, header::REFERER] {
        rebase(headers, name, origin, &format!("http://localhost:{port}"));
    }
    if headers.get(header::REFERER).is_some_and(|page| page.to_str().is_ok_and(|page| page.contains("agentws_"))) {
        headers.remove(header::REFERER);
    }
}

fn clean_response(headers: &mut HeaderMap, is_upgrade: bool, origin: &str, port: u16) {
    remove(headers, BEYOND_THE_ORIGIN);
    set_upgrade(headers, is_upgrade);
    for host in LOOPBACK_HOSTS {
        rebase(headers, header::LOCATION, &format!("http://{host}:{port}"), origin);
    }
    let own_cookies = headers.get_all(header::SET_COOKIE).iter().filter_map(|line| {
        let mut cookie = Cookie::parse(line.to_str().ok()?).ok().filter(|cookie| !is_gateways(cookie.name()))?;
        cookie.unset_domain();
        HeaderValue::try_from(cookie.to_string()).ok()
    });
    let own_cookies: Vec<_> = own_cookies.map(|cookie| (header::SET_COOKIE, cookie)).collect();
    headers.remove(header::SET_COOKIE);
    headers.extend(own_cookies);
    // A shared cache in front would serve it to those who have no link.
    headers.append(header::CACHE_CONTROL, HeaderValue::from_static("private"));
}

/// Replaces the headers of the other hop with this one's.
fn set_upgrade(headers: &mut HeaderMap, is_websocket: bool) {
    remove(headers, HOP_BY_HOP);
    set(headers, header::UPGRADE, is_websocket.then(|| "websocket".to_owned()));
    set(headers, header::CONNECTION, is_websocket.then(|| "upgrade".to_owned()));
}

fn remove(headers: &mut HeaderMap, starts: &[&str]) {
    let unwanted = headers.keys().filter(|name| starts.iter().any(|start| name.as_str().starts_with(start)));
    for name in unwanted.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: Option<String>) {
    headers.remove(&name);
    headers.extend(value.and_then(|value| value.try_into().ok()).map(|value: HeaderValue| (name, value)));
}

/// Moves a header's URL from one origin to another.
fn rebase(headers: &mut HeaderMap, name: HeaderName, from: &str, to: &str) {
    let rest = headers.get(&name).and_then(|url| url.to_str().ok()?.strip_prefix(from));
    if let Some(moved) =
        rest.filter(|rest| rest.is_empty() || rest.starts_with(['/', '?'])).map(|rest| format!("{to}{rest}"))
    {
        set(headers, name, Some(moved));
    }
}
