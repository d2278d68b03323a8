//! Pseudo-terminals.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, Winsize, tcgetattr, tcgetpgrp, tcsetattr, tcsetwinsize,
};

use crate::{Input, Output, Size};

/// In line mode, the kernel drops what a line has beyond this.
pub const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// Makes a terminal. Returns the agent's end, to write and to read, and the path of the program's end.
pub(super) fn open(size: Size) -> io::Result<(Input, Output, CString)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    rustix::pty::grantpt(&ours)?;
    rustix::pty::unlockpt(&ours)?;
    let path = rustix::pty::ptsname(&ours, Vec::new())?;
    resize(&ours, size)?;
    // Without this, Backspace takes back one byte of a character.
    let mut modes = tcgetattr(&ours)?;
    modes.input_modes |= InputModes::IUTF8;
    tcsetattr(&ours, OptionalActions::Now, &modes)?;
    Ok((Input::from_owned_fd_unchecked(ours.try_clone()?)?, Output::from_owned_fd_unchecked(ours)?, path))
}

pub fn resize(terminal: impl AsFd, size: Size) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows.get(), ws_col: size.columns.get(), ws_xpixel: 0, ws_ypixel: 0 };
    Ok(tcsetwinsize(terminal, size)?)
}

/// Whether the kernel gathers input into lines, as it does unless the program reads each key.
pub fn is_in_line_mode(terminal: &Input) -> bool {
    tcgetattr(terminal).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
}

/// The process group that has the keyboard.
pub fn foreground_group(terminal: &Input) -> Option<u32> {
    Some(tcgetpgrp(terminal).ok()?.as_raw_pid().unsigned_abs())
}

/// Runs `read` while the terminal on standard input does not show what is typed.
pub fn without_echo<T>(read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = tcgetattr(io::stdin())?;
    let mut silent = before.clone();
    silent.local_modes = (before.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(io::stdin(), OptionalActions::Now, &silent)?;
    let typed = read();
    // What was pasted beyond that is thrown away, or the shell would run it.
    tcsetattr(io::stdin(), OptionalActions::Flush, &before)?;
    typed
}
