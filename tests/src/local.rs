//! Runs the real `agentws local` in a temporary folder.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::Mcp;

/// The binary that was built with this test, with none of the caller's settings.
pub fn agentws() -> Command {
    let test = std::env::current_exe().unwrap();
    let binary = test.ancestors().skip(1).take(2).map(|folder| folder.join("agentws")).find(|path| path.is_file());
    let mut command = Command::new(binary.expect("build the agentws binary first, with `cargo build --workspace`"));
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH")).stdin(Stdio::null());
    command
}

pub struct LocalBuilder {
    command: Command,
    home: Arc<TempDir>,
}

impl LocalBuilder {
    fn new(home: Arc<TempDir>) -> Self {
        let mut command = agentws();
        command.arg("local").env("HOME", home.path()).env("AGENTWS_LISTEN", "127.0.0.1:0").current_dir(home.path());
        Self { command, home }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it as the last arguments of another program.
    pub fn through(mut self, wrapper: &[&str]) -> Self {
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).arg(self.command.get_program()).args(self.command.get_args());
        command.env_clear().envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.home.path()).stdin(Stdio::null());
        self.command = command;
        self
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Puts a file in the home folder, which is also where `agentws` starts.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    pub fn start(self) -> Local {
        self.launch().unwrap_or_else(|log| panic!("agentws local did not start: {log}"))
    }

    /// What it says when it must refuse to start.
    pub fn refusal(self) -> String {
        self.launch().err().expect("agentws local started, but should have refused")
    }

    fn launch(mut self) -> Result<Local, String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut child = self.command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut welcome = String::new();
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            welcome += &(line.unwrap() + "\n");
            if welcome.ends_with("to stop.\n") {
                return Ok(Local { child, home: self.home, log, welcome });
            }
        }
        assert!(!child.wait().unwrap().success(), "agentws local ended with success before it served");
        Err(std::fs::read_to_string(log.path()).unwrap())
    }
}

/// Stops when dropped.
pub struct Local {
    child: Child,
    home: Arc<TempDir>,
    log: tempfile::NamedTempFile,
    /// What it printed at start-up.
    pub welcome: String,
}

impl Local {
    /// With the defaults, on a free port.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> LocalBuilder {
        // Not under the temporary folder, where commands may always write, so that confinement can be seen.
        Self::builder_in(std::env::current_exe().unwrap().parent().unwrap())
    }

    /// With a new home folder in `parent`.
    pub fn builder_in(parent: &Path) -> LocalBuilder {
        LocalBuilder::new(Arc::new(tempfile::Builder::new().prefix("home-").tempdir_in(parent).unwrap()))
    }

    /// Stops it, and prepares another with the same home folder.
    pub fn restart(self) -> LocalBuilder {
        LocalBuilder::new(self.home.clone())
    }

    /// The value on the start-up line with this label.
    pub fn printed(&self, label: &str) -> Option<&str> {
        self.welcome.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(": "))
    }

    pub fn url(&self) -> &str {
        self.printed("URL").unwrap()
    }

    /// A client with the printed token.
    pub fn mcp(&self) -> Mcp {
        self.mcp_with(self.printed("Token").unwrap())
    }

    pub fn mcp_with(&self, token: &str) -> Mcp {
        Mcp::new(self.url()).with_token(token)
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// A path under the root.
    pub fn path(&self, relative: &str) -> PathBuf {
        Path::new(self.printed("Root").unwrap()).join(relative)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends `signal` unless it has ended already, and waits for it to end.
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.stop(Signal::TERM);
        if std::thread::panicking() {
            eprintln!("agentws local logged:\n{}", self.log());
        }
    }
}
