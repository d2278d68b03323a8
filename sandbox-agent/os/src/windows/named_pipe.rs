//! Pipes that the runtime can wait on. Windows' anonymous ones can only block.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{IntoRawHandle, OwnedHandle};
use std::{io, ptr};

use tokio::net::windows::named_pipe::NamedPipeClient;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX,
};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::own;

const BUFFER_BYTES: u32 = 64 * 1024;

/// How the other end is to be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Blocking,
    Watched,
}

/// Our end, for [`watch`], and the other. The pipe has room for one client, so once this returns nobody else can join.
pub(super) fn pair(theirs: Use) -> io::Result<(OwnedHandle, File)> {
    let name = format!(r"\\.\pipe\agentws-{}-{:016x}", std::process::id(), getrandom::u64().map_err(io::Error::other)?);
    let wide: Vec<_> = name.encode_utf16().chain([0]).collect();
    let access = PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE | FILE_FLAG_OVERLAPPED;
    // SAFETY: the name is terminated, and the handle is new.
    let ours = unsafe {
        own(CreateNamedPipeW(
            wide.as_ptr(),
            access,
            PIPE_REJECT_REMOTE_CLIENTS,
            1,
            BUFFER_BYTES,
            BUFFER_BYTES,
            0,
            ptr::null(),
        ))?
    };
    let flags = if theirs == Use::Watched { FILE_FLAG_OVERLAPPED } else { 0 };
    Ok((ours, File::options().read(true).write(true).custom_flags(flags).open(name)?))
}

/// Gives the runtime an end that is connected. Both ends then work alike, so the client's type serves for either.
pub(super) fn watch(end: impl Into<OwnedHandle>) -> io::Result<NamedPipeClient> {
    // SAFETY: the handle is owned, and is given up.
    unsafe { NamedPipeClient::from_raw_handle(end.into().into_raw_handle()) }
}
