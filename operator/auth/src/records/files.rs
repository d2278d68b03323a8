//! Records as files in a folder, for one process.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use agentws_keys::write_private;
use agentws_proto::format::Format;
use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Known, Record, Store, StoreError};

pub struct Files {
    folder: PathBuf,
    known: Arc<Known>,
    writing: Mutex<()>,
}

impl Files {
    /// Makes the folder if it is missing, and tells `known` what it holds.
    pub fn open(folder: PathBuf, known: Arc<Known>) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")) {
                known.set(name, Record::from_json(&fs::read_to_string(&path)?));
            }
        }
        Ok(Self { folder, known, writing: Mutex::default() })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    /// A file's text is its version.
    fn read(&self, name: &str) -> Result<Option<String>, StoreError> {
        unless_missing(fs::read_to_string(self.path(name)))
    }
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>, StoreError> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(|error| StoreError(error.to_string())),
    }
}

#[async_trait]
impl Store for Files {
    async fn get(&self, name: &str) -> Result<Option<(Record, String)>, StoreError> {
        Ok(self.read(name)?.and_then(|text| Some((Record::from_json(&text)?, text))))
    }

    async fn put(&self, name: &str, record: &Record, version: Option<String>) -> Result<bool, StoreError> {
        let _writing = self.writing.lock();
        if self.read(name)? != version {
            return Ok(false);
        }
        write_private(&self.path(name), &record.to_json()).map_err(|error| StoreError(error.to_string()))?;
        self.known.set(name, Some(record.clone()));
        Ok(true)
    }

    async fn delete(&self, name: &str) -> Result<(), StoreError> {
        let _writing = self.writing.lock();
        unless_missing(fs::remove_file(self.path(name)))?;
        self.known.set(name, None);
        Ok(())
    }
}
