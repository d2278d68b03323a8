//! The tools that open a page in a throw-away session, do one job and close it.

use agentws_sandbox_core::prelude::*;

use super::{BROWSES, LOG_ENTRIES, Opening, number, text_limit};
use crate::action::Action;
use crate::outline::View;
use crate::perform::check_count;

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools
        .add::<Inspect>()
        .add::<Interact>()
        .add::<Evaluate>()
        .add::<CheckErrors>()
        .add::<Assert>()
        .add::<NetworkTrace>();
}

/// Get a page's outline, in a throw-away session.
#[derive(Deserialize, JsonSchema)]
struct Inspect {
    #[serde(flatten)]
    opening: Opening,
    /// Most bytes of outline.
    #[serde(default = "text_limit")]
    text_limit: usize,
}

impl Tool<Context> for Inspect {
    const SPEC: Spec = BROWSES.tool("browser_inspect", Adds, Callers::WRITERS, about::URL);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit_unattended(context).await?.outline(View::within(self.text_limit)).await
    }
}

/// Open a page in a throw-away session, do actions in order, and get its outline and errors.
#[derive(Deserialize, JsonSchema)]
struct Interact {
    #[serde(flatten)]
    opening: Opening,
    /// Such as {"action":"fill","label":"Name","value":"hi"}.
    actions: Vec<Action>,
    /// Most bytes of outline.
    #[serde(default = "text_limit")]
    text_limit: usize,
}

impl Tool<Context> for Interact {
    const SPEC: Spec = BROWSES.tool("browser_interact", Destructive, Callers::WRITERS, about::URL);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit(context).await?.interact(&self.actions, View::within(self.text_limit)).await
    }
}

/// Run JavaScript in a page, in a throw-away session, and get its result as JSON.
#[derive(Deserialize, JsonSchema)]
struct Evaluate {
    #[serde(flatten)]
    opening: Opening,
    /// An expression, statements or a function. It may await.
    script: String,
}

impl Tool<Context> for Evaluate {
    const SPEC: Spec = BROWSES.tool("browser_evaluate", Destructive, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit_unattended(context).await?.evaluation(None, &self.script).await
    }
}

/// Load a page, and get its console messages, page errors, failed requests and error responses.
#[derive(Deserialize, JsonSchema)]
struct CheckErrors {
    #[serde(flatten)]
    opening: Opening,
}

impl Tool<Context> for CheckErrors {
    const SPEC: Spec = BROWSES.tool("browser_check_errors", Adds, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        let visit = self.opening.visit_unattended(context).await?;
        visit.record(visit.ask_page("about", Value::Null).await, visit.logs(LOG_ENTRIES))
    }
}

/// Load a page, do actions, and check every assertion. `ok` is whether all of them worked.
#[derive(Deserialize, JsonSchema)]
struct Assert {
    #[serde(flatten)]
    opening: Opening,
    /// Such as {"action":"assert_text","text":"Saved"}.
    assertions: Vec<Action>,
    /// What to do first.
    #[serde(default)]
    actions: Vec<Action>,
}

impl Tool<Context> for Assert {
    const SPEC: Spec = BROWSES.tool("browser_assert", Destructive, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        check_count(&self.assertions)?;
        let visit = self.opening.visit(context).await?;
        let performed = visit.perform_all(&self.actions).await?;
        let mut results = Vec::new();
        for (index, assertion) in self.assertions.iter().enumerate().filter(|_| performed.is_ok) {
            let error = visit.perform(assertion).await.err().map(|stop| stop.to_string());
            results
                .push(json!({"index": index, "action": assertion.to_string(), "ok": error.is_none(), "error": error}));
        }
        let mut logs = visit.logs(LOG_ENTRIES);
        logs["ok"] = (performed.is_ok && results.iter().all(|result| result["ok"] == true)).into();
        visit.record(Ok(json!({"actions": performed.account, "assertions": results})), logs)
    }
}

/// Load a page, do actions, and list its requests, each with its status and duration.
#[derive(Deserialize, JsonSchema)]
struct NetworkTrace {
    #[serde(flatten)]
    opening: Opening,
    /// What to do once it has loaded.
    #[serde(default)]
    actions: Vec<Action>,
    /// The newest this many requests.
    #[serde(default = "number::<200>")]
    max_events: u32,
}

impl Tool<Context> for NetworkTrace {
    const SPEC: Spec = BROWSES.tool("browser_network_trace", Destructive, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        let visit = self.opening.visit(context).await?;
        let performed = visit.perform_all(&self.actions).await?;
        visit.await_data().await.ok();
        let mut fields = visit.requests(self.max_events as usize);
        fields["actions"] = performed.account.into();
        let mut logs = visit.logs(LOG_ENTRIES);
        logs["ok"] = (performed.is_ok && logs["ok"] == true).into();
        visit.record(Ok(fields), logs)
    }
}
