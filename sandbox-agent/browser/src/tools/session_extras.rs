//! The session tools that only the full profile holds.

use std::collections::BTreeMap;

use agentws_sandbox_core::prelude::*;

use super::{BROWSES, Named, WATCHES, number, text_limit};
use crate::action::{Action, Verb};
use crate::cdp::BROWSER;
use crate::outline::View;
use crate::route::{Route, Treatment};
use crate::visit::{DEFAULT_TIMEOUT_SECONDS, Stop};
use crate::{Pool, transfer};

const TRACE_VERSION: u32 = 1;
const UPLOADS: Needs = Needs::scopes(&[Scope::BrowserUse, Scope::WorkspaceRead]).programs().network();
const SAVES: Needs =
    Needs::scopes(&[Scope::BrowserUse, Scope::WorkspaceRead, Scope::WorkspaceWrite]).programs().network();

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<List>().add::<Upload>().add::<Download>().add::<Popup>();
    tools.add::<AddRoute>().add::<ImportStorage>().add::<Trace>();
}

/// List the open browser sessions.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<Context> for List {
    const SPEC: Spec = WATCHES.tool("browser_session_list", ReadOnly, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let sessions = context.family::<Pool>().named().into_iter().map(|(id, session)| {
            let state = session.state.borrow();
            json!({
                "session_id": id,
                "url": state.url(),
                "tabs": state.tabs.len(),
                "crashed": state.lost.is_some(),
                "created_at_unix": session.created_at_unix,
                "idle_seconds": session.idle_time().as_secs(),
            })
        });
        Output::record(json!({"sessions": sessions.collect::<Vec<_>>()}))
    }
}

/// Put files of the workspace in a page's file field.
#[derive(Deserialize, JsonSchema)]
struct Upload {
    #[serde(flatten)]
    session: Named,
    /// CSS for the field, or for its label.
    selector: String,
    /// Their paths.
    files: Vec<String>,
}

impl Tool<Context> for Upload {
    const SPEC: Spec = UPLOADS.tool("browser_session_upload", Destructive, Callers::WRITERS, about::SESSION);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let upload =
            Action { action: Verb::Upload, selector: Some(self.selector), values: self.files, ..Action::default() };
        let mut visit = self.session.visit_intact(context, DEFAULT_TIMEOUT_SECONDS).await?;
        visit.interact(&[upload], View { only_changes: true, ..View::within(text_limit()) }).await
    }
}

/// Do an action, and save the download that it starts.
#[derive(Deserialize, JsonSchema)]
struct Download {
    #[serde(flatten)]
    session: Named,
    /// What starts the download.
    action: Action,
    /// The file to write.
    destination: String,
}

impl Tool<Context> for Download {
    const SPEC: Spec = SAVES.tool("browser_session_download", Destructive, Callers::WRITERS, about::SESSION);

    async fn run(self, context: &Context) -> Outcome {
        let visit = self.session.visit_intact(context, 0).await?;
        Output::record(visit.perform(&Action { destination: Some(self.destination), ..self.action }).await?)
    }
}

/// Do an action that opens a pop-up, and get the pop-up's outline. It is the session's page until it closes.
#[derive(Deserialize, JsonSchema)]
struct Popup {
    #[serde(flatten)]
    session: Named,
    /// What opens the pop-up.
    action: Action,
    /// How long to wait in all.
    #[serde(default = "number::<DEFAULT_TIMEOUT_SECONDS>")]
    timeout_seconds: u32,
}

impl Tool<Context> for Popup {
    const SPEC: Spec = BROWSES.tool("browser_session_popup", Destructive, Callers::WRITERS, about::SESSION);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let mut visit = self.session.visit_intact(context, self.timeout_seconds).await?;
        let tabs = visit.read(|state| state.tabs.len());
        visit.perform(&self.action).await?;
        let opened = visit.wait_for(visit.until, |state| state.tabs.len() > tabs).await;
        if matches!(opened, Err(Stop::Late)) {
            bail!("The action was done, but it opened no pop-up. browser_session_inspect shows the page.");
        }
        visit.settle().await.ok();
        visit.outline(View::within(text_limit())).await
    }
}

/// Block or answer a session's requests from now on. The newest matching rule decides.
#[derive(Deserialize, JsonSchema)]
struct AddRoute {
    #[serde(flatten)]
    session: Named,
    /// A part of the URL, or all of it with * for anything.
    url_pattern: String,
    /// `continue` lets them through again.
    #[serde(default)]
    action: Treatment,
    /// The answer's body.
    fulfill_body: Option<String>,
    /// The answer's status.
    #[schemars(range(min = 200, max = 599))]
    status: Option<u16>,
}

impl Tool<Context> for AddRoute {
    const SPEC: Spec = BROWSES.tool("browser_session_route", Ensures, Callers::WRITERS, about::SESSION);

    async fn run(self, context: &Context) -> Outcome {
        let rule = json!({"url_pattern": self.url_pattern, "action": self.action});
        let status = self.status.unwrap_or(200);
        let body = self.fulfill_body.unwrap_or_default();
        let visit = self.session.visit(context).await?;
        let added = visit.add_route(Route { pattern: self.url_pattern, treatment: self.action, status, body }).await;
        visit.record(added.map(|()| rule), Map::new())
    }
}

/// Set storage and cookies for a session's page. Reload it afterwards.
#[derive(Deserialize, JsonSchema)]
struct ImportStorage {
    #[serde(flatten)]
    session: Named,
    /// Values by key.
    #[serde(default)]
    local_storage: BTreeMap<String, String>,
    /// Values by key.
    #[serde(default)]
    session_storage: BTreeMap<String, String>,
    /// As browser_storage_state gives them. A name and a value are enough.
    #[serde(default)]
    cookies: Vec<Map<String, Value>>,
}

impl Tool<Context> for ImportStorage {
    const SPEC: Spec = BROWSES.tool("browser_session_import_storage", Overwrites, Callers::WRITERS, about::SESSION);

    async fn run(mut self, context: &Context) -> Outcome {
        let visit = self.session.visit(context).await?;
        for cookie in self.cookies.iter_mut().filter(|cookie| !cookie.contains_key("domain")) {
            cookie.entry("url").or_insert_with(|| visit.url().into());
            cookie.entry("path").or_insert_with(|| "/".into());
        }
        let cookies = json!({"cookies": self.cookies, "browserContextId": visit.session.context_id});
        visit.command(BROWSER, "Storage.setCookies", cookies).await?;
        let pairs = |storage: &BTreeMap<_, _>| json!(storage.iter().collect::<Vec<_>>());
        let input =
            json!({"local_storage": pairs(&self.local_storage), "session_storage": pairs(&self.session_storage)});
        let stored = visit.ask_page("store", input).await;
        let keys = json!({
            "local_storage_keys": self.local_storage.keys().collect::<Vec<_>>(),
            "session_storage_keys": self.session_storage.keys().collect::<Vec<_>>(),
            "cookie_count": self.cookies.len(),
        });
        visit.record(stored.map(|_| keys), Map::new())
    }
}

/// Save a session's actions, console messages and requests so far, with their times, as a JSON file.
#[derive(Deserialize, JsonSchema)]
struct Trace {
    #[serde(flatten)]
    session: Named,
    /// The file to write.
    destination: String,
}

impl Tool<Context> for Trace {
    const SPEC: Spec = SAVES.tool("browser_session_trace", Overwrites, Callers::WRITERS, about::SESSION);

    async fn run(self, context: &Context) -> Outcome {
        let place = transfer::destination(context, &self.destination)?;
        let visit = self.session.visit(context).await?;
        let trace = visit.read(|state| {
            json!({
                "version": TRACE_VERSION,
                "created_at_unix": visit.session.created_at_unix,
                "url": state.url(),
                "events": state.journal.entries,
                "requests": state.journal.requests,
            })
        });
        visit.finish(Output::record(transfer::save(context, place, format!("{trace:#}\n").into_bytes()).await?))
    }
}
