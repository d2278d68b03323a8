//! The Docker tools, on a real engine that the tests start. No workspace here can find any other.

mod compose;
mod files;
mod images;
mod workers;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use agentws_tests::{Engine, Local, LocalBuilder, Mcp, eventually};
use serde_json::{Value, json};

/// A workspace with every tool. It is a client of itself.
struct Shop {
    mcp: Mcp,
    local: Local,
    engine: Arc<Engine>,
}

impl Deref for Shop {
    type Target = Mcp;

    fn deref(&self) -> &Mcp {
        &self.mcp
    }
}

impl Shop {
    fn open() -> Option<Self> {
        Self::with(|builder| builder)
    }

    fn with(change: impl FnOnce(LocalBuilder) -> LocalBuilder) -> Option<Self> {
        let engine = Engine::shared()?;
        let local = change(Local::builder().args(["--profile", "full"]).env("DOCKER_HOST", engine.host())).start();
        Some(Self { mcp: local.mcp(), local, engine })
    }

    fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.local.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.local.path(path), contents).unwrap();
    }

    fn get(&self, path: &str) -> String {
        std::fs::read_to_string(self.local.path(path)).unwrap()
    }

    /// Runs a script in a new worker, to its end.
    async fn run(&self, script: &str, mut arguments: Value) -> Value {
        arguments["argv"] = json!(["sh", "-c", script]);
        arguments.as_object_mut().unwrap().entry("image").or_insert("base".into());
        self.ended(self.record("worker_run", arguments).await).await
    }

    /// Starts a worker that stays, and returns its name.
    async fn idle_worker(&self) -> String {
        let started = self.run("exec sleep 600", json!({"detach": true})).await;
        started["container"].as_str().unwrap().to_owned()
    }

    async fn exec(&self, container: &str, script: &str) -> Value {
        self.ended(self.record("worker_exec", json!({"container": container, "argv": ["sh", "-c", script]})).await)
            .await
    }

    /// The result itself, or if it has a handle, what that gives in the end.
    async fn ended(&self, result: Value) -> Value {
        let Some(id) = result["process_id"].as_str() else { return result };
        eventually("the job to end", async || {
            let later = self.record("get_process_output", json!({"process_id": id, "wait_seconds": 30})).await;
            (later["running"] == false).then_some(later)
        })
        .await
    }

    async fn await_text(&self, process_id: &Value, text: &str) {
        eventually(text, async || {
            let wait = json!({"process_id": process_id, "wait_for_text": text});
            (self.record("get_process_output", wait).await["matched"] == true).then_some(())
        })
        .await;
    }

    async fn workers(&self) -> Vec<Value> {
        self.record("worker_list", json!({})).await["containers"].as_array().unwrap().clone()
    }
}

/// A name that no other test gives to anything on the engine.
fn unique(name: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{name}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
fn assert_has(whole: impl ToString, part: &str) {
    assert!(whole.to_string().contains(part), "expected {part:?} in {}", whole.to_string());
}

#[tokio::test]
async fn with_no_engine_the_error_says_how_to_get_one() {
    let folder = tempfile::tempdir().unwrap();
    let (absent, dead) = (folder.path().join("absent.sock"), folder.path().join("dead.sock"));
    drop(std::os::unix::net::UnixListener::bind(&dead).unwrap());
    for (socket, cause) in [(absent, "no such socket"), (dead, "refused")] {
        let host = format!("unix://{}", socket.display());
        let local = Local::builder().args(["--profile", "full"]).env("DOCKER_HOST", &host).start();
        std::fs::write(local.path("compose.yaml"), "services: {}").unwrap();
        for (tool, arguments) in [("worker_run", json!({"image": "base"})), ("deployment_preflight", json!({}))] {
            let failure = local.mcp().failure(tool, arguments).await;
            for part in [&format!("no Docker engine at {host}"), cause, "install and start Docker"] {
                assert_has(&failure, part);
            }
        }
    }
}

#[tokio::test]
async fn the_engine_is_the_machines_or_that_of_the_users_docker_context() {
    let Some(engine) = Engine::shared() else { return };
    let config = tempfile::tempdir().unwrap();
    let docker = |arguments: &[&str]| {
        let mut docker = std::process::Command::new("docker");
        docker.env_remove("DOCKER_HOST").env("DOCKER_CONFIG", config.path());
        assert!(docker.arg("context").args(arguments).output().unwrap().status.success());
    };
    docker(&["create", "desktop", "--docker", &format!("host={}", engine.host())]);
    docker(&["use", "desktop"]);
    for (variable, value, socket_name) in [
        ("DOCKER_CONFIG", config.path().as_os_str(), "other.sock"),
        ("DOCKER_CONTEXT", "default".as_ref(), "docker.sock"),
    ] {
        // In a /var/run of its own, the usual socket is this engine's or nobody's.
        let script = format!(r#"mount -t tmpfs none /var/run && ln -s "$0" /var/run/{socket_name} && exec "$@""#);
        let wrapper = ["unshare", "--mount", "sh", "-c", &script, &engine.socket().display().to_string()];
        let local = Local::builder().args(["--profile", "full"]).env(variable, value).through(&wrapper).start();
        let name = unique("found");
        local.mcp().record("worker_run", json!({"image": "base", "name": name, "remove": false})).await;
        assert_eq!(engine.docker(&["inspect", "--format", "{{.State.Status}}", &name]), "exited");
    }
}
