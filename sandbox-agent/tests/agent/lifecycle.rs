//! Starting, stopping, installing, and being process 1.

use std::fs;
use std::process::Command;

use agentws_proto::CallError;
use serde_json::json;

use crate::harness::{Agent, BINARY, Site, assert_has, can_unshare, is_alive, refusal, request};

const FIRST_PROCESS: &[&str] = &["unshare", "-rpf", "--mount-proc", "--kill-child"];

#[test]
fn bad_settings_stop_start_up_with_their_cause() {
    let site = Site::new();
    let serve = || {
        let mut command = site.serve(&[]);
        command.arg("--stdin-socket");
        command
    };
    assert_has(refusal(serve().env("MAX_READ_BYTES", "1MB")), "MAX_READ_BYTES must be a whole number");
    assert_has(refusal(serve().env("AGENTWS_EXTRA_CA_FILE", "missing.pem")), "missing.pem");
    assert_has(refusal(&mut serve()), "needs a Unix socket");
    assert_has(refusal(&mut site.serve(&[])), "--stdin-socket");
    assert_has(refusal(site.serve(&[]).args(["--port", "0", "--tls-dir", "outside"])), "ca.crt");

    fs::write(site.path("home/.state/format"), "2\n").unwrap();
    assert_has(refusal(&mut serve()), "has format 2");
    assert_eq!(fs::read(site.path("home/.state/format")).unwrap(), b"2\n");
}

#[test]
fn install_makes_a_copy_that_runs() {
    let site = Site::new();
    let copy = site.path("outside/bin/agent");
    assert!(Command::new(BINARY).arg("install").arg(&copy).status().unwrap().success());
    let version = Command::new(&copy).arg("--version").output().unwrap().stdout;
    assert_has(String::from_utf8(version).unwrap(), env!("CARGO_PKG_VERSION"));
    assert_has(refusal(Command::new(BINARY).arg("install").arg(site.path("outside"))), "cannot copy");
}

#[tokio::test]
async fn closing_the_socket_ends_the_agent_and_its_children() {
    let mut agent = Agent::start().await;
    agent.stdout("setsid sleep 600 & echo $! >> pids").await;
    agent.launch("trap '' TERM; echo $$ >> pids; sleep 600").await;
    let pids = agent.pids(2).await;
    agent.socket.close();
    assert!(agent.process.exit().await.success());
    assert!(!pids.into_iter().any(is_alive));
}

#[tokio::test]
async fn on_sigterm_calls_in_flight_are_answered_and_new_ones_do_not_start() {
    let mut agent = Agent::start().await;
    let (ended, refused) = tokio::join!(agent.run("echo begun; echo $$ > pids; sleep 600"), async {
        agent.pids(1).await;
        agent.process.terminate();
        loop {
            if let Err(error) = agent.client.call(request("list_files", json!({})), |_| {}).await {
                break error;
            }
        }
    });
    assert!(matches!(&refused, CallError::NotStarted(reason) if reason.contains("shutting down")), "{refused:?}");
    assert_eq!((&ended["stdout"], &ended["exit_code"]), (&json!("begun\n"), &json!(143)));
    assert!(agent.process.exit().await.success());
}

#[tokio::test]
async fn as_process_one_it_reaps_orphans_and_passes_signals_on() {
    if !can_unshare(FIRST_PROCESS) {
        return;
    }
    let mut agent = Agent::through(FIRST_PROCESS).await;
    // An orphan that nobody reaps stays in /proc for ever.
    let orphans = "for i in {1..200}; do (sleep 0.1 & echo $! >> pids); done
        for pid in $(cat pids); do while [ -e /proc/$pid ]; do sleep 0.02; done; done; exit 5";
    assert_eq!(agent.run(orphans).await["exit_code"], 5);

    agent.stdout("kill -TERM 1").await;
    assert!(agent.process.exit().await.success());
}

#[tokio::test]
async fn as_process_one_it_exits_with_the_agents_code() {
    if !can_unshare(FIRST_PROCESS) {
        return;
    }
    let mut agent = Agent::through(FIRST_PROCESS).await;
    let crash = agent.client.call(request("run_command", json!({"command": "kill -KILL $PPID"})), |_| {}).await;
    assert!(matches!(crash, Err(CallError::Interrupted(_))), "{crash:?}");
    assert_eq!(agent.process.exit().await.code(), Some(137));
}
