//! The first process of a container inherits every orphan, and must reap it.
//!
//! That takes a process of its own: beside the agent's waits for its children, it would steal their exit statuses.
#![allow(unsafe_code)]

use std::io;
use std::process::ExitCode;

use rustix::process::{Pid, WaitOptions, wait};

use super::spawn::{exit_code, signal_set};

/// Returns nothing in the process that should go on to be the agent.
///
/// As process 1 it forks first. The parent reaps orphans, passes signals on, and returns the agent's exit code.
/// Call it before any thread is started.
pub fn become_init_if_first() -> io::Result<Option<ExitCode>> {
    if std::process::id() != 1 {
        return Ok(None);
    }
    let all = signal_set(libc::sigfillset);
    let mut before = signal_set(libc::sigemptyset);
    // SAFETY: both sets are initialised. There is one thread, so the child of the fork may do anything.
    let forked = unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        libc::fork()
    };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(agent) = Pid::from_raw(forked) else {
        // SAFETY: the set is initialised, and the old one is not asked for.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
        return Ok(None);
    };
    loop {
        let mut signal = 0;
        // SAFETY: both pointers are to live values of the right types.
        if unsafe { libc::sigwait(&all, &mut signal) } == 0 && signal != libc::SIGCHLD {
            // SAFETY: `kill` takes plain numbers, and the agent is not yet reaped, so its number is still its own.
            unsafe { libc::kill(forked, signal) };
        }
        while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
            if ended == agent {
                return Ok(Some(u8::try_from(exit_code(status)).map_or(ExitCode::FAILURE, ExitCode::from)));
            }
        }
    }
}

/// Runs `main`. systemd and launchd ask nothing more of a service.
pub fn run_as_service_if_asked(main: fn() -> ExitCode) -> ExitCode {
    main()
}
