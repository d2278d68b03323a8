//! Staying connected.

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::with_causes;
use agentws_gateway::machines::ATTACH_PATH;
use agentws_gateway::websocket::{self, Dialled, PIPE_BYTES};
use agentws_local::Agent;
use agentws_runtime::output::plain;
use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::enrolment::Enrolment;
use super::service;
use crate::request::http_client;

/// Jitter adds up to as much again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(LONGEST_PAUSE)
    .with_jitter()
    .without_max_times();
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A connection that ends sooner does not make the pauses start again from the shortest.
const STEADY: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_secs(15);

enum Refusal {
    Revoked,
    ForNow(String),
}

/// Returns only when the credential is refused.
pub async fn keep(enrolment: &Enrolment, agent: &Arc<Agent>) -> Result<()> {
    let http = http_client()?;
    let mut pauses = PAUSES.build();
    let mut last_problem = String::new();
    loop {
        let dialled = timeout(DIAL_TIMEOUT, dial(&http, enrolment)).await;
        let problem = match dialled.unwrap_or_else(|_| Err(Refusal::ForNow("no answer in time".to_owned()))) {
            Ok(socket) => {
                tracing::info!("attached to {}", enrolment.origin);
                last_problem.clear();
                let began = Instant::now();
                let why = serve(socket, agent.clone()).await;
                if began.elapsed() > STEADY {
                    pauses = PAUSES.build();
                }
                why
            }
            Err(Refusal::Revoked) => bail!(
                "this machine's credential has been revoked, or another machine has taken its name; to enrol anew, run \
                 this once with --replace"
            ),
            Err(Refusal::ForNow(why)) => why,
        };
        // A laptop can be away from the network for days.
        if problem != last_problem {
            tracing::warn!("not attached, and trying again: {problem}");
            last_problem = problem;
        }
        sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

async fn dial(http: &reqwest::Client, enrolment: &Enrolment) -> Result<Dialled, Refusal> {
    let request = http.get(format!("{}{ATTACH_PATH}", enrolment.origin)).bearer_auth(&enrolment.credential);
    let refusal = match websocket::dial(request).await.map_err(|error| Refusal::ForNow(with_causes(&error)))? {
        Ok(socket) => return Ok(socket),
        Err(refusal) => refusal,
    };
    let status = refusal.status();
    let body = refusal.json::<Value>().await.unwrap_or_default();
    // A proxy or a captive portal may answer 401 too.
    if status == StatusCode::UNAUTHORIZED && body["error"] == "machine_revoked" {
        return Err(Refusal::Revoked);
    }
    Err(Refusal::ForNow(body["error_description"].as_str().map_or_else(|| format!("the answer is {status}"), plain)))
}

/// Returns why another connection is needed. This one goes on for as long as the gateway has calls on it.
async fn serve(socket: Dialled, agent: Arc<Agent>) -> String {
    let (stream, carried) = tokio::io::duplex(PIPE_BYTES);
    let asked_to_move = CancellationToken::new();
    tokio::spawn(service::serve(stream, agent, asked_to_move.clone()));
    match asked_to_move.run_until_cancelled(tokio::spawn(websocket::carry(socket, carried))).await {
        None => "the gateway's replica is stopping".to_owned(),
        Some(Ok(Err(error))) => format!("the connection broke ({error})"),
        Some(_) => "the gateway closed the connection".to_owned(),
    }
}
