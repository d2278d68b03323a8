//! Files that pass between the workspace and a page.

use agentws_sandbox_core::hash;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::transaction::MAX_FILE_BYTES;

use crate::action::{Action, Locator};
use crate::session::{Download, State};
use crate::visit::{Stop, Visit, require};

/// Where a file is to be saved, if the caller may write there.
pub(crate) fn destination(context: &Context, path: &str) -> Result<Place, Failure> {
    require(context, &[Scope::WorkspaceRead, Scope::WorkspaceWrite], "Saving")?;
    let place = context.resolve(path)?;
    if path.ends_with(std::path::is_separator) {
        bail!("`{place}/` names a folder. Add a name for the file.");
    }
    Ok(place)
}

/// Returns the record that tells of the file.
pub(crate) async fn save(context: &Context, place: Place, bytes: Vec<u8>) -> Result<Value, Failure> {
    let saving = context.transact(vec![place.clone()], move |transaction| {
        let saved = json!({"path": place.to_string(), "size_bytes": bytes.len(), "sha256": hash::sha256(&bytes)});
        transaction.file(&place)?.write(bytes);
        Ok(saved)
    });
    let mut done = saving.await?;
    if let Some(warning) = done.warning {
        done.value["warning"] = warning.into();
    }
    Ok(done.value)
}

impl Visit<'_> {
    pub(crate) async fn upload(&self, locator: &Locator, paths: &[String]) -> Result<(), Stop> {
        require(self.context, &[Scope::WorkspaceRead], "An upload")?;
        let mut files = Vec::new();
        for path in paths {
            let place = self.context.resolve(path)?;
            place.open_file().map_err(|error| place.failure("upload", &error))?;
            files.push(place.path().to_string_lossy().into_owned());
        }
        let found = self.step(locator, "upload", files.len().into()).await?;
        let field = self.run_own(&found.frame, format!("agentws.element({})", found.facts["ref"]), false).await?;
        let params = json!({"objectId": field["objectId"], "files": files});
        self.command(&found.frame.channel, "DOM.setFileInputFiles", params).await.map(drop)
    }

    /// Does an action, and saves the download that it starts.
    pub(crate) async fn download(&self, action: &Action, path: &str) -> Result<Value, Stop> {
        let place = destination(self.context, path)?;
        let earlier: Vec<_> = self.read(|state| state.downloads.iter().map(|known| known.guid.clone()).collect());
        let started = |state: &State| state.downloads.iter().find(|known| !earlier.contains(&known.guid)).cloned();
        self.act(action).await?;
        match self.wait_for(self.until, |state| started(state).is_some_and(|new| new.is_complete.is_some())).await {
            Ok(()) | Err(Stop::Late) => {}
            Err(stop) => return Err(stop),
        }
        let problem = match self.read(started) {
            Some(Download { guid, suggested_filename, is_complete: Some(true) }) => {
                let file = self.session.download_folder.join(guid);
                let reading = self.context.blocking(move |_| {
                    let bytes = std::fs::read(&file).and_then(|bytes| std::fs::remove_file(&file).map(|()| bytes));
                    bytes.map_err(|error| failure!("the download cannot be read: {error}"))
                });
                let mut saved = save(self.context, place, reading.await?).await?;
                saved["suggested_filename"] = suggested_filename.into();
                return Ok(saved);
            }
            Some(Download { is_complete: Some(false), .. }) => {
                format!("the download broke off, or is over {} MiB", MAX_FILE_BYTES >> 20)
            }
            Some(_) => "the download did not finish in time".to_owned(),
            None => "the action was done, but it started no download".to_owned(),
        };
        Err(Stop::Failed(format!("{problem}, so `{place}` was not written")))
    }
}
