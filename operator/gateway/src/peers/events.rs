//! Asking every replica for its recent audit events.

use std::sync::Arc;

use agentws_auth::audit::{self, Query, Recent};
use agentws_auth::{Purpose, random_hex, with_causes};
use axum::extract::State;
use futures::future::join_all;
use http::StatusCode;
use tokio::time::timeout;

use super::{PEER_TIMEOUT, Peers, SEAL_SECONDS};

pub(super) const PATH: &str = "/peer/audit";
const QUESTION: Purpose = Purpose("question");
const ANSWER: Purpose = Purpose("answer");
const MAX_PEERS: usize = 64;
const MAX_ANSWER_BYTES: u64 = 16 * 1024 * 1024;

pub(super) async fn answer(State(peers): State<Arc<Peers>>, question: String) -> Result<String, StatusCode> {
    let (nonce, query): (String, Query) = peers.sealer.open(QUESTION, &question).ok_or(StatusCode::FORBIDDEN)?;
    Ok(peers.sealer.seal(ANSWER, SEAL_SECONDS, &(nonce, audit::recent(&query))))
}

impl Peers {
    /// An answer from each replica, or nothing in the place of one that gave none.
    pub(crate) async fn ask(&self, query: &Query) -> Vec<Option<Recent>> {
        let Some(name) = &self.name else { return Vec::new() };
        let Ok(Ok(addresses)) = timeout(PEER_TIMEOUT, tokio::net::lookup_host(name)).await else {
            tracing::warn!(name, "cannot look up the other replicas");
            return vec![None];
        };
        let nonce = random_hex::<16>();
        let question = self.sealer.seal(QUESTION, SEAL_SECONDS, &(&nonce, query));
        let ask = async |address| {
            let response = self.http.post(format!("http://{address}{PATH}")).body(question.clone()).send().await;
            let response =
                response.inspect_err(|error| tracing::warn!(error = with_causes(error), "a replica is silent"));
            let response = response
                .ok()
                .filter(|response| response.content_length().is_some_and(|bytes| bytes <= MAX_ANSWER_BYTES))?;
            let (echo, recent): (String, Recent) = self.sealer.open(ANSWER, &response.text().await.ok()?)?;
            (echo == nonce).then_some(recent)
        };
        join_all(addresses.take(MAX_PEERS).map(ask).collect::<Vec<_>>()).await
    }
}
