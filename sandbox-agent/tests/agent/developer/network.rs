use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agentws_sandbox_core::hash::sha256;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use super::{closed_port, text_of};
use crate::harness::{Agent, assert_has};

/// Answers by path. Any other gets its own request back.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, visits: usize) -> std::io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).await? > 0 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request).await?;
    let (head, body): (_, &[u8]) = match request.split(' ').nth(1).unwrap_or_default() {
        "/silent" => return stream.read_u8().await.map(drop),
        "/endless" => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            loop {
                stream.write_all(&[b'x'; 8192]).await?;
            }
        }
        "/loop" => ("302 Found\r\nlocation: /loop", b""),
        "/moved" => ("302 Found\r\nlocation: /latin", b""),
        "/latin" => ("200 OK\r\ncontent-type: text/plain; charset=ISO-8859-1", b"caf\xe9"),
        "/missing" => ("404 Not Found", b"gone"),
        "/starting" if visits < 2 => ("503 Service Unavailable", b""),
        _ => ("200 OK", request.as_bytes()),
    };
    let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).await?;
    stream.shutdown().await
}

async fn serve(tls: Option<TlsAcceptor>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, visits) = (listener.local_addr().unwrap().port(), AtomicUsize::new(0));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (tls, visits) = (tls.clone(), visits.fetch_add(1, Ordering::Relaxed));
            tokio::spawn(async move {
                match tls {
                    Some(tls) => answer(tls.accept(stream).await?, visits).await,
                    None => answer(stream, visits).await,
                }
            });
        }
    });
    port
}

async fn site() -> impl Fn(&str) -> String {
    let port = serve(None).await;
    move |path| format!("http://127.0.0.1:{port}{path}")
}

#[tokio::test]
async fn a_request_is_sent_as_given_and_its_answer_is_text() {
    let (agent, url) = (Agent::start().await, site().await);
    let post = json!({"url": url("/echo"), "method": "post", "headers": {"X-Note": "a b"}, "body": "{\"ñ\": 1}"});
    let echoed = agent.record("http_request", post).await;
    for part in ["POST /echo", "x-note: a b", "content-type: application/json", "{\"ñ\": 1}"] {
        assert_has(text_of(&echoed["body"]), part);
    }
    assert_eq!(
        agent.text("fetch_url", json!({"url": url("/moved")})).await,
        format!("HTTP 200 {}\n\ncafé", url("/latin"))
    );
    assert_eq!(agent.record("http_request", json!({"url": url("/missing")})).await["status"], 404);
    let split = json!({"url": url("/"), "headers": {"X-Note": "a\r\nX-More: b"}});
    assert_has(agent.failure("http_request", split).await, "HTTP does not allow");
    assert_has(agent.failure("http_request", json!({"url": "example"})).await, "starts with http://");
}

#[tokio::test]
async fn requests_are_bounded_in_size_time_and_redirects() {
    let (agent, url) = (Agent::start().await, site().await);
    let endless = agent.record("http_request", json!({"url": url("/endless")})).await;
    assert_eq!((&endless["truncated"], text_of(&endless["body"]).len()), (&json!(true), 40_000));
    assert_has(agent.failure("http_request", json!({"url": url("/loop")})).await, "more than 10 times");
    let silent = json!({"url": url("/silent"), "timeout_seconds": 1});
    assert_has(agent.failure("http_request", silent).await, "did not finish in time");
}

#[tokio::test]
async fn a_download_is_saved_whole_or_not_at_all_and_an_upload_sends_the_file() {
    let (agent, url) = (Agent::start().await, site().await);
    let saved = agent.record("http_download", json!({"url": url("/latin"), "destination": "new/file"})).await;
    assert_eq!(saved["sha256"], sha256(b"caf\xe9"));
    for (path, expected) in [("/missing", "answered 404"), ("/endless", "larger than 100 bytes")] {
        let arguments = json!({"url": url(path), "destination": "new/file", "max_bytes": 100});
        assert_has(agent.failure("http_download", arguments).await, expected);
    }
    assert_eq!(agent.get("new/file"), b"caf\xe9");
    let into_folder = json!({"url": url("/latin"), "destination": "downloads/"});
    assert_has(agent.failure("http_download", into_folder).await, "names a folder");
    assert!(!agent.path("downloads").exists());

    agent.put("report", "the contents");
    let sent = agent.record("http_upload", json!({"url": url("/echo"), "source_file": "report"})).await;
    assert!(text_of(&sent["body"]).starts_with("PUT /echo") && text_of(&sent["body"]).ends_with("\r\nthe contents"));
}

#[tokio::test]
async fn the_proxy_is_used_except_for_the_workspaces_own_servers() {
    let url = site().await;
    let agent = Agent::with(&[], &[("HTTP_PROXY", &url(""))]).await;
    assert_has(agent.text("fetch_url", json!({"url": "http://far.invalid/a"})).await, "GET http://far.invalid/a ");
    assert_has(agent.text("fetch_url", json!({"url": url("/a")})).await, "GET /a ");
}

#[tokio::test]
async fn in_a_pod_a_failure_to_connect_names_the_egress_setting() {
    let (_socket, port) = closed_port();
    let closed = format!("http://127.0.0.1:{port}");
    let agent = Agent::with(&[], &[("KUBERNETES_SERVICE_HOST", "unused"), ("http_proxy", &closed)]).await;
    assert_has(agent.failure("http_request", json!({"url": "http://far.invalid"})).await, "`egress` setting");
    assert_has(text_of(&agent.record("git_clone", json!({"url": "http://far.invalid/a"})).await["hint"]), "`egress`");
    assert_has(agent.failure("http_request", json!({"url": closed})).await, "Check that the server is running");
}

#[tokio::test]
async fn probes_tell_what_is_up() {
    let (agent, open, (_socket, closed)) = (Agent::start().await, serve(None).await, closed_port());
    let health = async |port, seconds| {
        let url = format!("http://127.0.0.1:{port}/starting");
        agent.record("wait_for_http_health", json!({"url": url, "timeout_seconds": seconds})).await["healthy"].clone()
    };
    assert_eq!([health(open, 40).await, health(closed, 1).await], [true, false]);
    for (port, reachable) in [(open, true), (closed, false)] {
        assert_eq!(
            agent.record("tcp_check", json!({"hostname": "127.0.0.1", "port": port})).await["reachable"],
            reachable
        );
    }
    assert_has(
        agent.record("dns_lookup", json!({"hostname": "localhost"})).await["addresses"].to_string(),
        "127.0.0.1",
    );
    assert_has(agent.failure("dns_lookup", json!({"hostname": "http://localhost"})).await, "no scheme");
}

#[tokio::test]
async fn a_certificate_is_shown_either_way_and_trusted_once_the_administrator_adds_it() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(agentws_proto::tls::provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let port = serve(Some(Arc::new(config.unwrap()).into())).await;
    let (probe, get) =
        (json!({"hostname": "127.0.0.1", "port": port}), json!({"url": format!("https://127.0.0.1:{port}")}));

    let wary = Agent::start().await;
    let shown = wary.record("tls_certificate", probe.clone()).await;
    assert_eq!((&shown["trusted"], &shown["certificate"]["names"]), (&json!(false), &json!(["127.0.0.1"])));
    assert_eq!(shown["protocol"], "TLSv1.3");
    assert_has(wary.failure("http_request", get.clone()).await, "not trusted");

    wary.put("ca.pem", made.cert.pem());
    let trusting = Agent::with(&[], &[("AGENTWS_EXTRA_CA_FILE", wary.path("ca.pem").to_str().unwrap())]).await;
    assert_eq!(trusting.record("tls_certificate", probe).await["trusted"], true);
    assert_eq!(trusting.record("http_request", get).await["status"], 200);
}
