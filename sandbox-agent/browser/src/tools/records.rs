//! The tools that list a page's elements and storage.

use agentws_sandbox_core::prelude::*;

use super::{BROWSES, Named, Opening, number, yes};
use crate::cdp::BROWSER;
use crate::outline::View;
use crate::visit::{Stop, Visit};

/// Those that can be given back to the browser.
const COOKIE_FIELDS: &[&str] = &["name", "value", "domain", "path", "expires", "httpOnly", "secure", "sameSite"];

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Dom>().add::<SessionDom>().add::<Accessibility>().add::<SessionAccessibility>();
    tools.add::<Forms>().add::<Storage>().add::<SessionStorage>();
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Bounds {
    /// Most elements.
    #[serde(default = "number::<250>")]
    #[schemars(range(min = 1, max = 5000))]
    element_limit: u32,
    /// Most characters of each text.
    #[serde(default = "number::<500>")]
    #[schemars(range(min = 1))]
    text_limit: u32,
}

impl Bounds {
    fn view(&self) -> View {
        let max_lines = Some(self.element_limit as usize);
        let max_line_chars = Some(self.text_limit as usize);
        View { max_lines, max_line_chars, ..View::default() }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct DomQuery {
    /// CSS for the elements to list, with all that they hold.
    #[serde(default = "body")]
    selector: String,
    #[serde(flatten)]
    bounds: Bounds,
    /// Whether to give attributes.
    #[serde(default = "yes")]
    include_attributes: bool,
}

fn body() -> String {
    "body".to_owned()
}

#[derive(Deserialize, JsonSchema)]
struct StorageQuery {
    /// Whether to give local storage.
    #[serde(default = "yes")]
    include_local_storage: bool,
    /// Whether to give session storage.
    #[serde(default = "yes")]
    include_session_storage: bool,
    /// Whether to give cookies.
    #[serde(default = "yes")]
    include_cookies: bool,
}

impl StorageQuery {
    async fn answer(&self, visit: &Visit<'_>) -> Result<Value, Stop> {
        let mut state = visit.ask_page("storage", Value::Null).await?;
        let context = json!({"browserContextId": visit.session.context_id});
        state["cookies"] = visit.command(BROWSER, "Storage.getCookies", context).await?["cookies"].take();
        for cookie in state["cookies"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            cookie.retain(|field, _| COOKIE_FIELDS.contains(&field.as_str()));
        }
        if let Some(fields) = state.as_object_mut() {
            fields.retain(|field, _| match field.as_str() {
                "local_storage" => self.include_local_storage,
                "session_storage" => self.include_session_storage,
                "cookies" => self.include_cookies,
                _ => true,
            });
        }
        Ok(state)
    }
}

impl Visit<'_> {
    async fn listing(&self, operation: &str, query: Value) -> Outcome {
        self.record(self.ask_page(operation, query).await, Map::new())
    }
}

/// List a page's elements, hidden ones too, in a throw-away session.
#[derive(Deserialize, JsonSchema)]
struct Dom {
    #[serde(flatten)]
    opening: Opening,
    #[serde(flatten)]
    query: DomQuery,
}

impl Tool<Context> for Dom {
    const SPEC: Spec = BROWSES.tool("browser_dom_snapshot", Adds, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit_unattended(context).await?.listing("dom", json!(self.query)).await
    }
}

/// List the elements of a session's page, hidden ones too.
#[derive(Deserialize, JsonSchema)]
struct SessionDom {
    #[serde(flatten)]
    session: Named,
    #[serde(flatten)]
    query: DomQuery,
}

impl Tool<Context> for SessionDom {
    const SPEC: Spec = BROWSES.tool("browser_session_dom_snapshot", ReadOnly, Callers::WRITERS, about::SESSION);

    async fn run(self, context: &Context) -> Outcome {
        self.session.visit(context).await?.listing("dom", json!(self.query)).await
    }
}

/// Get a page's roles, names and states as an outline, in a throw-away session.
#[derive(Deserialize, JsonSchema)]
struct Accessibility {
    #[serde(flatten)]
    opening: Opening,
    #[serde(flatten)]
    bounds: Bounds,
}

impl Tool<Context> for Accessibility {
    const SPEC: Spec = BROWSES.tool("browser_accessibility_snapshot", Adds, Callers::WRITERS, about::URL);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit_unattended(context).await?.outline(self.bounds.view()).await
    }
}

/// Get the roles, names and states of a session's page as an outline.
#[derive(Deserialize, JsonSchema)]
struct SessionAccessibility {
    #[serde(flatten)]
    session: Named,
    #[serde(flatten)]
    bounds: Bounds,
}

impl Tool<Context> for SessionAccessibility {
    const SPEC: Spec =
        BROWSES.tool("browser_session_accessibility_snapshot", ReadOnly, Callers::WRITERS, about::SESSION);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        self.session.visit(context).await?.outline(self.bounds.view()).await
    }
}

/// List a page's forms and fields, in a throw-away session.
#[derive(Deserialize, JsonSchema)]
struct Forms {
    #[serde(flatten)]
    opening: Opening,
    #[serde(flatten)]
    bounds: Bounds,
}

impl Tool<Context> for Forms {
    const SPEC: Spec = BROWSES.tool("browser_form_snapshot", Adds, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        self.opening.visit_unattended(context).await?.listing("forms", json!(self.bounds)).await
    }
}

/// Get the cookies and storage that a page sets, in a throw-away session.
#[derive(Deserialize, JsonSchema)]
struct Storage {
    #[serde(flatten)]
    opening: Opening,
    #[serde(flatten)]
    query: StorageQuery,
}

impl Tool<Context> for Storage {
    const SPEC: Spec = BROWSES.tool("browser_storage_state", Adds, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        let visit = self.opening.visit_unattended(context).await?;
        visit.record(self.query.answer(&visit).await, Map::new())
    }
}

/// Get a session's cookies and its page's storage, in the form that browser_session_import_storage takes.
#[derive(Deserialize, JsonSchema)]
struct SessionStorage {
    #[serde(flatten)]
    session: Named,
    #[serde(flatten)]
    query: StorageQuery,
}

impl Tool<Context> for SessionStorage {
    const SPEC: Spec = BROWSES.tool("browser_session_storage_state", Ensures, Callers::WRITERS, about::SESSION);

    async fn run(self, context: &Context) -> Outcome {
        let visit = self.session.visit(context).await?;
        visit.record(self.query.answer(&visit).await, Map::new())
    }
}
