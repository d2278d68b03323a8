//! Attached machines: the real `agentws attach`, against two replicas.

mod network;
mod owners;
mod replicas;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use agentws_api::{Identity, Machine};
use agentws_e2e::{Cluster, Mcp, eventually, setting, unique};
use agentws_tests::Person;
use serde_json::{Value, json};

use crate::people::on_both;

/// Every machine has this name, whoever attaches it.
const NAME: &str = "laptop";

fn workspace_of(cluster: &Cluster, subject: &str) -> String {
    let workspace = Machine::workspace_name(&Identity::new(setting("AGENTWS_E2E_ISSUER"), subject), NAME);
    cluster.remove_later("agentworkspace", &workspace);
    workspace
}

fn root(person: &Person) -> PathBuf {
    person.home().join("code")
}

fn attach(person: &Person, options: &[&str]) -> Command {
    let mut command =
        person.command(&["attach", &setting("AGENTWS_URL"), "--allow-http", "--no-browser", "--name", NAME]);
    command.arg("--root").arg(root(person)).args(options);
    command
}

/// A running `agentws attach`.
struct Attached {
    child: Child,
    log: PathBuf,
}

impl Attached {
    fn start(person: &Person, mut command: Command) -> Self {
        let log = person.home().join(unique("log"));
        Self { child: command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap(), log }
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    async fn says(&self, words: &str) {
        eventually(words, async || self.log().contains(words).then_some(())).await;
    }

    /// What it said, once it has failed.
    async fn refusal(mut self) -> String {
        assert!(!eventually("it to end", async || self.child.try_wait().unwrap()).await.success());
        self.log()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("agentws attach said:\n{}", self.log());
        }
        // Its agent then ends by itself, with its processes.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn there(mut arguments: Value) -> Value {
    arguments["workspace"] = NAME.into();
    arguments
}

async fn await_online(cluster: &Cluster, owner: &Mcp) {
    let answers = async |owner: &Mcp| !owner.call("list_files", there(json!({}))).await.is_error;
    on_both(cluster, "the machine to answer", owner, answers).await;
}

async fn await_refusal(cluster: &Cluster, caller: &Mcp, words: &str) {
    let is_refused = async |caller: &Mcp| {
        let result = caller.call("list_files", there(json!({}))).await;
        result.is_error && result.text.contains(words)
    };
    on_both(cluster, words, caller, is_refused).await;
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in: {}", text.as_ref());
}
