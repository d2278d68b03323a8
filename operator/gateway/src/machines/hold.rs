//! The life of one connection from a machine.

use std::sync::OnceLock;
use std::time::Duration;

use agentws_auth::audit::{self, Event};
use agentws_auth::machines::{self, HEARTBEAT_SECONDS, Machine};
use agentws_auth::{Person, now};
use agentws_backend::Barred;
use agentws_proto::Client;
use tokio::io::DuplexStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Door, Held, PIPE_BYTES};
use crate::websocket::{self, Accepted};

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// How soon a connection ends once it is barred. Calls are checked one by one meanwhile.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const REWRITE_PAUSE: Duration = Duration::from_secs(2);
/// How long a connection that has been replaced has for what is still under way on it.
const RETIREMENT: Duration = Duration::from_secs(10 * 60);
/// A machine says these of itself, and they end up in front of a model.
const MAX_LABEL_CHARS: usize = 64;

struct Hold<'a> {
    door: &'a Door,
    machine: Machine,
    owner: &'a Person,
    retired: CancellationToken,
    /// The connection's number, once the record has it.
    number: OnceLock<u64>,
}

pub(super) async fn run(door: &Door, machine: Machine, owner: &Person, socket: Accepted) {
    let hold = Hold { door, machine, owner, retired: CancellationToken::new(), number: OnceLock::new() };
    let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
    let why = tokio::select! {
        ended = websocket::carry(socket, carried) => ended.map_or_else(|error| error.to_string(), |()| "closed".into()),
        why = hold.serve(stream) => why.to_owned(),
        why = hold.barred() => why,
    };
    hold.retired.cancel();
    door.switchboard.release(&hold.machine.uid);
    hold.record("machine_disconnected", &why);
    // While this replica stops, the machine is on its way to another, and calls should wait for that.
    if let Some(number) = hold.number.get().filter(|_| !door.leaving.is_cancelled()) {
        let offline = |stored: &mut Machine| {
            (stored.connected, stored.last_seen) = (false, Some(now()));
            stored.connection == *number
        };
        // If this fails, the record goes stale by itself.
        machines::update(&door.records, &hold.machine, offline).await.ok();
    }
}

impl Hold<'_> {
    /// Returns why the connection is to end.
    async fn serve(&self, stream: DuplexStream) -> &'static str {
        let greeting = async {
            let client = Client::connect(stream).await.ok()?;
            Some((client.describe().await.ok()?, client))
        };
        let Ok(Some((about, client))) = timeout(GREETING_TIMEOUT, greeting).await else {
            return "its agent did not answer";
        };
        let (host, platform) = (label(&about.hostname), label(&format!("{}/{}", about.os, about.architecture)));
        self.record("machine_connected", &format!("{host}, {platform}"));
        self.door.switchboard.hold(&self.machine.uid, Held { client: client.clone(), retired: self.retired.clone() });

        let moving = async move {
            self.door.leaving.cancelled().await;
            client.ask_to_reconnect().await.ok();
            std::future::pending().await
        };
        tokio::select! {
            () = self.retired.cancelled() => {}
            () = self.announce(&host, &platform) => self.retired.cancel(),
            () = moving => {}
        }
        self.door.switchboard.release(&self.machine.uid);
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
            (stored.connected, stored.last_seen) = (true, Some(now()));
            (stored.host, stored.platform) = (Some(host.to_owned()), Some(platform.to_owned()));
            stored.replica = self.door.switchboard.peers.own_address;
            true
        };
        loop {
            match machines::update(&self.door.records, &self.machine, here).await {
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
            match self.door.check(&self.machine) {
                Ok(seen) if self.number.get().is_some_and(|number| seen.connection > *number) => self.retired.cancel(),
                Ok(_) => {}
                Err(Barred::Revoked) => return "its credential was revoked".to_owned(),
                Err(Barred::Paused(reason)) => return reason,
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    fn record(&self, kind: &'static str, detail: &str) {
        let mut event = Event::about(self.owner, kind).with_detail(detail);
        event.workspace = Some(self.machine.workspace.clone());
        audit::record(event);
    }
}

fn label(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric() || "-_./".contains(*letter)).take(MAX_LABEL_CHARS).collect()
}
