//! The port, and who may use it.

use std::error::Error;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use agentws_proto::{Client, tls};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::{Process, Site, number_after, record, request};

const SANDBOX_ID: &str = "abc123";
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Fills a TLS folder with a certificate from this authority, and trust in `trusted`.
    fn issue(&self, folder: &Path, usage: ExtendedKeyUsagePurpose, trusted: &Self) {
        let mut params = CertificateParams::new([tls::server_name(SANDBOX_ID)]).unwrap();
        params.extended_key_usages = vec![usage];
        let key = KeyPair::generate().unwrap();
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(tls::CERTIFICATE_FILE), params.signed_by(&key, &self.0).unwrap().pem()).unwrap();
        fs::write(folder.join(tls::KEY_FILE), key.serialize_pem()).unwrap();
        fs::write(folder.join(tls::AUTHORITIES_FILE), trusted.0.pem()).unwrap();
    }
}

struct Pod {
    _process: Process,
    port: u16,
    authority: Authority,
    site: Site,
}

impl Pod {
    fn start() -> Self {
        let (site, authority) = (Site::new(), Authority::new());
        authority.issue(&site.path("tls"), ServerAuth, &authority);
        let mut command = site.serve(&[]);
        let mut process =
            Process(command.args(["--port", "0", "--tls-dir", "tls"]).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(process.0.stderr.as_mut().unwrap()).lines();
        let port = log.find_map(|line| number_after(&line.unwrap(), "port=")).unwrap().try_into().unwrap();
        Self { _process: process, port, authority, site }
    }

    /// A client that trusts the pod, and has a certificate from `issuer`.
    fn identity(&self, issuer: &Authority, usage: ExtendedKeyUsagePurpose) -> ClientConfig {
        issuer.issue(&self.site.path("client"), usage, &self.authority);
        tls::client_config(&self.site.path("client")).unwrap()
    }

    fn gateway(&self) -> ClientConfig {
        self.identity(&self.authority, ClientAuth)
    }

    async fn dial(&self, address: IpAddr, config: ClientConfig) -> std::io::Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect((address, self.port)).await?;
        let name = tls::server_name(SANDBOX_ID).try_into().unwrap();
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }

    /// Succeeds only if the agent answers a request.
    async fn connect(&self, address: IpAddr, config: ClientConfig) -> Result<Client, Box<dyn Error>> {
        let client = Client::connect(self.dial(address, config).await?).await?;
        client.describe().await?;
        Ok(client)
    }
}

#[tokio::test]
async fn only_a_client_certificate_from_the_authority_gets_in() {
    let pod = Pod::start();
    let mut trusted = RootCertStore::empty();
    trusted.add(pod.authority.0.der().clone()).unwrap();
    let anonymous = ClientConfig::builder_with_provider(pod.gateway().crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(trusted)
        .with_no_client_auth();
    for config in [anonymous, pod.identity(&pod.authority, ServerAuth), pod.identity(&Authority::new(), ClientAuth)] {
        // In TLS 1.3 a client finishes its handshake before the server judges it.
        let refusal = pod.dial(LOOPBACK, config).await.unwrap().read_u8().await.unwrap_err();
        assert!(refusal.to_string().contains("received fatal alert"), "{refusal}");
    }
    let plain = Client::connect(TcpStream::connect((LOOPBACK, pod.port)).await.unwrap()).await.unwrap();
    assert!(plain.describe().await.is_err());

    pod.connect(LOOPBACK, pod.gateway()).await.unwrap();
}

#[tokio::test]
async fn a_process_is_found_again_over_another_connection() {
    let pod = Pod::start();
    let mut start = request("run_command", json!({"command": "echo alive; sleep 600"}));
    start.wait_ms = 1;
    let first = pod.connect(LOOPBACK, pod.gateway()).await.unwrap();
    let id = record(first.call(start, |_| {}).await.unwrap())["process_id"].clone();
    drop(first);

    let has_ipv6 = std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let second =
        pod.connect(if has_ipv6 { Ipv6Addr::LOCALHOST.into() } else { LOOPBACK }, pod.gateway()).await.unwrap();
    let follow = request("get_process_output", json!({"process_id": id, "wait_for_text": "alive"}));
    let result = record(second.call(follow, |_| {}).await.unwrap());
    assert_eq!((&result["stdout"], &result["running"]), (&json!("alive\n"), &json!(true)));
}

#[tokio::test]
async fn renewed_files_apply_to_the_next_connection() {
    let mut pod = Pod::start();
    let open = pod.connect(LOOPBACK, pod.gateway()).await.unwrap();
    let retired = std::mem::replace(&mut pod.authority, Authority::new());
    pod.authority.issue(&pod.site.path("tls"), ServerAuth, &pod.authority);
    pod.connect(LOOPBACK, pod.gateway()).await.unwrap();
    assert!(pod.connect(LOOPBACK, pod.identity(&retired, ClientAuth)).await.is_err());
    open.describe().await.unwrap();
}

#[tokio::test]
async fn silent_connections_are_dropped_and_keep_nobody_out() {
    let pod = Pod::start();
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect((LOOPBACK, pod.port)).await.unwrap());
    }
    pod.connect(LOOPBACK, pod.gateway()).await.unwrap();
    for mut stream in silent {
        assert!(stream.read_u8().await.is_err());
    }
}

#[tokio::test]
async fn health_is_served_beside_the_tools() {
    let pod = Pod::start();
    let stream = TokioIo::new(pod.dial(LOOPBACK, pod.gateway()).await.unwrap());
    let (sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    let channel =
        tower::service_fn(move |request: hyper::Request<tonic::body::Body>| sender.clone().send_request(request));
    let mut health = HealthClient::with_origin(channel, hyper::Uri::from_static("http://sandbox"));
    for service in ["", "agentws.sandbox.v1.Sandbox"] {
        let reply = health.check(HealthCheckRequest { service: service.to_owned() }).await.unwrap();
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
}
