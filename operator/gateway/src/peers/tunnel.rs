//! A way to a machine that another replica holds: gRPC, in mutual TLS, in a WebSocket.
//!
//! Each replica makes a certificate when it starts. The two ends swap theirs in sealed greetings, and each trusts only
//! the other's. A greeting that is copied from the network is therefore of no use without the key behind it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use agentws_auth::audit::{self, Event};
use agentws_auth::{Purpose, bearer, random_hex, with_causes};
use agentws_proto::{Client, relay, tls};
use axum::extract::{Request, State};
use axum::response::Response;
use futures::{SinkExt, StreamExt};
use http::{StatusCode, header};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{PEER_TIMEOUT, Peers, SEAL_SECONDS};
use crate::machines::{Held, PIPE_BYTES, Switchboard};
use crate::websocket::{self, Accepted, Message};

pub(super) const PATH: &str = "/peer/machine";
const HELLO: Purpose = Purpose("hello");
const WELCOME: Purpose = Purpose("welcome");
const CERTIFICATE_NAME: &str = "replica.agentws.internal";

/// In PEM. The key never leaves this process.
pub(super) struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
    pub(super) fn generate() -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed([CERTIFICATE_NAME.to_owned()]).map_err(io::Error::other)?;
        Ok(Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
    }

    fn trusting<'a>(&'a self, other: &'a Greeting) -> impl Fn(&str) -> Vec<u8> {
        |file| match file {
            tls::CERTIFICATE_FILE => self.certificate.clone().into(),
            tls::KEY_FILE => self.key.clone().into(),
            _ => other.certificate.clone().into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    /// The uid of the machine's workspace.
    machine: String,
    nonce: String,
    certificate: String,
}

impl Peers {
    /// The caller bounds the time.
    pub(crate) async fn tunnel(&self, replica: SocketAddr, machine: &str) -> io::Result<Client> {
        let certificate = self.identity.certificate.clone();
        let hello = Greeting { machine: machine.to_owned(), nonce: random_hex::<16>(), certificate };
        let request = self.http.get(format!("http://{replica}{PATH}"));
        let dialled = websocket::dial(request.bearer_auth(self.sealer.seal(HELLO, SEAL_SECONDS, &hello))).await;
        let dialled = dialled.map_err(|error| io::Error::other(with_causes(&error)))?;
        let mut socket = dialled.map_err(|refusal| io::Error::other(format!("it answers {}", refusal.status())))?;
        let welcome = socket.next().await.and_then(|first| self.sealer.open(WELCOME, first.ok()?.to_text().ok()?));
        let welcome = welcome.filter(|welcome: &Greeting| welcome.nonce == hello.nonce);
        let welcome = welcome.ok_or_else(|| io::Error::other("it did not prove to be a replica"))?;

        let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(websocket::carry(socket, carried));
        let config = tls::client_config_from(self.identity.trusting(&welcome)).map_err(io::Error::other)?;
        let name = ServerName::try_from(CERTIFICATE_NAME).map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;
        let client = Client::connect(stream).await.map_err(io::Error::other)?;
        // A failure that a call met first would look as if the call might have run.
        client.describe().await.map_err(io::Error::other)?;
        Ok(client)
    }
}

pub(super) async fn answer(
    State(switchboard): State<Arc<Switchboard>>,
    request: Request,
) -> Result<Response, StatusCode> {
    let peers = switchboard.peers.clone();
    let sealed = request.headers().get(header::AUTHORIZATION).and_then(bearer);
    let hello: Greeting = sealed.and_then(|sealed| peers.sealer.open(HELLO, sealed)).ok_or_else(|| {
        audit::record(Event::anonymous("request").refused("Only a replica may ask for a machine."));
        StatusCode::FORBIDDEN
    })?;
    let held = switchboard.held(&hello.machine).ok_or(StatusCode::NOT_FOUND)?;
    Ok(websocket::accept(request, async move |socket| {
        if let Err(error) = serve(&peers, socket, hello, held).await {
            tracing::debug!(%error, "a tunnel from another replica broke");
        }
    }))
}

async fn serve(peers: &Peers, mut socket: Accepted, hello: Greeting, held: Held) -> io::Result<()> {
    let config = tls::server_config_from(peers.identity.trusting(&hello)).map_err(io::Error::other)?;
    let welcome = Greeting { certificate: peers.identity.certificate.clone(), ..hello };
    socket.send(Message::text(peers.sealer.seal(WELCOME, SEAL_SECONDS, &welcome))).await.map_err(io::Error::other)?;
    let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
    let carrying = tokio::spawn(websocket::carry(socket, carried));
    let secured = timeout(PEER_TIMEOUT, TlsAcceptor::from(Arc::new(config)).accept(stream)).await;
    let stream = secured.map_err(io::Error::from).flatten().inspect_err(|_| carrying.abort())?;
    relay::serve(stream, held.retired.cancelled(), |request| held.client.clone().forward(request)).await;
    Ok(())
}
