//! Windows 10 1809 and later: PowerShell, job objects, ConPTY and the service manager.
#![allow(unsafe_code)]

pub(super) mod files;
pub(super) mod host;
pub(super) mod init;
mod job;
pub(super) mod link;
mod named_pipe;
pub(super) mod piped;
pub(super) mod procfs;
pub(super) mod pty;
pub(super) mod signal;
pub(super) mod spawn;
pub(super) mod tree;

use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

/// For a call that returns 0 when it fails.
fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` is what a call that makes a handle has just returned, and nothing else owns it.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is valid, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
