//! Small values that are kept by name, in one versioned JSON file of the state folder.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::{fs, io};

use agentws_proto::tool::Failure;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::state::StateFolder;
use crate::{Context, os};

const VERSION: u64 = 1;
const MAX_FILE_BYTES: usize = 1024 * 1024;
const MAX_NAME_BYTES: usize = 81;

/// Values by name. Every method reads the file, since another process may change it.
#[derive(Debug)]
pub struct Named<T> {
    state: StateFolder,
    file: &'static str,
    values: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Named<T> {
    pub(crate) fn new(state: &StateFolder, file: &'static str) -> Self {
        Self { state: state.clone(), file, values: PhantomData }
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.state.path().join(self.file)
    }

    /// All of them.
    pub fn read(&self) -> Result<BTreeMap<String, T>, Failure> {
        let bytes = match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            read => read.map_err(|error| self.failure(error))?,
        };
        // The parser's own message is left out, since it may quote a value.
        let damaged = || self.failure("it is damaged. Repair or delete it");
        let stored: Value = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        match stored["version"].as_u64() {
            Some(VERSION) => Deserialize::deserialize(&stored["entries"]).map_err(|_| damaged()),
            Some(newer) if newer > VERSION => Err(self.failure("a newer agentws wrote it. Run that version")),
            _ => Err(damaged()),
        }
    }

    /// Changes them all at once, or not at all. Blocks.
    pub fn change<R>(&self, change: impl FnOnce(&mut BTreeMap<String, T>) -> Result<R, Failure>) -> Result<R, Failure> {
        let lock = os::create_private_file(&self.path().with_extension("lock"));
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(|error| self.failure(error))?;
        let mut entries = self.read()?;
        let changed = change(&mut entries)?;
        let contents = format!("{}\n", json!({"version": VERSION, "entries": entries}));
        if contents.len() > MAX_FILE_BYTES {
            return Err(self.failure(format!("it would pass its limit of {MAX_FILE_BYTES} bytes. Delete an entry")));
        }
        self.state.store(self.file, contents.as_bytes()).map_err(|error| self.failure(error))?;
        Ok(changed)
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::new(format!("Cannot use {}: {cause}.", self.path().display()))
    }
}

impl Context {
    /// A family's own values, in a file of the state folder.
    pub fn named<T: Serialize + DeserializeOwned>(&self, file: &'static str) -> Named<T> {
        Named::new(&self.sandbox.state, file)
    }

    /// Where a family that keeps a file of its own format has it. File tools cannot reach it.
    pub fn state_path(&self, name: &'static str) -> PathBuf {
        self.sandbox.state.path().join(name)
    }
}

/// Fails unless `name` is one that a caller may give to something. `argument` is where they gave it.
pub fn check_name(argument: &str, name: &str) -> Result<(), Failure> {
    let is_valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    is_valid.then_some(()).ok_or_else(|| {
        Failure::new(format!(
            "`{argument}` must be 1 to {MAX_NAME_BYTES} letters, digits, `_`, `.` and `-`, and start with a letter or a digit."
        ))
    })
}

/// The failure for a name that is not among `known`.
pub fn unknown(noun: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Failure {
    let known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let choices =
        if known.is_empty() { "There are none".to_owned() } else { format!("There are: {}", known.join(", ")) };
    Failure::new(format!("There is no {noun} `{name}`. {choices}."))
}
