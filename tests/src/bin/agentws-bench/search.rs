//! `regex_search` beside the `rg` program, on the same tree.

use std::process::{Command, Stdio};

use agentws_tests::Mcp;
use serde_json::json;

use crate::measure::{Samples, latencies_of};

const SEARCHES_IN_A_ROUND: usize = 10;
const PATTERN: &str = r"fn handle_\w+_timeout";
const MATCHES: usize = 40;
/// 2,000 files of 10 KB in 100 folders, with a match in every fiftieth.
const MAKE_TREE: &str = r#"mkdir -p tree && cd tree && mkdir -p $(seq 0 99) && awk 'BEGIN {
  for (n = 0; n < 2000; n++) {
    file = (n % 100) "/" n ".rs"
    for (line = 0; line < 200; line++) printf "fn step_%04d_%03d(state: &State) -> u32 { %06d }\n", n, line, n * line > file
    if (n % 50 == 0) print "fn handle_read_timeout() {}" > file
    close(file)
  }
}'"#;

pub async fn against_rg(ours: &Mcp) -> [Samples; 2] {
    let folder = tempfile::tempdir().unwrap();
    ours.shell(MAKE_TREE).await;
    assert!(Command::new("bash").args(["-c", MAKE_TREE]).current_dir(&folder).status().unwrap().success());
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
