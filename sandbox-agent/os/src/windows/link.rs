//! How a program and the agent that it starts talk: over a pipe, which no other process can join.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::{Child, Command};
use windows_sys::Win32::System::Pipes::DisconnectNamedPipe;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::named_pipe::{self, Use};

/// The parent's end again, to close it while others still hold the stream.
pub struct Link(OwnedHandle);

impl Link {
    /// This tells the agent to end.
    pub fn close(&self) {
        // SAFETY: the handle is open.
        unsafe { DisconnectNamedPipe(self.0.as_raw_handle()) };
    }
}

/// Starts this program again, with the other end of the returned stream as its standard input.
pub fn start_linked(
    prepare: impl FnOnce(&mut Command),
) -> io::Result<(Child, Link, impl AsyncRead + AsyncWrite + Send + Unpin + 'static)> {
    let (ours, theirs) = named_pipe::pair(Use::Watched)?;
    let mut command = Command::new(std::env::current_exe()?);
    prepare(&mut command);
    // With a hidden console of its own it is out of reach of Ctrl-C, so that calls in flight finish first.
    let mut child =
        command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::piped()).creation_flags(CREATE_NO_WINDOW).spawn()?;
    if let Some(mut log) = child.stderr.take() {
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::stderr()).await });
    }
    Ok((child, Link(ours.try_clone()?), named_pipe::watch(ours)?))
}

/// Takes the pipe that is standard input.
pub fn take_stdin_socket() -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
    named_pipe::watch(io::stdin().as_handle().try_clone_to_owned()?)
}
