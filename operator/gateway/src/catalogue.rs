//! The tools that an install publishes: the gateway's and the agent's, narrowed by a profile.

use std::collections::HashMap;

use agentws_proto::tool::{Definition, Profile, Scopes, Toolbox, WORKSPACE_ARGUMENT};

use crate::{console, listing, tools};

/// Clients cut or refuse longer lists, often in silence. `full` is for those that do not.
const DEFAULT_MAX_TOOLS: usize = 100;
/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const MIN_SIMILARITY: f64 = 0.6;

/// Which tools to publish: the profile, plus `include`, minus `exclude`.
#[derive(Clone, Debug)]
pub struct Selection {
    pub profile: Profile,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// 0 for no limit.
    pub max_tools: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("{setting} names `{name}`, which is not a tool.{suggestion}")]
    UnknownTool { setting: &'static str, name: String, suggestion: String },
    #[error("the profile `{0}` leaves no tools to publish; choose another, or add some with MCP_TOOL_INCLUDE")]
    Empty(Profile),
    #[error(
        "{count} tools are selected, but MCP_MAX_EXPOSED_TOOLS allows {limit}; choose a smaller profile, \
         use MCP_TOOL_EXCLUDE, or raise the limit (0 turns it off)"
    )]
    TooMany { count: usize, limit: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunsIn {
    Gateway,
    Sandbox,
}

pub(crate) struct Entry {
    pub definition: Definition,
    pub runs_in: RunsIn,
    pub listed: rmcp::model::Tool,
}

impl Entry {
    pub fn is_about_a_workspace(&self) -> bool {
        self.listed.input_schema.get("properties").is_some_and(|fields| fields.get(WORKSPACE_ARGUMENT).is_some())
    }
}

pub struct Catalogue {
    pub(crate) profile: Profile,
    pub(crate) own_tools: Toolbox<tools::Context>,
    /// All that the agent has, published or not, for the gateway's own tools to call.
    pub(crate) sandbox_tools: HashMap<&'static str, Definition>,
    /// What the console may call, published or not.
    pub(crate) console_tools: HashMap<&'static str, Entry>,
    entries: Vec<Entry>,
    positions: HashMap<&'static str, usize>,
}

impl Catalogue {
    /// `sandbox_tools` comes from this build of the agent, never from a running sandbox.
    pub fn new(sandbox_tools: Vec<Definition>, selection: &Selection) -> Result<Self, SelectionError> {
        let own_tools = tools::toolbox();
        let own = own_tools.definitions().iter().map(|definition| (definition.clone(), RunsIn::Gateway));
        let remote = sandbox_tools.iter().map(|tool| (tool.clone().with_workspace_argument(), RunsIn::Sandbox));
        let all: Vec<_> = own.chain(remote).collect();
        let mut tools: Vec<_> = all.iter().filter(|(definition, _)| definition.is_listed()).cloned().collect();

        for (setting, names) in [("MCP_TOOL_INCLUDE", &selection.include), ("MCP_TOOL_EXCLUDE", &selection.exclude)] {
            let known = || tools.iter().map(|(definition, _)| definition.name());
            if let Some(name) = names.iter().find(|name| !known().any(|tool| tool == *name)) {
                let suggestion = suggest(name, known());
                return Err(SelectionError::UnknownTool { setting, name: name.clone(), suggestion });
            }
        }
        tools.retain(|(definition, _)| {
            let is_named = |names: &[String]| names.iter().any(|name| name == definition.name());
            (definition.is_in(selection.profile) || is_named(&selection.include)) && !is_named(&selection.exclude)
        });
        let limit =
            selection.max_tools.unwrap_or(if selection.profile == Profile::Full { 0 } else { DEFAULT_MAX_TOOLS });
        match tools.len() {
            0 => return Err(SelectionError::Empty(selection.profile)),
            count if limit != 0 && count > limit => return Err(SelectionError::TooMany { count, limit }),
            _ => {}
        }

        let mut positions = HashMap::new();
        let mut entries = Vec::new();
        for (definition, runs_in) in tools {
            let earlier = positions.insert(definition.name(), entries.len());
            assert!(earlier.is_none(), "the gateway and the agent both own `{}`", definition.name());
            entries.push(Entry { listed: listing::listed(&definition), definition, runs_in });
        }
        let console_tools = console::allowed(all, |name| positions.contains_key(name), &selection.exclude);
        let sandbox_tools = sandbox_tools.into_iter().map(|tool| (tool.name(), tool)).collect();
        Ok(Self { profile: selection.profile, own_tools, sandbox_tools, console_tools, entries, positions })
    }

    /// Every tool, as MCP lists it.
    pub fn listed(&self) -> impl Iterator<Item = &rmcp::model::Tool> {
        self.entries.iter().map(|entry| &entry.listed)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.positions.get(name).map(|position| &self.entries[*position])
    }

    /// What a call is counted as. A name that a client made up must not become a metric's label.
    pub(crate) fn label(&self, name: &str) -> &'static str {
        self.get(name).map_or("unknown", |entry| entry.definition.name())
    }

    /// The tools that someone with `scopes` can call, always in the same order.
    pub(crate) fn visible_to(&self, scopes: Scopes) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.definition.scopes().without(scopes).is_empty())
    }
}

/// A sentence that offers the known name nearest to `wanted`, with a leading space; or nothing.
pub(crate) fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    known
        .map(|name| (strsim::normalized_damerau_levenshtein(wanted, name), name))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, name)| format!(" Did you mean `{name}`?"))
        .unwrap_or_default()
}
