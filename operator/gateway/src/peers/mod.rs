//! What replicas ask of each other, on the port that no ingress exposes: recent audit events, and a way to a machine.
//!
//! A replica proves that it is one by sealing what it says, which only a gateway of this install can do.

mod events;
mod tunnel;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agentws_auth::Sealer;
use axum::Router;
use axum::routing::{get, post};

use crate::machines::Switchboard;

/// Allows for the replicas' clocks.
const SEAL_SECONDS: u64 = 120;
const PEER_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Peers {
    /// A name that has every replica's address, and the port of [`Self::router`].
    name: Option<String>,
    /// Where the others reach this replica's [`Self::router`].
    pub(crate) own_address: Option<SocketAddr>,
    sealer: Arc<Sealer>,
    http: reqwest::Client,
    identity: tunnel::Identity,
}

impl Peers {
    pub fn new(
        name: Option<String>,
        own_address: Option<SocketAddr>,
        sealer: Arc<Sealer>,
    ) -> std::io::Result<Arc<Self>> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PEER_TIMEOUT).build();
        let http = http.map_err(std::io::Error::other)?;
        Ok(Arc::new(Self { name, own_address, sealer, http, identity: tunnel::Identity::generate()? }))
    }

    pub fn router(self: &Arc<Self>, switchboard: Arc<Switchboard>) -> Router {
        let events = post(events::answer).with_state(self.clone());
        Router::new().route(events::PATH, events).route(tunnel::PATH, get(tunnel::answer).with_state(switchboard))
    }
}
