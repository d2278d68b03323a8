//! `/attach`: who may connect, and for how long that stays so.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agentws_auth::audit::{self, Event};
use agentws_auth::machines::{self, Machine};
use agentws_auth::records::Records;
use agentws_auth::{Person, bearer, json_error};
use agentws_backend::{Barred, Machines};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;
use http::{StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Switchboard, hold};
use crate::websocket;

pub const ATTACH_PATH: &str = "/attach";
/// Another replica may have enrolled the machine a moment ago.
const WATCH_PATIENCE: Duration = Duration::from_secs(3);
const WATCH_PAUSE: Duration = Duration::from_millis(100);
/// Anyone can make up a credential, and must not load the API server with it.
const MAX_LIVE_READS: usize = 2;
/// Connections that have been replaced linger until their calls end, or their silence is noticed.
const MAX_CONNECTIONS_EACH: usize = 8;
/// Each connection costs writes to the cluster, so it keeps its place for this long after it has ended.
const COOL_DOWN: Duration = Duration::from_secs(5);
const REVOKED: &str = "The machine's credential is wrong or has been revoked.";

pub struct Door {
    pub(super) switchboard: Arc<Switchboard>,
    pub(super) records: Arc<Records>,
    machines: Arc<dyn Machines>,
    /// Cancelled when this replica stops.
    pub(super) leaving: CancellationToken,
    connections: TaskTracker,
    live_reads: Semaphore,
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Door {
    pub fn new(
        switchboard: Arc<Switchboard>,
        records: Arc<Records>,
        machines: Arc<dyn Machines>,
        leaving: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            switchboard,
            records,
            machines,
            leaving,
            connections: TaskTracker::new(),
            live_reads: Semaphore::new(MAX_LIVE_READS),
            places: Mutex::default(),
        })
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().route(ATTACH_PATH, get(attach)).with_state(self.clone())
    }

    /// Waits until this replica stops, and then for its machines to move and their calls to end.
    pub async fn emptied(&self, patience: Duration) {
        self.leaving.cancelled().await;
        self.connections.close();
        tokio::time::timeout(patience, self.connections.wait()).await.ok();
    }

    /// The machine's record as it is now, if it may be connected.
    pub(super) fn check(&self, machine: &Machine) -> Result<Machine, Barred> {
        let found = machines::find(&self.records.known, &machine.uid).filter(|(found, _)| found.is(machine));
        let (found, _) = found.ok_or(Barred::Revoked)?;
        self.machines.admit(&machine.workspace, &machine.uid).map(|()| found)
    }

    async fn identify(&self, credential: &str) -> Result<(Machine, Person), Barred> {
        let give_up = Instant::now() + WATCH_PATIENCE;
        loop {
            let found = machines::verify(&self.records.known, credential).ok_or(Barred::Revoked);
            match found.and_then(|(machine, owner)| Ok((self.check(&machine)?, owner))) {
                Err(Barred::Revoked) if machines::is_credential(credential) => {}
                decided => return decided,
            }
            if Instant::now() >= give_up {
                return Err(self.why_unknown(credential).await);
            }
            sleep(WATCH_PAUSE).await;
        }
    }

    /// A machine stops for good when it is told that it is revoked, so a watch that has stalled must not decide that.
    async fn why_unknown(&self, credential: &str) -> Barred {
        match self.live_reads.try_acquire() {
            Ok(_turn) if matches!(machines::is_stored(&self.records, credential).await, Ok(false)) => Barred::Revoked,
            _ => Barred::Paused("This replica of the gateway cannot confirm the machine's credential yet.".to_owned()),
        }
    }

    fn take_place(&self, uid: &str) -> Option<OwnedSemaphorePermit> {
        let mut places = self.places.lock();
        places.retain(|_, own| own.available_permits() < MAX_CONNECTIONS_EACH);
        let own = places.entry(uid.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(MAX_CONNECTIONS_EACH)));
        own.clone().try_acquire_owned().ok()
    }
}

async fn attach(State(door): State<Arc<Door>>, mut request: Request) -> Response {
    let refuse = |status, code, reason: &str| {
        audit::record(Event::anonymous("request").refused(reason));
        json_error(status, code, reason)
    };
    let credential = request.headers_mut().remove(header::AUTHORIZATION);
    let (machine, owner) = match door.identify(credential.as_ref().and_then(bearer).unwrap_or_default()).await {
        Ok(admitted) => admitted,
        Err(Barred::Revoked) => return refuse(StatusCode::UNAUTHORIZED, "machine_revoked", REVOKED),
        Err(Barred::Paused(reason)) => return refuse(StatusCode::FORBIDDEN, "machine_paused", &reason),
    };
    let Some(place) = door.take_place(&machine.uid) else {
        let reason = "This machine connects too often. Is its state folder in use on another?";
        return refuse(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", reason);
    };
    websocket::accept(request, async move |socket| {
        door.connections.track_future(hold::run(&door, machine, &owner, socket)).await;
        sleep(COOL_DOWN).await;
        drop(place);
    })
}
