//! The open project, at which relative paths start.
//!
//! Each caller has one. A conversation begins with its caller's, and from then on has its own, so that opening a
//! project in one chat never moves another. Chats that have no name share the caller's, so the projects that they use are noted.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use agentws_proto::format::Format;
use agentws_proto::v1::Caller;
use parking_lot::Mutex;

use crate::prelude::*;
use crate::state::StateFolder;
use crate::store::{StoredPath, tag};

/// Over all callers. Those that were used longest ago are forgotten.
const MAX_CHOICES: usize = 500;
const MAX_NAMED: usize = 200;
const MAX_NAME_BYTES: usize = 255;
const MAX_USES: usize = 50;
/// A chat that has been quiet for a meal or a meeting still counts.
const IN_USE_SECONDS: u64 = 4 * 3600;
/// A use is saved only this often, so that an ordinary call writes nothing.
const USE_PRECISION_SECONDS: u64 = 300;

/// A project's name without the space around it, if it can be one.
pub fn checked_name(name: &str) -> Result<&str, Failure> {
    let is_valid = |name: &&str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    let invalid = || failure!(Invalid, "A project's name is one line of 1 to {MAX_NAME_BYTES} bytes.");
    Some(name.trim()).filter(is_valid).ok_or_else(invalid)
}

/// Each list has the latest last.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    choices: Vec<Choice>,
    named: Vec<Named>,
    #[serde(default)]
    uses: Vec<Use>,
}

/// A file of any other version is not read, and is replaced by the next change.
impl Format for Saved {
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Choice {
    caller: String,
    conversation: Option<String>,
    /// Nothing for the root.
    path: Option<StoredPath>,
}

#[derive(Serialize, Deserialize)]
struct Named {
    caller: String,
    name: String,
    path: StoredPath,
}

/// When a chat with no name was last in a project.
#[derive(Serialize, Deserialize)]
struct Use {
    caller: String,
    path: StoredPath,
    at: u64,
}

impl Saved {
    fn uses_by<'a>(&'a self, caller: &'a str) -> impl Iterator<Item = &'a Use> {
        self.uses.iter().filter(move |used| used.caller == caller && used.at + IN_USE_SECONDS > now())
    }

    fn note_use(&mut self, caller: &str, path: &Path) {
        self.uses.retain(|used| used.caller != caller || used.path.0 != path);
        self.uses.push(Use { caller: caller.to_owned(), path: StoredPath(path.to_owned()), at: now() });
        self.uses.drain(..self.uses.len().saturating_sub(MAX_USES));
    }

    /// Finds a choice, and marks it as the latest used.
    fn recall(&mut self, caller: &str, conversation: Option<&str>) -> Option<Option<StoredPath>> {
        let is_wanted = |choice: &Choice| choice.caller == caller && choice.conversation.as_deref() == conversation;
        let position = self.choices.iter().rposition(is_wanted)?;
        self.choices[position..].rotate_left(1);
        self.choices.last().map(|choice| choice.path.clone())
    }

    fn choose(&mut self, caller: &str, conversation: Option<String>, path: Option<StoredPath>) {
        self.choices.retain(|choice| choice.caller != caller || choice.conversation != conversation);
        self.choices.push(Choice { caller: caller.to_owned(), conversation, path });
        self.choices.drain(..self.choices.len().saturating_sub(MAX_CHOICES));
    }
}

/// The choices made in one root. Each root has a file of its own, since one state folder can serve several.
pub(crate) struct OpenProjects {
    state: StateFolder,
    root: PathBuf,
    file_name: String,
    saved: Mutex<Saved>,
    /// Held while the file is written, so that an older list never replaces a newer.
    saving: Mutex<()>,
}

impl OpenProjects {
    pub(crate) fn load(state: &StateFolder, root: &Path) -> Self {
        let file_name = format!("projects-{}.json", tag(&[root.as_os_str().as_encoded_bytes()]));
        let saved = fs::read(state.path().join(&file_name)).ok().and_then(|json| Saved::from_json(json).ok());
        Self {
            state: state.clone(),
            root: root.to_owned(),
            file_name,
            saved: Mutex::new(saved.unwrap_or_default()),
            saving: Mutex::new(()),
        }
    }

    fn save_soon(self: &Arc<Self>) -> tokio::task::JoinHandle<()> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || this.save())
    }

    /// A choice that cannot be saved still holds until the agent ends, so a full disk does not stop anyone's work.
    fn save(&self) {
        let _saving = self.saving.lock();
        let json = self.saved.lock().to_json();
        if let Err(error) = self.state.store(&self.file_name, json.as_bytes()) {
            tracing::warn!(%error, "cannot save the open projects");
        }
    }

    /// Returns nothing for the root.
    pub(crate) fn open_for(self: &Arc<Self>, caller: &Caller) -> Option<PathBuf> {
        let key = caller_key(caller);
        let conversation = conversation_key(caller);
        let mut saved = self.saved.lock();
        let callers = saved.recall(&key, None).flatten();
        let path = match conversation.as_deref().map(|conversation| saved.recall(&key, Some(conversation))) {
            None => callers,
            Some(Some(own)) => own,
            Some(None) => {
                saved.choose(&key, conversation, callers.clone());
                self.save_soon();
                callers
            }
        };
        path.map(|path| path.0)
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

pub(crate) fn caller_key(caller: &Caller) -> String {
    tag(&[caller.issuer.as_bytes(), caller.subject.as_bytes()])
}

fn conversation_key(caller: &Caller) -> Option<String> {
    (!caller.conversation.is_empty()).then(|| tag(&[caller.conversation.as_bytes()]))
}

pub struct Project {
    pub name: String,
    /// Where it was when they opened it.
    pub path: PathBuf,
}

pub struct Projects<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) all: &'a Arc<OpenProjects>,
}

impl Projects<'_> {
    /// The projects that the caller has opened and not closed, the latest first.
    pub fn opened(&self) -> Vec<Project> {
        let key = caller_key(self.caller);
        let saved = self.all.saved.lock();
        let own = saved.named.iter().rev().filter(|named| named.caller == key);
        own.map(|named| Project { name: named.name.clone(), path: named.path.0.clone() }).collect()
    }

    /// The projects that the caller's chats with no name may be working in.
    pub fn in_use(&self) -> Vec<PathBuf> {
        let caller = caller_key(self.caller);
        let mut paths: Vec<_> = self.all.saved.lock().uses_by(&caller).map(|used| used.path.0.clone()).collect();
        paths.retain(|path| path.is_dir());
        paths
    }

    /// The root counts only when it is opened, since every chat begins there.
    pub fn note_use(&self, project: &Path) {
        let caller = caller_key(self.caller);
        let mut saved = self.all.saved.lock();
        let is_noted =
            saved.uses_by(&caller).any(|used| used.path.0 == project && used.at + USE_PRECISION_SECONDS > now());
        if !is_noted && project != self.all.root {
            saved.note_use(&caller, project);
            self.all.save_soon();
        }
    }

    /// Makes `folder` the open project from the next call on. `name` passes to it from any project that had it.
    pub async fn open(&self, folder: &Place, name: String) {
        let caller = caller_key(self.caller);
        let path = StoredPath(folder.path().to_owned());
        {
            let saved = &mut *self.all.saved.lock();
            // Whoever opens it, this moves the chats that have no name.
            if self.caller.is_unnamed_chat || saved.uses_by(&caller).next().is_some() {
                saved.note_use(&caller, folder.path());
            }
            saved.choose(&caller, None, Some(path.clone()));
            saved.choose(&caller, conversation_key(self.caller), Some(path.clone()));
            saved.named.retain(|named| named.caller != caller || (named.name != name && named.path != path));
            saved.named.push(Named { caller, name, path });
            saved.named.drain(..saved.named.len().saturating_sub(MAX_NAMED));
        }
        self.all.save_soon().await.ok();
    }

    /// Forgets a project. If it is open, the root takes its place, except in the caller's other conversations.
    pub async fn close(&self, project: Project) {
        let caller = caller_key(self.caller);
        let conversation = conversation_key(self.caller);
        let path = StoredPath(project.path);
        self.all.saved.lock().named.retain(|named| named.caller != caller || named.path != path);
        self.all.saved.lock().uses.retain(|used| used.caller != caller || used.path != path);
        for choice in &mut self.all.saved.lock().choices {
            if choice.caller == caller && (choice.conversation.is_none() || choice.conversation == conversation) {
                choice.path.take_if(|open| *open == path);
            }
        }
        self.all.save_soon().await.ok();
    }
}
