//! Reading, changing, searching and restoring files.

mod edit;
mod history;
mod inspect;
mod list;
mod manage;
mod patch;
mod read;
mod search;
mod views;

use agentws_proto::tool::Profile::{Reviewed, Semantic};
use agentws_proto::tool::{Callers, Effect, Failure, Profile, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::paths::Place;

/// Kept free in a result for the lines that say what it holds and how to go on.
const FOOTER_BYTES: usize = 400;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    read::register(tools);
    edit::register(tools);
    tools.add::<patch::ApplyPatch>();
    tools.add::<list::ListFiles>().add::<list::ListDirectory>();
    tools.add::<list::Tree>().alias::<list::Tree>("get_repo_tree", &[Reviewed]);
    search::register(tools);
    tools.add::<inspect::StatPath>().alias::<inspect::StatPath>("get_file_info", &[Semantic]);
    tools.add::<inspect::FileHash>().add::<inspect::ReadSymlink>().add::<inspect::DiffFiles>();
    manage::register(tools);
    history::register(tools);
    views::register(tools);
}

/// A tool that only reads files.
const fn reads(
    name: &'static str,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec { scopes: &[Scope::WorkspaceRead], ..writes(name, Effect::ReadOnly, profiles, callers, subject) }
}

/// A tool that changes files, and does nothing else.
const fn writes(
    name: &'static str,
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    let scopes = &[Scope::WorkspaceRead, Scope::WorkspaceWrite];
    Spec {
        name,
        scopes,
        effect,
        open_world: false,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}

/// Where a file that is to be written lies.
pub(crate) fn resolve_file(context: &Context, path: &str) -> Result<Place, Failure> {
    let place = context.resolve(path)?;
    if path.ends_with(std::path::is_separator) {
        return Err(Failure::new(format!("`{place}/` names a folder. Add the name of the file to write.")));
    }
    Ok(place)
}

/// As in "1 line" and "2 lines".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
