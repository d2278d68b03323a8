//! The life of one connection from a machine.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentws_audit::{self as audit, Event};
use agentws_auth::records::{HEARTBEAT_SECONDS, Machine};
use agentws_auth::{Person, bearer, json_error, machines};
use agentws_backend::Barred;
use agentws_keys::now;
use agentws_proto::Client;
use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;
use http::{StatusCode, header};
use tokio::io::DuplexStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::MachineListener;
use super::router::LocalConnection;
use crate::websocket::{self, Accepted, PIPE_BYTES};

pub const ATTACH_PATH: &str = "/attach";
/// Each connection costs writes to the cluster, so it keeps its slot for this long after it has ended.
const COOL_DOWN: Duration = Duration::from_secs(5);
const REVOKED: &str = "The machine's credential is wrong or has been revoked.";
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// How soon a connection ends once it is barred. Calls are checked one by one meanwhile.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const REWRITE_PAUSE: Duration = Duration::from_secs(2);
/// How long a connection that has been replaced has for what is still under way on it.
const RETIREMENT: Duration = Duration::from_secs(10 * 60);
/// A machine says these of itself, and they end up in front of a model.
const MAX_LABEL_CHARS: usize = 64;

struct Session<'a> {
    listener: &'a MachineListener,
    machine: Machine,
    owner: &'a Person,
    retired: CancellationToken,
    /// The connection's number, once the record has it.
    number: OnceLock<u64>,
}

impl MachineListener {
    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().route(ATTACH_PATH, get(attach)).with_state(self.clone())
    }
}

async fn run(listener: &MachineListener, machine: Machine, owner: &Person, socket: Accepted) {
    let session = Session { listener, machine, owner, retired: CancellationToken::new(), number: OnceLock::new() };
    let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
    let why = tokio::select! {
        ended = websocket::carry(socket, carried) => ended.map_or_else(|error| error.to_string(), |()| "closed".into()),
        why = session.serve(stream) => why.to_owned(),
        why = session.barred() => why,
    };
    session.retired.cancel();
    listener.machine_router.release(&session.machine.uid);
    session.record("machine_disconnected", &why);
    // While this replica stops, the machine is on its way to another, and calls should wait for that.
    if let Some(number) = session.number.get().filter(|_| !listener.leaving.is_cancelled()) {
        let offline = |stored: &mut Machine| {
            stored.connected = false;
            stored.last_seen = Some(now());
            stored.connection == *number
        };
        // If this fails, the record goes stale by itself.
        machines::update(&listener.records, &session.machine, offline).await.ok();
    }
}

impl Session<'_> {
    /// Returns why the connection is to end.
    async fn serve(&self, stream: DuplexStream) -> &'static str {
        let greeting = async {
            let client = Client::connect(stream).await.ok()?;
            Some((client.describe().await.ok()?, client))
        };
        let Ok(Some((about, client))) = timeout(GREETING_TIMEOUT, greeting).await else {
            return "its agent did not answer";
        };
        let host = label(&about.hostname);
        let platform = label(&format!("{}/{}", about.os, about.architecture));
        self.record("machine_connected", &format!("{host}, {platform}"));
        self.listener
            .machine_router
            .register(&self.machine.uid, LocalConnection { client: client.clone(), retired: self.retired.clone() });

        let moving = async move {
            self.listener.leaving.cancelled().await;
            client.ask_to_reconnect().await.ok();
            std::future::pending().await
        };
        tokio::select! {
            () = self.retired.cancelled() => {}
            () = self.announce(&host, &platform) => self.retired.cancel(),
            () = moving => {}
        }
        self.listener.machine_router.release(&self.machine.uid);
        sleep(RETIREMENT).await;
        "it was replaced"
    }

    /// Keeps the record saying that the machine is here. Returns once it belongs to a newer connection.
    async fn announce(&self, host: &str, platform: &str) {
        let here = |stored: &mut Machine| {
            match self.number.get() {
                Some(number) if *number != stored.connection => return false,
                Some(_) => {}
                None => stored.connection += 1,
            }
            stored.connected = true;
            stored.last_seen = Some(now());
            stored.host = Some(host.to_owned());
            stored.platform = Some(platform.to_owned());
            stored.replica = self.listener.machine_router.peers.own_address;
            true
        };
        loop {
            match machines::update(&self.listener.records, &self.machine, here).await {
                Ok(Some(stored)) => {
                    self.number.get_or_init(|| stored.connection);
                    sleep(Duration::from_secs(HEARTBEAT_SECONDS)).await;
                }
                Ok(None) => return,
                Err(_) => sleep(REWRITE_PAUSE).await,
            }
        }
    }

    /// Returns once the machine may no longer be connected, with the reason.
    async fn barred(&self) -> String {
        loop {
            match self.listener.check(&self.machine) {
                Ok(seen) if self.number.get().is_some_and(|number| seen.connection > *number) => self.retired.cancel(),
                Ok(_) => {}
                Err(Barred::Revoked) => return "its credential was revoked".to_owned(),
                Err(Barred::Paused(reason)) => return reason,
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    fn record(&self, kind: &'static str, detail: &str) {
        audit::record(Event::about(self.owner, kind).in_workspace(&self.machine.workspace).with_detail(detail));
    }
}

fn label(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric() || "-_./".contains(*letter)).take(MAX_LABEL_CHARS).collect()
}

async fn attach(State(listener): State<Arc<MachineListener>>, mut request: Request) -> Response {
    let refuse = |status, code, reason: &str| {
        audit::record(Event::anonymous("request").refused(reason));
        json_error(status, code, reason)
    };
    let credential = request.headers_mut().remove(header::AUTHORIZATION);
    let (machine, owner) = match listener.identify(credential.as_ref().and_then(bearer).unwrap_or_default()).await {
        Ok(admitted) => admitted,
        Err(Barred::Revoked) => return refuse(StatusCode::UNAUTHORIZED, "machine_revoked", REVOKED),
        Err(Barred::Paused(reason)) => return refuse(StatusCode::FORBIDDEN, "machine_paused", &reason),
    };
    let Some(slot) = listener.reserve_slot(&machine.uid) else {
        let reason = "This machine connects too often. Is its state folder in use on another?";
        return refuse(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", reason);
    };
    websocket::accept(request, async move |socket| {
        listener.connections.track_future(run(&listener, machine, &owner, socket)).await;
        sleep(COOL_DOWN).await;
        drop(slot);
    })
}
