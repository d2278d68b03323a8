//! What to run, and starting it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentws_proto::tool::Failure;

use super::BaseEnvironment;
use crate::os;
use crate::paths::Place;

/// A program with its arguments.
#[derive(Clone, Debug)]
pub enum Program {
    /// A command line for the shell: bash if there is one, else sh.
    Shell(String),
    /// A program that is looked up in `PATH` unless it is a path, and arguments that no shell sees.
    Direct {
        /// Its name or path.
        name: String,
        /// Its arguments.
        arguments: Vec<OsString>,
    },
}

/// All that is needed to start a job.
#[derive(Clone, Debug)]
pub struct Launch {
    /// What to run.
    pub program: Program,
    /// The folder to run it in.
    pub folder: Place,
    /// Variables on top of the sandbox's own.
    pub environment: BTreeMap<String, String>,
    /// Its whole input. Without any it reads `/dev/null`, since some programs search an empty pipe instead of files.
    pub stdin: Option<Vec<u8>>,
    /// When to end it and all that it has started. See [`Limits::command_timeout`](crate::Limits::command_timeout).
    pub timeout: Option<Duration>,
}

impl Launch {
    pub(super) fn spawn(&self, id: &str, base: &BaseEnvironment) -> Result<os::Spawned, Failure> {
        if let Some(name) = self.environment.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(Failure::new(format!("{name:?} cannot be the name of an environment variable.")));
        }
        let mut variables: BTreeMap<&OsStr, &OsStr> = base.variables().collect();
        variables.extend(self.environment.iter().map(|(name, value)| (OsStr::new(name), OsStr::new(value))));
        variables.insert(OsStr::new("PWD"), self.folder.path().as_os_str());
        variables.insert(OsStr::new(os::MARK_VARIABLE), OsStr::new(id));
        let (program, arguments) = match &self.program {
            Program::Shell(line) => base.shell_command(line),
            Program::Direct { name, arguments } => {
                let search_path = variables.get(OsStr::new("PATH")).copied().unwrap_or_default();
                (self.locate(name, search_path)?, arguments.clone())
            }
        };
        os::spawn(&program, &arguments, variables.into_iter(), self.folder.path(), self.stdin.is_some()).map_err(
            |error| {
                Failure::new(match error.kind() {
                    ErrorKind::ArgumentListTooLong => "The command or a variable is too long for the system. \
                         Put the long part in a file, or pass it as `stdin`."
                        .to_owned(),
                    ErrorKind::InvalidInput => "A command and its variables cannot hold a NUL character.".to_owned(),
                    _ => format!("Cannot start {} in `{}`: {error}.", program.display(), self.folder),
                })
            },
        )
    }

    fn locate(&self, name: &str, search_path: &OsStr) -> Result<PathBuf, Failure> {
        if Path::new(name).iter().count() > 1 {
            return Ok(self.folder.path().join(name));
        }
        os::find_program(name, search_path)
            .ok_or_else(|| Failure::new(format!("`{name}` is not in this workspace's PATH. Install it first.")))
    }
}

impl Program {
    /// The start of its command line, to tell jobs apart by.
    pub(super) fn summary(&self) -> String {
        const MAX_CHARS: usize = 60;
        let (Self::Shell(text) | Self::Direct { name: text, .. }) = self;
        text.trim_start().lines().next().unwrap_or_default().chars().take(MAX_CHARS).collect()
    }
}
