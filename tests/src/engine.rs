//! A real Docker engine of the tests' own: see `tests/fixtures/docker-engine`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

use tempfile::TempDir;

use crate::{is_possible, repository};

const NEEDS: &str = "for program in dockerd docker docker-compose docker-registry busybox ip; do
  PATH=$PATH:/usr/sbin command -v $program || exit; done; unshare --pid --fork --mount --net true";

/// Ends when dropped.
pub struct Engine {
    script: Child,
    folder: TempDir,
}

impl Engine {
    /// The engine of all the tests that are running. Where none can run there is nothing, and the test is left out.
    pub fn shared() -> Option<Arc<Self>> {
        static SHARED: Mutex<Weak<Engine>> = Mutex::new(Weak::new());
        let can_run = Command::new("sh").args(["-c", NEEDS]).output().unwrap().status.success();
        if !is_possible(can_run, "root, and the Docker programs that tests/run installs") {
            return None;
        }
        let mut shared = SHARED.lock().unwrap();
        let engine = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&engine);
        Some(engine)
    }

    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new(repository().join("tests/fixtures/docker-engine"));
        command.arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        let said = BufReader::new(script.stdout.take().unwrap()).lines().next();
        assert!(said.is_some(), "the engine did not start: {}", std::fs::read_to_string(log).unwrap());
        Self { script, folder }
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("docker.sock")
    }

    /// For `DOCKER_HOST`.
    pub fn host(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    /// A `DOCKER_CONFIG` that is signed in to the engine's registry.
    pub fn signed_in(&self) -> PathBuf {
        self.folder.path().join("client")
    }

    /// What the `docker` program prints. It must succeed.
    pub fn docker(&self, arguments: &[&str]) -> String {
        let mut docker = Command::new("docker");
        docker.args(["--host", &self.host()]).args(arguments).env("DOCKER_CONFIG", self.signed_in());
        let output = docker.env_remove("DOCKER_CONTEXT").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.script.wait().unwrap();
    }
}
