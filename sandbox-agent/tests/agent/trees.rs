//! Whole trees as values, and other help for the tests of file tools.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentws_proto::tool::Outcome;
use agentws_proto::v1::PathPolicy;
use serde_json::{Value, json};

use crate::harness::{Agent, request_by};

/// Each entry's mode and contents, as text that a failed assertion can show.
pub type Tree = BTreeMap<PathBuf, String>;

pub fn tree_at(top: &Path) -> Tree {
    let (mut tree, mut waiting) = (Tree::new(), vec![top.to_owned()]);
    while let Some(folder) = waiting.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let held = if metadata.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else if metadata.is_file() {
                fs::read(&path).unwrap().escape_ascii().to_string()
            } else {
                waiting.push(path.clone());
                String::new()
            };
            tree.insert(path.strip_prefix(top).unwrap().to_owned(), format!("{:o} {held}", metadata.mode()));
        }
    }
    tree
}

impl Agent {
    pub fn tree(&self) -> Tree {
        tree_at(&self.path(""))
    }

    pub fn mode(&self, relative: &str) -> u32 {
        self.path(relative).metadata().unwrap().mode() & 0o7777
    }

    /// Ends this agent, and starts another on the same state folder, with a root relative to the site.
    pub async fn restart_in(self, root: &str) -> Self {
        let Self { socket, process, site, .. } = self;
        drop((socket, process));
        let mut command = std::process::Command::new(crate::harness::BINARY);
        command.arg("serve").arg("--root").arg(site.path(root)).arg("--state-dir").arg(site.path("home/.state"));
        Self::spawn(site, command).await
    }

    pub async fn restart(self) -> Self {
        self.restart_in("home/workspace").await
    }

    pub async fn reviewed(&self, tool: &str, arguments: Value) -> Outcome {
        self.send(request_by(tool, arguments, |caller| caller.set_path_policy(PathPolicy::Reviewed))).await
    }

    pub async fn replace(&self, path: &str, old: &str, new: &str) -> String {
        self.text("replace_in_file", json!({"file_path": path, "old_text": old, "new_text": new})).await
    }

    pub async fn patch(&self, patch: &str) -> String {
        self.text("apply_patch", json!({"patch": patch})).await
    }

    pub async fn undo(&self, count: usize) -> String {
        self.text("undo_changes", json!({"count": count})).await
    }
}
