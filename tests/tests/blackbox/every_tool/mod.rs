//! Every tool, called over MCP: once as it is meant to be, and then with wrong and extreme arguments.

mod predecessors;
mod stage;
mod sweep;
mod tour;

use std::collections::BTreeSet;
use std::path::Path;

use agentws_tests::repository;
use tour::Tour;

macro_rules! tours {
    ($($name:ident),*) => {
        const TOURS: &[&str] = &[$(stringify!($name)),*];
        $(mod $name {
            #[tokio::test]
            async fn each_call_has_its_effect() {
                super::Tour::load(stringify!($name)).check().await;
            }

            #[tokio::test]
            async fn no_argument_crashes_or_hangs_a_tool() {
                super::sweep::sweep(&super::Tour::load(stringify!($name))).await;
            }
        })*
    };
}

tours!(files, processes, projects, git, packages, network, browser, notes);

fn published_tools() -> BTreeSet<String> {
    let schemas = std::fs::read_dir(repository().join("tests/schemas")).unwrap();
    schemas.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect()
}

/// Without white space, so that a call is found however it is laid out.
fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap().split_whitespace().collect(),
    }
}

/// Those that need an engine or a cluster are called by the tests that have one.
#[test]
fn every_tool_is_in_a_tour_or_has_a_test_that_needs_its_success() {
    let toured: BTreeSet<_> = TOURS.iter().flat_map(|name| Tour::load(name).tools()).collect();
    let tests = ["tests/tests", "e2e/tests"].map(|folder| sources(&repository().join(folder))).concat();
    let is_called = |tool: &String| ["record", "text"].iter().any(|how| tests.contains(&format!(".{how}(\"{tool}\"")));
    let untested: Vec<_> =
        published_tools().into_iter().filter(|tool| !toured.contains(tool) && !is_called(tool)).collect();
    assert_eq!(untested, [""; 0]);
}
