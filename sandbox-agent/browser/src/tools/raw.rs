//! The DevTools protocol itself, on the workspace's browser or the user's own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentws_sandbox_core::prelude::*;
use tokio::time::timeout_at;

use super::{WATCHES, number};
use crate::cdp::{BROWSER, Connection};
use crate::{Pool, attached, text};

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Version>().add::<ListTargets>().add::<Call>();
}

struct Line {
    connection: Arc<Connection>,
    deadline: Instant,
}

impl Line {
    async fn open(context: &Context) -> Result<Self, Failure> {
        let deadline = context.deadline();
        let attached = timeout_at(deadline.into(), attached::connection(context)).await;
        let connection = match attached.map_err(|_| Failure::new("The user's browser did not answer in time."))?? {
            Some(connection) => connection,
            None => context.family::<Pool>().browser(context).await?.connection.clone(),
        };
        Ok(Self { connection, deadline })
    }

    async fn call(&self, channel: &str, method: &str, params: Value) -> Result<Value, Failure> {
        timeout_at(self.deadline.into(), self.connection.call(channel, method, params))
            .await
            .map_err(|_| failure!("{method} got no answer in time. It may still take effect."))?
            .map_err(|error| failure!("{method} failed: {error}."))
    }

    /// The channel is kept, since object ids and settings last only as long as it does.
    async fn channel_to(&self, target: &str) -> Result<String, Failure> {
        if let Some(channel) = self.connection.raw_channels.lock().get(target) {
            return Ok(channel.clone());
        }
        let attached = self.call(BROWSER, "Target.attachToTarget", json!({"targetId": target, "flatten": true})).await;
        let attached = attached.map_err(|failure| failure.advise("cdp_list_targets gives the ids."))?;
        let channel = text(&attached["sessionId"]).to_owned();
        self.connection.raw_channels.lock().insert(target.to_owned(), channel.clone());
        Ok(channel)
    }
}

/// Get the version of the browser that the cdp tools reach.
#[derive(Deserialize, JsonSchema)]
struct Version {}

impl Tool<Context> for Version {
    const SPEC: Spec = WATCHES.programs().tool("cdp_version", Ensures, Callers::WRITERS, &[]).profiles(&[Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        Output::record(Line::open(context).await?.call(BROWSER, "Browser.getVersion", json!({})).await?)
    }
}

/// List the browser's tabs and other DevTools targets.
#[derive(Deserialize, JsonSchema)]
struct ListTargets {}

impl Tool<Context> for ListTargets {
    const SPEC: Spec =
        WATCHES.programs().tool("cdp_list_targets", Ensures, Callers::WRITERS, &[]).profiles(&[Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        let found = Line::open(context).await?.call(BROWSER, "Target.getTargets", json!({})).await?;
        let targets = found["targetInfos"].as_array().into_iter().flatten().map(|target| {
            json!({"id": target["targetId"], "type": target["type"], "title": target["title"], "url": target["url"]})
        });
        Output::record(json!({"targets": targets.collect::<Vec<_>>()}))
    }
}

/// Call a Chrome DevTools Protocol method on a target, and get its result. Events are not returned.
#[derive(Deserialize, JsonSchema)]
struct Call {
    /// From cdp_list_targets, or `browser`, on which Target.createTarget opens a tab.
    target_id: String,
    /// Such as Runtime.evaluate.
    method: String,
    /// The method's parameters.
    #[serde(default)]
    params: Map<String, Value>,
    /// How long to wait.
    #[serde(default = "number::<30_000>")]
    #[schemars(range(min = 1000, max = 120_000))]
    timeout_ms: u32,
}

impl Tool<Context> for Call {
    /// The protocol reads and writes any file that a command could.
    const SPEC: Spec = Needs::scopes(&[Scope::BrowserUse, Scope::WorkspaceRead, Scope::CommandRun])
        .programs()
        .network()
        .tool("cdp_call", Destructive, Callers::WRITERS, &[])
        .profiles(&[Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        crate::navigate::permit_files(context)?;
        let mut line = Line::open(context).await?;
        let channel =
            if self.target_id == "browser" { BROWSER.to_owned() } else { line.channel_to(&self.target_id).await? };
        line.deadline = line.deadline.min(Instant::now() + Duration::from_millis(self.timeout_ms.into()));
        Output::record(line.call(&channel, &self.method, self.params.into()).await?)
    }
}
