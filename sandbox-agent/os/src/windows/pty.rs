//! Pseudo-consoles (ConPTY).

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::AsRawHandle;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use windows_sys::Win32::System::Console::{ENABLE_ECHO_INPUT, GetConsoleMode, SetConsoleMode};

use super::check;
use crate::{Input, Size};

/// A console does not tell whether it gathers lines, so no line is refused.
pub const MAX_LINE_BYTES: usize = usize::MAX;
const CTRL_C: &[u8] = b"\x03";

type Keys = Arc<Mutex<Box<dyn Write + Send>>>;

/// It closes when it is dropped.
pub(super) struct Console {
    master: Mutex<Box<dyn MasterPty + Send>>,
    keys: Keys,
}

impl Console {
    pub(super) fn interrupt(&self) -> io::Result<()> {
        self.keys.try_lock().ok_or(io::ErrorKind::WouldBlock)?.write_all(CTRL_C)
    }
}

struct SharedKeys(Keys);

impl Write for SharedKeys {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}

/// Starts `command` in a new console, which reads `keyboard` and writes to `screen`.
pub(super) fn start(
    command: &Command,
    size: Size,
    mut keyboard: File,
    mut screen: File,
) -> io::Result<(Arc<Console>, Box<dyn Child + Send + Sync>)> {
    let mut builder = CommandBuilder::new(command.get_program());
    builder.args(command.get_args());
    builder.env_clear();
    command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
    if let Some(folder) = command.get_current_dir() {
        builder.cwd(folder);
    }

    let pair = native_pty_system().openpty(dimensions(size)).map_err(io::Error::other)?;
    let mut drawn = pair.master.try_clone_reader().map_err(io::Error::other)?;
    let keys = Arc::new(Mutex::new(pair.master.take_writer().map_err(io::Error::other)?));
    let mut typed = SharedKeys(keys.clone());
    // Its own pipes can only block. Closing it waits until its output has been read, so that goes on regardless.
    thread::Builder::new()
        .spawn(move || io::copy(&mut drawn, &mut screen).or_else(|_| io::copy(&mut drawn, &mut io::sink())))?;
    thread::Builder::new().spawn(move || io::copy(&mut keyboard, &mut typed))?;
    let child = pair.slave.spawn_command(builder).map_err(io::Error::other)?;
    Ok((Arc::new(Console { master: Mutex::new(pair.master), keys }), child))
}

fn dimensions(size: Size) -> PtySize {
    PtySize { rows: size.rows.get(), cols: size.columns.get(), pixel_width: 0, pixel_height: 0 }
}

pub fn resize(terminal: Arc<Input>, size: Size) -> io::Result<()> {
    let console = terminal.console.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
    console.master.lock().resize(dimensions(size)).map_err(io::Error::other)
}

pub fn is_in_line_mode(_: &Input) -> bool {
    false
}

pub fn foreground_group(_: &Input) -> Option<u32> {
    None
}

/// Runs `read` while the console on standard input does not show what is typed.
pub fn without_echo<T>(read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let console = io::stdin().as_raw_handle();
    let mut before = 0;
    // SAFETY: the calls fail for a handle that is no console, and the mode is written to a live number.
    unsafe {
        check(GetConsoleMode(console, &mut before))?;
        check(SetConsoleMode(console, before & !ENABLE_ECHO_INPUT))?;
    }
    let typed = read();
    // SAFETY: as above.
    check(unsafe { SetConsoleMode(console, before) })?;
    typed
}
