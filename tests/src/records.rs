//! What tests note down for `tests/lib/records.sh`, which reads it after they have all run.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

/// Returns `is_met`. If it is false, the caller leaves out the rest of its test: that is reported, and fails where
/// `CI` is set. Call it on the test's own thread, which has the test's name.
#[must_use]
#[track_caller]
pub fn is_possible(is_met: bool, need: &str) -> bool {
    if is_met {
        return true;
    }
    assert!(std::env::var_os("CI").is_none(), "this test needs {need}, and CI leaves none out");
    let binary = test_binary();
    let thread = std::thread::current();
    let test = thread.name().unwrap();
    // Not `eprintln!`, since libtest hides what a passing test prints with that.
    std::io::stderr().write_all(format!("LEFT OUT: {binary} {test} needs {need}\n").as_bytes()).unwrap();
    append("left-out", &format!("{binary}\t{test}\t{need}"));
    false
}

pub(crate) fn record_success(tool: &str) {
    static RECORDED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_new = RECORDED.lock().unwrap().insert(tool.to_owned());
    if is_new {
        append("calls", tool);
    }
}

/// Its name without the hash that cargo adds.
fn test_binary() -> String {
    let path = std::env::current_exe().unwrap();
    let file = path.file_stem().unwrap().to_str().unwrap();
    file.rsplit_once('-').map_or(file, |(name, _hash)| name).to_owned()
}

fn append(file: &str, line: &str) {
    let Some(folder) = std::env::var_os("AGENTWS_TEST_RECORDS") else { return };
    let mut file = File::options().create(true).append(true).open(Path::new(&folder).join(file)).unwrap();
    // One write, so that the lines of several threads and processes do not mix.
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}
