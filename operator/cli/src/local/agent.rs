//! Runs the sandbox agent as a child of this process.
//!
//! They talk over a socket pair, which no other process can dial, and whose closing tells the agent to end.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use agentws_proto::Client;
use anyhow::{Context, Result};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::Folders;

/// Time for the agent to end its own children.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Agent {
    arguments: Vec<OsString>,
    running: Mutex<Option<Running>>,
}

struct Running {
    client: Client,
    child: Child,
    boot_id: String,
    /// The client's socket again, to close it while calls still hold clones of the client.
    socket: UnixStream,
}

impl Agent {
    pub fn new(folders: &Folders, writable: &[PathBuf], unrestricted: bool) -> Self {
        let confinement = if unrestricted { "--unrestricted" } else { "--landlock" };
        let mut arguments: Vec<OsString> = ["agent", "serve", "--stdin-socket", confinement].map(Into::into).into();
        let writable = writable.iter().filter(|_| !unrestricted).map(|folder| ("--writable=", folder));
        for (flag, folder) in [("--root=", &folders.root), ("--state-dir=", &folders.state)].into_iter().chain(writable)
        {
            arguments.push([flag.as_ref(), folder.as_os_str()].into_iter().collect());
        }
        Self { arguments, running: Mutex::new(None) }
    }

    /// Starts the agent if it is not running: a command can kill it, and so can a lack of memory.
    pub async fn client(&self) -> Result<Client> {
        let mut running = self.running.lock().await;
        if let Some(Running { client, .. }) = running.as_ref().filter(|running| !running.client.is_closed()) {
            return Ok(client.clone());
        }
        let started = self.start(running.as_mut()).await.context("cannot start the agent")?;
        Ok(running.insert(started).client.clone())
    }

    async fn start(&self, previous: Option<&mut Running>) -> Result<Running> {
        let (socket, agents_end) = UnixStream::pair()?;
        let mut command = Command::new(own_executable()?);
        if let Some(Running { child, boot_id, .. }) = previous {
            let status = tokio::time::timeout(STOP_TIMEOUT, child.wait()).await.ok().and_then(Result::ok);
            command.env("AGENTWS_PREVIOUS_BOOT_ID", boot_id);
            command.envs(
                status.map(|status| ("AGENTWS_PREVIOUS_EXIT", format!("The previous agent ended with {status}."))),
            );
        }
        // This program's log filter is the agent's too, but not its commands'.
        command.env_remove("RUST_LOG").envs(std::env::var_os("RUST_LOG").map(|filter| ("AGENTWS_LOG", filter)));
        let child = command
            .arg0("agentws")
            .args(&self.arguments)
            .stdin(OwnedFd::from(agents_end))
            .stdout(Stdio::null())
            // Out of reach of the terminal's Ctrl-C, so that calls in flight finish first.
            .process_group(0)
            .spawn()?;
        // The command holds the agent's end, which would keep the socket open after the agent has gone.
        drop(command);
        socket.set_nonblocking(true)?;
        let client = Client::connect(tokio::net::UnixStream::from_std(socket.try_clone()?)?).await?;
        let boot_id = client.describe().await?.boot_id;
        Ok(Running { client, child, boot_id, socket })
    }

    pub async fn stop(&self) {
        // If the agent has been killed, it takes a new one to end what that left running.
        self.client().await.ok();
        // Held throughout, so that no second agent starts on the same state meanwhile.
        let mut running = self.running.lock().await;
        let Some(Running { mut child, socket, .. }) = running.take() else { return };
        socket.shutdown(std::net::Shutdown::Both).ok();
        if tokio::time::timeout(STOP_TIMEOUT, child.wait()).await.is_err() {
            child.kill().await.ok();
        }
    }
}

/// On Linux this is the running build even after an upgrade has replaced its file.
fn own_executable() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
