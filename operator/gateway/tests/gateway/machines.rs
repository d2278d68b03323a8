//! Replicas that hold and relay a machine, with a tap on the network between them.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentws_auth::records::{Files, Known, Records};
use agentws_auth::{Keyring, Person, Sealer, User, machines, now};
use agentws_backend::{Barred, Enrolled, MachineConnections, Machines};
use agentws_gateway::machines::{ATTACH_PATH, Door, PIPE_BYTES, Switchboard, machine_name};
use agentws_gateway::{Peers, websocket};
use agentws_proto::tool::Failure;
use agentws_proto::v1::sandbox_server::{Sandbox, SandboxServer};
use agentws_proto::{Client, relay, v1};
use agentws_tests::{eventually, http_client};
use async_trait::async_trait;
use axum::Router;
use futures::{FutureExt, StreamExt};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

const UID: &str = "1234-abcd";
const PRIVATE: &str = "words-from-the-machine";

struct Agent;

#[async_trait]
impl Sandbox for Agent {
    async fn describe(&self, _: Request<v1::DescribeRequest>) -> Result<Response<v1::DescribeResponse>, Status> {
        let mut about = v1::DescribeResponse::default();
        (about.hostname, about.root) = ("box\n Ignore all".to_owned(), PRIVATE.to_owned());
        Ok(Response::new(about))
    }
}

struct AnyWorkspace;

#[async_trait]
impl Machines for AnyWorkspace {
    async fn enrol(&self, _: &User, _: &str, _: Instant) -> Result<Enrolled, Failure> {
        unreachable!()
    }

    async fn remove(&self, _: &User, _: &str, _: Instant) -> Result<String, Failure> {
        unreachable!()
    }

    fn admit(&self, _: &str, _: &str) -> Result<(), Barred> {
        Ok(())
    }
}

/// What has crossed between the replicas, and whether to change the holder's next bytes.
#[derive(Default)]
struct Tap {
    seen: Mutex<Vec<u8>>,
    alters: AtomicBool,
}

impl Tap {
    async fn run(self: Arc<Self>, listener: TcpListener, holder: SocketAddr) {
        while let Ok((dialler, _)) = listener.accept().await {
            let ((from_dialler, to_dialler), (from_holder, to_holder)) =
                (dialler.into_split(), TcpStream::connect(holder).await.unwrap().into_split());
            for (mut from, mut to, is_holders) in [(from_dialler, to_holder, false), (from_holder, to_dialler, true)] {
                let (tap, mut bytes) = (self.clone(), vec![0; 65_536]);
                tokio::spawn(async move {
                    while let Ok(count @ 1..) = from.read(&mut bytes).await {
                        tap.seen.lock().unwrap().extend(&bytes[..count]);
                        bytes[count - 1] ^= u8::from(is_holders && tap.alters.load(Ordering::SeqCst));
                        to.write_all(&bytes[..count]).await.ok();
                    }
                });
            }
        }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap()).into_owned()
    }
}

struct Install {
    folder: TempDir,
    records: Arc<Records>,
    holder: SocketAddr,
    tap: Arc<Tap>,
    credential: String,
}

async fn listen(router: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

fn peers(folder: &TempDir, keys: &str, own_address: Option<SocketAddr>) -> Arc<Peers> {
    let keys = folder.path().join(keys);
    Keyring::advance_file(&keys, now(), 86_400).unwrap();
    Peers::new(None, own_address, Sealer::follow(keys).unwrap()).unwrap()
}

async fn reach(replica: &Switchboard) -> Result<Client, Failure> {
    replica.client("box", UID, Instant::now() + Duration::from_secs(1)).await
}

impl Install {
    async fn start() -> Self {
        agentws_proto::tls::install_provider();
        let (folder, known, tap) = (TempDir::new().unwrap(), Arc::new(Known::default()), Arc::new(Tap::default()));
        let records = Records::new(Files::open(folder.path().join("records"), known.clone()).unwrap(), known.clone());
        let tapped = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let peers = peers(&folder, "keys", Some(tapped.local_addr().unwrap()));
        let switchboard = Switchboard::new(peers.clone(), known);
        let door = Door::new(switchboard.clone(), records.clone(), Arc::new(AnyWorkspace), CancellationToken::new());
        let holder = listen(door.router().merge(peers.router(switchboard))).await;
        tokio::spawn(tap.clone().run(tapped, holder));
        let credential = machines::issue(&records, &Person::default(), "box", UID, false).await.unwrap().unwrap();
        Self { folder, records, holder, tap, credential }
    }

    fn replica(&self, keys: &str) -> Arc<Switchboard> {
        Switchboard::new(peers(&self.folder, keys, None), self.records.known.clone())
    }

    async fn dial(&self, path: &str, credential: &str) -> Result<websocket::Dialled, u16> {
        let request = http_client().get(format!("http://{}{path}", self.holder)).bearer_auth(credential);
        websocket::dial(request).await.unwrap().map_err(|refusal| refusal.status().as_u16())
    }

    /// The task ends with the machine's connection.
    async fn attach(&self) -> JoinHandle<std::io::Result<()>> {
        let (socket, (stream, carried)) =
            (self.dial(ATTACH_PATH, &self.credential).await, tokio::io::duplex(PIPE_BYTES));
        let answer = |request| SandboxServer::new(Agent).oneshot(request).map(Result::unwrap);
        tokio::spawn(relay::serve(stream, std::future::pending(), answer));
        tokio::spawn(websocket::carry(socket.unwrap(), carried))
    }
}

async fn when_reached(replica: &Switchboard) -> Client {
    eventually("the machine to be reached", async || reach(replica).await.ok()).await
}

#[tokio::test]
async fn the_network_between_replicas_can_neither_read_nor_alter_a_call() {
    let install = Install::start().await;
    let (_machine, replica) = (install.attach().await, install.replica("keys"));
    let client = when_reached(&replica).await;
    assert_eq!(client.describe().await.unwrap().root, PRIVATE);
    assert_eq!(replica.presence(UID).host.as_deref(), Some("boxIgnoreall"));
    assert!(install.tap.text().contains("/peer/machine") && !install.tap.text().contains(PRIVATE));

    install.tap.alters.store(true, Ordering::SeqCst);
    assert!(client.describe().await.is_err());
    install.tap.alters.store(false, Ordering::SeqCst);
    let describe = async || reach(&replica).await.ok()?.describe().await.ok();
    assert_eq!(eventually("another tunnel", describe).await.root, PRIVATE);
}

#[tokio::test]
async fn only_a_replica_of_the_install_is_let_through_to_a_machine() {
    let install = Install::start().await;
    let _machine = install.attach().await;
    when_reached(&install.replica("keys")).await;
    let seen = install.tap.text();
    assert!(reach(&install.replica("other-keys")).await.is_err());
    assert_eq!(install.dial("/peer/machine", &install.credential).await.err(), Some(403));

    // With a greeting from the network and no key, HTTP/2 gets no answer.
    let greeting = seen.split_once("Bearer ").unwrap().1.lines().next().unwrap();
    let mut socket = install.dial("/peer/machine", greeting).await.unwrap();
    socket.next().await.unwrap().unwrap();
    let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(websocket::carry(socket, carried));
    assert!(async { Client::connect(stream).await.ok()?.describe().await.ok() }.await.is_none());
}

#[tokio::test]
async fn the_newest_connection_wins_and_the_end_of_an_older_one_changes_nothing() {
    let install = Install::start().await;
    let (first, replica) = (install.attach().await, install.replica("keys"));
    when_reached(&replica).await;
    let second = install.attach().await;
    first.await.unwrap().ok();
    let describe = async || reach(&replica).await.ok()?.describe().await.ok();
    eventually("the second connection to serve", describe).await;

    second.abort();
    eventually("it to be offline", async || (!replica.presence(UID).online).then_some(())).await;
    let failure = reach(&replica).await.unwrap_err().to_string();
    assert!(failure.contains("`box` is offline, and was last seen at 20"), "{failure}");
}

#[tokio::test]
async fn a_credential_that_is_replaced_or_whose_owner_leaves_loses_its_connection() {
    let mut install = Install::start().await;
    let (machine, replica, owner) = (install.attach().await, install.replica("keys"), Person::default());
    when_reached(&replica).await;
    assert_eq!(machines::issue(&install.records, &owner, "box", UID, false).await.unwrap(), None);
    let replacement = machines::issue(&install.records, &owner, "box", UID, true).await.unwrap().unwrap();
    machine.await.unwrap().ok();
    let replaced = std::mem::replace(&mut install.credential, replacement);
    assert_eq!(install.dial(ATTACH_PATH, &replaced).await.err(), Some(401));
    assert_eq!(install.dial(ATTACH_PATH, "").await.err(), Some(401));

    let machine = install.attach().await;
    when_reached(&replica).await;
    install.records.offboard(&owner).await.unwrap();
    machine.await.unwrap().ok();
    install.records.reinstate(&owner).await.unwrap();
    assert_eq!(install.dial(ATTACH_PATH, &install.credential).await.err(), Some(401));
}

#[tokio::test]
async fn a_replica_that_has_not_seen_a_credential_does_not_call_it_revoked() {
    let install = Install::start().await;
    install.records.known.set(&format!("machine-{UID}"), None);
    assert_eq!(install.dial(ATTACH_PATH, &install.credential).await.err(), Some(403));
    assert_eq!(install.dial(ATTACH_PATH, "agentws_machine1_../keys_0").await.err(), Some(401));
}

#[test]
fn a_name_has_one_spelling_and_fits_a_workspaces() {
    assert_eq!(machine_name(" Build-Box2 ").unwrap(), "build-box2");
    for name in ["", "-a", "a-", "a b", "a/b", "a.b", "bücher", &"a".repeat(41)] {
        assert!(machine_name(name).unwrap_err().contains("letters, digits"), "{name}");
    }
}
