//! Today's program on what a release has stored. See `tests/fixtures/released`.

mod access_records;
mod credentials;
mod state;

use std::path::{Path, PathBuf};
use std::process::Command;

use agentws_tests::{Local, LocalBuilder, repository};
use serde_json::Value;

/// Records hold absolute paths, so the home folder must be where it was when they were written.
const HOME: &str = "/tmp/agentws-released";
const STATE: &str = ".local/share/agentws/state";
const WORKSPACE: &str = ".local/share/agentws/workspace";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/released/0.1.0").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// An id or a credential that the released `agentws local` gave out, by its JSON pointer.
fn issued(pointer: &str) -> String {
    read_json(&fixture("local/issued.json")).pointer(pointer).unwrap().as_str().unwrap().to_owned()
}

/// `agentws local` on its own copy of the released home folder, which it alone sees at [`HOME`].
fn released_local() -> LocalBuilder {
    let builder = Local::builder();
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--gzip", "--same-permissions", "--no-same-owner", "--touch", "--file"]);
    let unpacked = tar.arg(fixture("local/home.tar.gz")).current_dir(builder.home()).output().unwrap();
    assert!(unpacked.status.success(), "{unpacked:?}");
    let mount = r#"mkdir -p "$HOME" && mount --bind . "$HOME" && exec "$@""#;
    let builder = builder.args(["--profile", "full"]).env("HOME", HOME);
    builder.through(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"])
}

#[track_caller]
fn assert_has(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "{part:?} is not in: {whole}");
}
