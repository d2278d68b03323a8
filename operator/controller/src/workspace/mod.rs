//! The AgentWorkspace reconciler.
//!
//! ```text
//! observe ──▶ Observed ──▶ plan (pure) ──▶ Plan ──▶ apply
//! ```
//!
//! The caches decide only whether there is anything to do. A plan that would change more than the status is made
//! again from live reads, so nothing is ever created, adopted or deleted on stale knowledge.

mod apply;
mod diagnose;
mod exit;
mod observe;
mod plan;
mod pod;
mod quantity;
mod report;
mod settings;
mod volume;

use std::{sync::Arc, time::Duration};

use agentws_api::{AgentWorkspace, Phase, keys};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    runtime::{controller, events::Recorder},
};
use tokio::sync::watch;

pub use crate::objects::Seen;
pub use observe::Observed;
pub use plan::{Action, Plan, plan};

use crate::{Config, Error, authority::Authorities, cache::Watchable, objects};

const CONCURRENT_RECONCILES: u16 = 32;
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(60);
/// After a write lost a race. The change that won normally arrives sooner, and triggers the retry itself.
const CONFLICT_RETRY: Duration = Duration::from_millis(500);
const ERROR_RETRY: Duration = Duration::from_secs(5);

struct Context {
    client: Client,
    config: Arc<Config>,
    caches: observe::Caches,
    authorities: watch::Receiver<Arc<Authorities>>,
    recorder: Recorder,
}

impl Context {
    fn api<K: Watchable>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.config.workspace_namespace)
    }
}

/// Reconciles workspaces for ever.
pub(crate) async fn run(client: Client, config: Arc<Config>, authorities: watch::Receiver<Arc<Authorities>>) {
    let (caches, controller) = observe::watch(&client, &config.workspace_namespace);
    let rotations = futures::stream::unfold(authorities.clone(), async |mut authorities| {
        authorities.changed().await.ok().map(|()| ((), authorities))
    });
    let recorder = Recorder::new(client.clone(), keys::MANAGER.into());
    let context = Arc::new(Context { client, config, caches, authorities, recorder });

    controller
        .reconcile_all_on(rotations)
        .with_config(controller::Config::default().concurrency(CONCURRENT_RECONCILES))
        .run(reconcile_in_time, retry, context)
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::warn!(%error, "a watch failed, and will be resumed");
            }
        })
        .await;
}

async fn reconcile_in_time(workspace: Arc<AgentWorkspace>, context: Arc<Context>) -> Result<controller::Action, Error> {
    let result = tokio::time::timeout(RECONCILE_TIMEOUT, reconcile(&workspace, &context)).await;
    result.unwrap_or(Err(Error::TimedOut("reconciling")))
}

async fn reconcile(cached: &AgentWorkspace, context: &Context) -> Result<controller::Action, Error> {
    let sandbox_id = objects::random_id()?;
    let mut observed = observe::cached(cached, context).await;
    let mut planned = plan(&observed, &context.config, &sandbox_id);
    // Calls fail at once on `Failed`, so a class that is a moment behind its workspace must not cause it.
    let newly_failed = planned.status.phase == Some(Phase::Failed) && cached.status.as_ref() != Some(&planned.status);
    if newly_failed || !planned.actions.is_empty() {
        observed = match observe::live(cached, context).await {
            Ok(Some(live)) => live,
            Ok(None) => return Ok(controller::Action::await_change()),
            // Deleting the namespace deletes the operator's Role, and would then wait for the finalizer for ever.
            Err(error) if error.is_forbidden_read() && cached.metadata.deletion_timestamp.is_some() => {
                return apply::release(cached, context).await.map(|()| controller::Action::await_change());
            }
            Err(error) => return Err(error),
        };
        planned = plan(&observed, &context.config, &sandbox_id);
    }
    apply::apply(planned, observed, context).await.map(controller::Action::requeue)
}

fn retry(workspace: Arc<AgentWorkspace>, error: &Error, _: Arc<Context>) -> controller::Action {
    let workspace = workspace.name_any();
    if error.rejected_write().is_some_and(|(_, status)| status.is_conflict() || status.is_not_found()) {
        tracing::debug!(workspace, %error, "lost a race");
        return controller::Action::requeue(CONFLICT_RETRY);
    }
    tracing::warn!(workspace, %error, "cannot reconcile");
    controller::Action::requeue(ERROR_RETRY)
}
