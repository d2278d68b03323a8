//! Recent audit events, merged from every live replica.
//!
//! Replicas find each other by one DNS name. Questions and answers are sealed, which only a gateway can do.

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::audit::{self, Entry, Query, Recent, rfc3339};
use agentws_auth::{Purpose, Sealer, random_hex, with_causes};
use axum::Router;
use axum::routing::post;
use futures::future::join_all;
use http::StatusCode;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::Gateway;

const PATH: &str = "/peer/audit";
const QUESTION: Purpose = Purpose("question");
const ANSWER: Purpose = Purpose("answer");
/// Allows for the replicas' clocks.
const SEAL_SECONDS: u64 = 120;
const PEER_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_PEERS: usize = 64;
const MAX_ANSWER_BYTES: u64 = 16 * 1024 * 1024;

pub struct Peers {
    /// A name that has every replica's address, and the port of [`Self::router`].
    address: String,
    sealer: Arc<Sealer>,
    http: reqwest::Client,
}

impl Peers {
    pub fn new(address: String, sealer: Arc<Sealer>) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PEER_TIMEOUT).build()?;
        Ok(Self { address, sealer, http })
    }

    /// For the port that no ingress exposes.
    pub fn router(sealer: Arc<Sealer>) -> Router {
        let answer = async move |question: String| {
            let (nonce, query): (String, Query) = sealer.open(QUESTION, &question).ok_or(StatusCode::FORBIDDEN)?;
            Ok::<_, StatusCode>(sealer.seal(ANSWER, SEAL_SECONDS, &(nonce, audit::recent(&query))))
        };
        Router::new().route(PATH, post(answer))
    }

    /// An answer from each replica, or nothing in the place of one that gave none.
    async fn ask(&self, query: &Query) -> Vec<Option<Recent>> {
        let Ok(Ok(addresses)) = timeout(PEER_TIMEOUT, tokio::net::lookup_host(&self.address)).await else {
            tracing::warn!(self.address, "cannot look up the other replicas");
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

pub struct History {
    /// Newest first.
    pub(crate) events: Vec<Arc<Entry>>,
    since_ms: u64,
    silent_replicas: usize,
}

impl Gateway {
    pub async fn history(&self, query: &Query) -> History {
        let mut answers = vec![Some(audit::recent(query))];
        if let Some(peers) = &self.peers {
            answers.extend(peers.ask(query).await);
        }
        let silent_replicas = answers.iter().filter(|answer| answer.is_none()).count();
        // This replica is among its own peers, and each may have two addresses.
        let mut answers: Vec<_> = answers.into_iter().flatten().collect();
        answers.sort_by(|left, right| left.replica.cmp(&right.replica));
        answers.dedup_by(|left, right| left.replica == right.replica);
        let mut since_ms = answers.iter().map(|answer| answer.since_ms).max().unwrap_or_default();
        let mut events: Vec<_> = answers.into_iter().flat_map(|answer| answer.events).collect();
        events.sort_by_key(|entry| std::cmp::Reverse(entry.time_ms));
        if let Some(left_out) = events.get(query.most) {
            since_ms = since_ms.max(left_out.time_ms + 1);
        }
        events.truncate(query.most);
        History { events, since_ms, silent_replicas }
    }
}

impl History {
    /// The most events that one question can ask for.
    pub const MAX_EVENTS: usize = 5000;

    /// Adds to a record how far back it can be relied on.
    pub(crate) fn with_reach(&self, mut record: Value) -> Value {
        record["complete_since"] = rfc3339(self.since_ms).into();
        record["note"] = match self.silent_replicas {
            0 => "Before complete_since, events may be missing. The administrator's log has them all.".into(),
            silent => {
                format!("Events are missing: {silent} of the gateway's replicas did not answer. Try again.").into()
            }
        };
        record
    }

    /// The newest events that fit in `max_bytes`, if that is not 0.
    pub fn to_record(mut self, max_bytes: usize) -> Value {
        let (mut shown, mut room) = (Vec::new(), if max_bytes == 0 { usize::MAX } else { max_bytes });
        for entry in &self.events {
            let mut fields = Map::from_iter([("time".to_owned(), rfc3339(entry.time_ms).into())]);
            let all = json!(entry).as_object().cloned().unwrap_or_default();
            fields.extend(all.into_iter().filter(|(name, value)| name != "time_ms" && !value.is_null()));
            let event = Value::Object(fields);
            let Some(left) = room.checked_sub(event.to_string().len() + 1) else {
                self.since_ms = self.since_ms.max(entry.time_ms + 1);
                break;
            };
            room = left;
            shown.push(event);
        }
        self.with_reach(json!({"events": shown}))
    }
}
