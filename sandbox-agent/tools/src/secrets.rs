//! The sandbox's half of `agentws secret` on a cluster. No model can call these.

use agentws_proto::halves::{DeleteSecret, Half, ListSecrets, SetSecret};
use agentws_proto::tool::{Callers, Effect, Outcome, Output, Reach, Scope, Spec, Subject, Tool, Toolbox};
use agentws_sandbox_core::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Set>().add::<List>().add::<Delete>();
}

const fn spec(name: &'static str, effect: Effect, callers: Callers, subject: &'static [Subject]) -> Spec {
    Spec {
        name,
        scopes: &[Scope::SecretsUse],
        effect,
        open_world: false,
        starts_programs: false,
        profiles: &[],
        callers,
        reach: Reach::Itself,
        subject,
    }
}

fn names(context: &Context) -> Outcome {
    Output::record(json!({"secrets": context.own_secrets().names()?}))
}

#[derive(Deserialize, JsonSchema)]
struct Set(SetSecret);

impl Tool for Set {
    type Context = Context;
    const SPEC: Spec = spec(SetSecret::NAME, Effect::Overwrites, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.own_secrets().set(&self.0.name, self.0.value.as_bytes())).await?;
        Output::record(json!({}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct List(ListSecrets);

impl Tool for List {
    type Context = Context;
    const SPEC: Spec = spec(ListSecrets::NAME, Effect::ReadOnly, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(names).await
    }
}

#[derive(Deserialize, JsonSchema)]
struct Delete(DeleteSecret);

impl Tool for Delete {
    type Context = Context;
    const SPEC: Spec = spec(DeleteSecret::NAME, Effect::Overwrites, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.own_secrets().delete(&self.0.name)).await?;
        Output::record(json!({}))
    }
}
