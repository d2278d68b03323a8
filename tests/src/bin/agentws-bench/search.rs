//! `regex_search` beside the `rg` program, on the same tree.

use std::process::{Command, Stdio};

use agentws_tests::Mcp;
use serde_json::json;

use crate::measure::{Samples, latencies_of};

const SEARCHES_IN_A_ROUND: usize = 10;
const PATTERN: &str = r"fn handle_\w+_timeout";
const MATCHES: usize = 40;
/// Files of 10 KB in 100 folders.
const MAKE_TREE: &str = r#"rm -rf tree && mkdir tree && cd tree && mkdir -p $(seq 0 99) && awk -v files="$FILES" -v every="$EVERY" 'BEGIN {
  for (n = 0; n < files; n++) {
    file = (n % 100) "/" n ".rs"
    for (line = 0; line < 200; line++) printf "fn step_%04d_%03d(state: &State) -> u32 { %06d }\n", n % 10000, line, n * line % 1000000 > file
    if (n % every == 0) print "fn handle_read_timeout() {}" > file
    close(file)
  }
}'"#;

pub async fn against_rg(ours: &Mcp, files: usize) -> [Samples; 2] {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("FILES={files} EVERY={}; {MAKE_TREE}", files / MATCHES);
    ours.shell(&script).await;
    assert!(Command::new("bash").args(["-c", &script]).current_dir(&folder).status().unwrap().success());
    let search = async || {
        let found = ours.text("regex_search", json!({"pattern": PATTERN, "directory": "tree"})).await;
        assert_eq!(found.lines().count(), MATCHES);
    };
    let rg = async || {
        let mut rg = Command::new("rg");
        rg.args(["--no-config", "--line-number", PATTERN, "tree"]).current_dir(&folder).stdin(Stdio::null());
        assert_eq!(String::from_utf8(rg.output().unwrap().stdout).unwrap().lines().count(), MATCHES);
    };
    latencies_of(SEARCHES_IN_A_ROUND, search, rg).await
}
