//! Every tool, the gateway's and the agent's, and which of them this install offers to models and in the console.

use std::collections::HashMap;

use agentws_proto::tool::{ConsoleUse, Definition, Failure, FailureKind, Profile, Reach, Scopes, Spec, cut_middle};

use crate::listing;

/// Clients cut or refuse longer lists, often in silence. `full` is for those that do not.
const DEFAULT_MAX_TOOLS: usize = 100;
/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const MIN_SIMILARITY: f64 = 0.6;
const MAX_NAME_BYTES: usize = 128;

/// Which tools to publish: the profile, plus `include`, minus `exclude`.
#[derive(Clone, Debug)]
pub struct Selection {
    pub profile: Profile,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// 0 for no limit.
    pub max_tools: Option<usize>,
    /// Without one, what needs it is still accepted, but not listed.
    pub has_cluster: bool,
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
    /// Set if it is published.
    listed: Option<rmcp::model::Tool>,
    is_excluded: bool,
}

pub struct Catalogue {
    pub(crate) profile: Profile,
    has_cluster: bool,
    entries: Vec<Entry>,
    positions: HashMap<&'static str, usize>,
    /// Of the published tools.
    reaches: Vec<Reach>,
}

impl Catalogue {
    pub(crate) fn select(
        own: Vec<Definition>,
        sandbox: Vec<Definition>,
        selection: &Selection,
    ) -> Result<Self, SelectionError> {
        let own = own.into_iter().map(|tool| (tool, RunsIn::Gateway));
        let sandbox = sandbox.into_iter().map(|tool| (tool.with_workspace_argument(), RunsIn::Sandbox));
        let mut catalogue = Self {
            profile: selection.profile,
            has_cluster: selection.has_cluster,
            entries: vec![],
            positions: [].into(),
            reaches: vec![],
        };
        for (definition, runs_in) in own.chain(sandbox) {
            let definition = if definition.spec().callers.models { definition.with_cwd_argument() } else { definition };
            let name = definition.name();
            let is_named = |names: &[String]| names.iter().any(|other| other == name);
            let is_excluded = is_named(&selection.exclude);
            let is_published = (definition.is_in(selection.profile) || is_named(&selection.include)) && !is_excluded;
            catalogue.reaches.extend(is_published.then_some(definition.spec().reach));
            let earlier = catalogue.positions.insert(name, catalogue.entries.len());
            assert!(earlier.is_none(), "the gateway and the agent both own `{name}`");
            let listed = is_published.then(|| listing::listed(&definition, selection.has_cluster));
            catalogue.entries.push(Entry { definition, runs_in, listed, is_excluded });
        }
        catalogue.check(selection)?;
        Ok(catalogue)
    }

    fn check(&self, selection: &Selection) -> Result<(), SelectionError> {
        let specs = self.entries.iter().map(|entry| entry.definition.spec());
        let known: Vec<_> = specs.filter(|spec| spec.callers.models).map(|spec| spec.name).collect();
        for (setting, names) in [("MCP_TOOL_INCLUDE", &selection.include), ("MCP_TOOL_EXCLUDE", &selection.exclude)] {
            if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
                let suggestion = suggest(name, known.into_iter());
                return Err(SelectionError::UnknownTool { setting, name: name.clone(), suggestion });
            }
        }
        let limit =
            selection.max_tools.unwrap_or(if selection.profile == Profile::Full { 0 } else { DEFAULT_MAX_TOOLS });
        match self.listed(Scopes::all()).count() {
            0 => Err(SelectionError::Empty(selection.profile)),
            count if limit != 0 && count > limit => Err(SelectionError::TooMany { count, limit }),
            _ => Ok(()),
        }
    }

    /// The published tools that someone with `scopes` can call, as MCP lists them, always in the same order.
    pub fn listed(&self, scopes: Scopes) -> impl Iterator<Item = &rmcp::model::Tool> {
        self.visible_to(scopes).map(|(_, listed)| listed)
    }

    pub(crate) fn visible_to(&self, scopes: Scopes) -> impl Iterator<Item = (&Entry, &rmcp::model::Tool)> {
        let usable = self.usable_with(scopes).filter(|entry| self.has_cluster || !entry.definition.needs_cluster());
        usable.filter_map(|entry| Some((entry, entry.listed.as_ref()?)))
    }

    /// The console's tools that someone with `scopes` can call, by name.
    pub fn console_tools(&self, scopes: Scopes) -> Vec<&'static str> {
        let usable = self.usable_with(scopes).filter_map(|entry| self.in_console(entry.definition.name()));
        let mut names: Vec<_> = usable.map(|spec| spec.name).collect();
        names.sort_unstable();
        names
    }

    fn usable_with(&self, scopes: Scopes) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.definition.scopes().without(scopes).is_empty())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.positions.get(name).map(|position| &self.entries[*position])
    }

    pub(crate) fn published(&self, name: &str) -> Option<&Entry> {
        self.get(name).filter(|entry| entry.listed.is_some())
    }

    /// A tool as MCP lists it, if it is published.
    pub fn listing(&self, name: &str) -> Option<&rmcp::model::Tool> {
        self.get(name)?.listed.as_ref()
    }

    /// A profile is chosen for a model's sake too, so a person gets some tools that it leaves out.
    pub fn in_console(&self, name: &str) -> Option<&Spec> {
        let entry = self.get(name).filter(|entry| !entry.is_excluded && entry.definition.alias_of().is_none())?;
        let spec = entry.definition.spec();
        match spec.callers.console {
            ConsoleUse::Never => None,
            ConsoleUse::Action(reaches) | ConsoleUse::View(reaches, _) | ConsoleUse::Input(reaches) => {
                (entry.listed.is_some() || self.opens_any(reaches)).then_some(spec)
            }
        }
    }

    pub(crate) fn opens_any(&self, reaches: &[Reach]) -> bool {
        reaches.iter().any(|reach| self.reaches.contains(reach))
    }

    /// Published or not.
    pub(crate) fn tools_that_reach(&self, reaches: &[Reach]) -> Vec<&'static str> {
        let tools = self.entries.iter().map(|entry| &entry.definition).filter(|tool| tool.alias_of().is_none());
        tools.filter(|tool| reaches.contains(&tool.spec().reach)).map(Definition::name).collect()
    }

    /// What a call is counted as. A name that a client made up must not become a metric's label.
    pub(crate) fn label(&self, name: &str) -> &'static str {
        self.get(name).map_or("unknown", |entry| entry.definition.name())
    }

    /// A failure and not a protocol error, which many clients keep from the model that could mend the name.
    pub(crate) fn unknown(&self, name: &str, scopes: Scopes) -> Failure {
        let name = cut_middle(name.to_owned(), MAX_NAME_BYTES);
        let suggestion = suggest(&name, self.visible_to(scopes).map(|(entry, _)| entry.definition.name()));
        let cause = format!("This server has no tool `{name}`; tools/list shows those it has.{suggestion}");
        Failure::of(FailureKind::NotFound, cause)
    }
}

/// A sentence that offers the known name nearest to `wanted`, with a leading space; or nothing.
fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    known
        .map(|name| (strsim::normalized_damerau_levenshtein(wanted, name), name))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, name)| format!(" Did you mean `{name}`?"))
        .unwrap_or_default()
}
