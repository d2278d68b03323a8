//! Every tool, called over MCP: once as it is meant to be, and then with wrong and extreme arguments.

mod predecessors;
mod stage;
mod sweep;
mod tour;

use std::collections::BTreeSet;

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

const NOT_TOURED: &[&str] = &[
    // These need a Docker engine.
    "compose_logs compose_restart compose_status",
    "deployment_apply deployment_preflight deployment_rollback deployment_status",
    "worker_build worker_copy worker_exec worker_list worker_logs worker_pull worker_remove worker_run worker_stop",
    // These need a cluster.
    "workspace_delete workspace_fork",
    // These give links, which the tests in `streams` follow.
    "export_file import_file port_preview",
];

fn published_tools() -> BTreeSet<String> {
    let schemas = std::fs::read_dir(repository().join("tests/schemas")).unwrap();
    schemas.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect()
}

/// This says what is swept. That every tool's call succeeds somewhere is checked by `tests/lib/records.sh`.
#[test]
fn every_tool_is_in_a_tour_unless_it_needs_what_a_stage_lacks() {
    let toured: BTreeSet<_> = TOURS.iter().flat_map(|name| Tour::load(name).tools()).collect();
    let published = published_tools();
    let untoured: BTreeSet<_> = published.difference(&toured).map(String::as_str).collect();
    assert_eq!(untoured, NOT_TOURED.iter().flat_map(|names| names.split(' ')).collect());
}
