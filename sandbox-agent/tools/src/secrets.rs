//! The sandbox's half of `agentws secret` on a cluster. No model can call these.

use agentws_proto::halves::{DeleteSecret, Half, ListSecrets, SetSecret};
use agentws_sandbox_core::prelude::*;

const SECRETS: Needs = Needs::scopes(&[Scope::SecretsUse]);

pub fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Set>().add::<List>().add::<Delete>();
}

fn names(context: &Context) -> Outcome {
    Output::record(json!({"secrets": context.secrets().own().names()?}))
}

#[derive(Deserialize, JsonSchema)]
struct Set(SetSecret);

impl Tool<Context> for Set {
    const SPEC: Spec = SECRETS.tool(SetSecret::NAME, Overwrites, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.secrets().own().set(&self.0.name, self.0.value.as_bytes())).await?;
        Output::record(json!({}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct List(ListSecrets);

impl Tool<Context> for List {
    const SPEC: Spec = SECRETS.tool(ListSecrets::NAME, ReadOnly, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(names).await
    }
}

#[derive(Deserialize, JsonSchema)]
struct Delete(DeleteSecret);

impl Tool<Context> for Delete {
    const SPEC: Spec = SECRETS.tool(DeleteSecret::NAME, Overwrites, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.secrets().own().delete(&self.0.name)).await?;
        Output::record(json!({}))
    }
}
