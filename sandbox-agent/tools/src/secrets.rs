//! The sandbox's half of `agentws secret` on a cluster. No model can call these.

use agentws_proto::tool::{Effect, Outcome, Output, Scope, Spec, Tool, Toolbox};
use agentws_sandbox_core::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.unlisted::<SetSecret>().unlisted::<ListSecrets>().unlisted::<DeleteSecret>();
}

const fn spec(name: &'static str, effect: Effect) -> Spec {
    Spec { name, scopes: &[Scope::SecretsUse], effect, open_world: false, starts_programs: false, profiles: &[] }
}

fn names(context: &Context) -> Outcome {
    Output::record(json!({"secrets": context.own_secrets().names()?}))
}

/// Store one of the user's own secrets.
#[derive(Deserialize, JsonSchema)]
struct SetSecret {
    /// Its name.
    name: String,
    /// Its value.
    value: String,
}

impl Tool for SetSecret {
    type Context = Context;
    const SPEC: Spec = spec("set_secret", Effect::Overwrites);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.own_secrets().set(&self.name, self.value.as_bytes())).await?;
        Output::record(json!({}))
    }
}

/// List the names of the user's own secrets.
#[derive(Deserialize, JsonSchema)]
struct ListSecrets {}

impl Tool for ListSecrets {
    type Context = Context;
    const SPEC: Spec = spec("list_secrets", Effect::ReadOnly);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(names).await
    }
}

/// Remove one of the user's own secrets.
#[derive(Deserialize, JsonSchema)]
struct DeleteSecret {
    /// Its name.
    name: String,
}

impl Tool for DeleteSecret {
    type Context = Context;
    const SPEC: Spec = spec("delete_secret", Effect::Overwrites);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.own_secrets().delete(&self.name)).await?;
        Output::record(json!({}))
    }
}
