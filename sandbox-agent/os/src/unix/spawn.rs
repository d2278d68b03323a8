//! Starting a program in a session of its own.
//!
//! The standard library can only do that by forking, which copies the agent's page tables for every command, so this
//! calls `posix_spawn` itself.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_short};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, WaitStatus, test_kill_process_group, waitpid};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{procfs, pty};
use crate::{Spawned, Wiring, may_start_programs};

pub use tokio::net::unix::pipe::{Receiver as Output, Sender as Input, pipe};

#[cfg(target_os = "linux")]
const SETSID: c_int = libc::POSIX_SPAWN_SETSID as c_int;
#[cfg(target_os = "macos")]
const SETSID: c_int = 0x0400;

/// The leader of a session and of a process group. It stays a zombie until [`Child::wait`] returns.
pub struct Child {
    pid: Pid,
    exits: Signal,
}

impl Child {
    pub fn id(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    /// Whether its process group has living members. Ask just after [`Child::wait`], before its number can be reused.
    pub fn has_survivors(&self) -> bool {
        // A signal is the cheap test, but it also finds a child that has ended and was never waited for.
        test_kill_process_group(self.pid).is_ok()
            && (procfs::require().is_err() || procfs::processes().any(|process| process.group == Some(self.pid)))
    }

    /// The exit code, which is 128 and the number of the signal if one ended it. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<i32> {
        loop {
            self.exits.recv().await;
            if let Some((_, status)) = waitpid(Some(self.pid), WaitOptions::NOHANG)? {
                return Ok(exit_code(status));
            }
        }
    }
}

pub(super) fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0))
}

/// Starts `program` as the leader of a new session.
pub fn spawn<'a>(
    program: &Path,
    arguments: &[OsString],
    environment: impl Iterator<Item = (&'a OsStr, &'a OsStr)>,
    folder: &Path,
    wiring: Wiring,
) -> io::Result<Spawned> {
    may_start_programs()?;
    let words = std::iter::once(program.as_os_str()).chain(arguments.iter().map(OsString::as_os_str));
    let words = words.map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let variables = environment.map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let variables = variables.collect::<Result<Vec<_>, _>>()?;
    let folder = CString::new(folder.as_os_str().as_bytes())?;

    // All that can fail comes before the start, so that no child is left with nobody to reap it.
    let exits = signal(SignalKind::child())?;
    let (stdin, stdout, stderr, ends) = match wiring {
        Wiring::Pipes { stdin } => {
            let (stdout, stdout_end) = output_pipe()?;
            let (stderr, stderr_end) = output_pipe()?;
            let (stdin, stdin_end) = stdin.then(input_pipe).transpose()?.unzip();
            let stdin_end = stdin_end.unwrap_or_else(|| End::Open(c"/dev/null".into(), libc::O_RDONLY));
            (stdin, stdout, Some(stderr), [stdin_end, stdout_end, stderr_end])
        }
        Wiring::Terminal(size) => {
            let (input, output, path) = pty::open(size)?;
            // The first terminal that a session's leader opens becomes its controlling one.
            (Some(input), output, None, [End::Open(path, libc::O_RDWR), End::LikeStdin, End::LikeStdin])
        }
    };

    let mut actions = Owned::new(libc::posix_spawn_file_actions_init, libc::posix_spawn_file_actions_destroy)?;
    let mut attributes = Owned::new(libc::posix_spawnattr_init, libc::posix_spawnattr_destroy)?;
    let actions = actions.as_ptr();
    let attributes = attributes.as_ptr();
    let flags = SETSID | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
    let argv = pointers(&words);
    let envp = pointers(&variables);
    let mut pid = 0;
    // SAFETY: `actions` and `attributes` are initialised, and their owners live to the end of this function, as do the
    // descriptors and the NUL-terminated strings. Both lists end with a null pointer.
    unsafe {
        for (number, end) in (0..).zip(&ends) {
            check(match end {
                End::Pipe(end) => libc::posix_spawn_file_actions_adddup2(actions, end.as_raw_fd(), number),
                End::Open(path, mode) => {
                    libc::posix_spawn_file_actions_addopen(actions, number, path.as_ptr(), *mode, 0)
                }
                End::LikeStdin => libc::posix_spawn_file_actions_adddup2(actions, 0, number),
            })?;
        }
        check(libc::posix_spawn_file_actions_addchdir_np(actions, folder.as_ptr()))?;
        // Rust ignores SIGPIPE, and a child that inherited that would not stop when its reader does.
        check(libc::posix_spawnattr_setsigdefault(attributes, &signal_set(libc::sigfillset)))?;
        check(libc::posix_spawnattr_setsigmask(attributes, &signal_set(libc::sigemptyset)))?;
        check(libc::posix_spawnattr_setflags(attributes, flags as c_short))?;
        check(libc::posix_spawn(&mut pid, argv[0], actions, attributes, argv.as_ptr(), envp.as_ptr()))?;
    }
    let pid = Pid::from_raw(pid).ok_or_else(|| io::Error::other("the system gave no process id"))?;
    Ok(Spawned { child: Child { pid, exits }, stdin, stdout, stderr })
}

/// Keeps from children whatever the agent's own parent left open. Landlock would not stop a write through it.
pub fn withhold_inherited_descriptors() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<c_int>().ok());
    for descriptor in numbers.filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
        // SAFETY: this only sets a flag, and fails harmlessly if the descriptor is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Whether any process still has the other end open.
pub fn has_writers(output: &Output) -> bool {
    let mut asked = [PollFd::new(output, PollFlags::IN)];
    poll(&mut asked, Some(&Timespec::default())).is_err() || !asked[0].revents().contains(PollFlags::HUP)
}

/// Writes without asking whether the runtime has seen `input` become ready.
pub fn write_now(input: &Input, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::io::write(input, bytes)?)
}

/// Where one of the child's standard streams comes from.
enum End {
    Pipe(OwnedFd),
    Open(CString, c_int),
    LikeStdin,
}

fn output_pipe() -> io::Result<(Output, End)> {
    let (ours, theirs) = io::pipe()?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    Ok((Output::from_owned_fd_unchecked(ours.into())?, End::Pipe(theirs.into())))
}

fn input_pipe() -> io::Result<(Input, End)> {
    let (theirs, ours) = io::pipe()?;
    Ok((Input::from_owned_fd(ours.into())?, End::Pipe(theirs.into())))
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// A C function that sets up or tears down a `T`.
type Lifecycle<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// `fill` is `sigemptyset` or `sigfillset`.
pub(super) fn signal_set(fill: Lifecycle<libc::sigset_t>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a set is plain numbers, so zeroes are a valid one, and `fill` only writes to it.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// A C object that is torn down on drop. It is boxed because C may keep its address.
struct Owned<T> {
    value: Box<MaybeUninit<T>>,
    destroy: Lifecycle<T>,
}

impl<T> Owned<T> {
    fn new(init: Lifecycle<T>, destroy: Lifecycle<T>) -> io::Result<Self> {
        let mut value = Box::new(MaybeUninit::uninit());
        // SAFETY: `init` takes a pointer to uninitialised room for a `T`.
        check(unsafe { init(value.as_mut_ptr()) })?;
        Ok(Self { value, destroy })
    }

    fn as_ptr(&mut self) -> *mut T {
        self.value.as_mut_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the value, and nothing uses it after this.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}
