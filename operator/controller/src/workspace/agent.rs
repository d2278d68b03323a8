//! The operator's short conversations with agents. It keeps no connection, and only running pods are asked.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use agentws_proto::{Client, tls, v1};
use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use super::{Context, pod};
use crate::authority::Holder;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const SYNC_TIMEOUT: Duration = Duration::from_secs(30);
/// An agent listens a moment after its container is said to run.
const LISTEN_PATIENCE: Duration = Duration::from_secs(3);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
/// A running agent is asked far more often, so an older answer is from one that is gone.
const FORGET_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// Far beyond any idle limit that matters, and safe to subtract from a date.
const LONGEST_IDLE: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

/// Where an agent listens, and whom its certificate must name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Agent {
    pub ip: String,
    pub sandbox_id: String,
}

impl Agent {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        Some(Self { ip: pod.status.as_ref()?.pod_ip.clone()?, sandbox_id: pod::sandbox_id(pod)?.into() })
    }
}

/// What an agent said it was doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Busy,
    IdleSince(Timestamp),
    /// It has agreed to exit.
    Drained,
    /// It did not answer.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Heard {
    pub at: Timestamp,
    pub activity: Activity,
}

/// The last answer from each workspace's agent. Losing it costs one more question.
#[derive(Default)]
pub(super) struct Memory {
    heard: Mutex<HashMap<String, (String, Heard)>>,
    being_asked: Mutex<HashSet<String>>,
}

impl Memory {
    pub(super) fn of(&self, workspace: &str) -> Option<(String, Heard)> {
        self.heard.lock().get(workspace).cloned()
    }

    fn note(&self, workspace: &str, agent: &Agent, activity: Activity) {
        let at = Timestamp::now();
        let mut heard = self.heard.lock();
        if !heard.contains_key(workspace) {
            heard.retain(|_, (_, heard)| at.duration_since(heard.at) < FORGET_AFTER);
        }
        // A question that was still on its way says nothing against an agent's word that it is leaving.
        let has_drained =
            |(id, heard): &(String, Heard)| *id == agent.sandbox_id && heard.activity == Activity::Drained;
        if !heard.get(workspace).is_some_and(has_drained) {
            heard.insert(workspace.into(), (agent.sandbox_id.clone(), Heard { at, activity }));
        }
    }
}

/// Asks in the background, so that agents which do not answer hold up nobody's start.
pub(super) fn ask(workspace: String, agent: Agent, context: Arc<Context>) {
    if !context.memory.being_asked.lock().insert(workspace.clone()) {
        return;
    }
    tokio::spawn(async move {
        let answer = within(ANSWER_TIMEOUT, async { connect(&agent, &context).await?.activity().await.map_err(text) });
        let activity = or_unknown(&workspace, answer.await.map(interpret));
        context.memory.note(&workspace, &agent, activity);
        context.memory.being_asked.lock().remove(&workspace);
        context.replan(&workspace);
    });
}

pub(super) async fn drain(workspace: &str, agent: &Agent, min_idle: SignedDuration, context: &Context) {
    let asked = async { connect(agent, context).await?.drain(min_idle.unsigned_abs()).await.map_err(text) };
    // Taking every refusal for "busy" keeps an agent that lies about its idle time from being asked in a loop.
    let verdict = |answer: v1::DrainResponse| if answer.accepted { Activity::Drained } else { Activity::Busy };
    context.memory.note(workspace, agent, or_unknown(workspace, within(ANSWER_TIMEOUT, asked).await.map(verdict)));
    context.replan(workspace);
}

pub(super) async fn sync_volume(agent: &Agent, context: &Context) -> Result<(), String> {
    let give_up = Instant::now() + LISTEN_PATIENCE;
    let synced = async {
        loop {
            match connect(agent, context).await {
                Ok(client) => return client.sync_volume().await.map_err(text),
                Err(error) if Instant::now() >= give_up => return Err(error),
                Err(_) => sleep(REDIAL_PAUSE).await,
            }
        }
    };
    within(SYNC_TIMEOUT, synced).await
}

fn interpret(activity: v1::Activity) -> Activity {
    let idle = SignedDuration::from_millis(activity.idle_ms.try_into().unwrap_or(i64::MAX)).min(LONGEST_IDLE);
    if activity.busy { Activity::Busy } else { Activity::IdleSince(Timestamp::now() - idle) }
}

fn or_unknown(workspace: &str, answer: Result<Activity, String>) -> Activity {
    answer.unwrap_or_else(|error| {
        tracing::info!(workspace, error, "an agent did not say what it is doing");
        Activity::Unknown
    })
}

/// The operator is the authority, so it issues itself a certificate for each connection and stores none.
async fn connect(agent: &Agent, context: &Context) -> Result<Client, String> {
    let (authorities, lifetime) = (context.authorities.borrow().clone(), context.config.certificates.lifetime);
    let files = authorities.issue(Holder::Operator, Default::default(), Timestamp::now(), lifetime).map_err(text)?;
    let files = files.data.unwrap_or_default();
    let config = tls::client_config_from(|name| files.get(name).map(|file| file.0.clone()).unwrap_or_default());
    agentws_proto::dial(agent.ip.parse().map_err(text)?, &agent.sandbox_id, config.map_err(text)?).await.map_err(text)
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(format!("no answer in {} s", limit.as_secs())))
}

fn text(error: impl std::fmt::Display) -> String {
    error.to_string()
}
