//! Facts about this machine, and what it hands to this process.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, ptr};

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::Security::{GetTokenInformation, TOKEN_ELEVATION, TOKEN_QUERY, TokenElevation};
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
use windows_sys::Win32::System::SystemInformation::OSVERSIONINFOW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::init::SERVICE_STOP;
use super::{check, own};
use crate::Disk;

pub const DEFAULT_PATH: &str = r"C:\Windows\System32;C:\Windows";
/// Windows keeps its authorities in a store. Git brings a copy of the public ones.
pub const SYSTEM_CA_BUNDLES: &[&str] = &[r"C:\Program Files\Git\mingw64\etc\ssl\certs\ca-bundle.crt"];
/// The endings of what can be started without a shell of the caller's choosing.
const PROGRAM_ENDINGS: &[&str] = &[".exe", ".com", ".cmd", ".bat"];
const WINDOWS_POWERSHELL: &str = r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe";
/// PowerShell joins all that follows `-Command`. Left alone, it would print in the console's legacy code page.
const POWERSHELL_OPTIONS: &[&str] = &[
    "-NoLogo",
    "-NoProfile",
    "-NonInteractive",
    "-Command",
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new();",
];

pub fn disk(path: &Path) -> io::Result<Disk> {
    let path = path.as_os_str().encode_wide().chain([0]).collect::<Vec<_>>();
    let mut disk = Disk::default();
    // SAFETY: the path is terminated, and the sizes are written to live numbers.
    check(unsafe {
        GetDiskFreeSpaceExW(path.as_ptr(), &mut disk.available_bytes, &mut disk.total_bytes, ptr::null_mut())
    })?;
    Ok(disk)
}

/// Only volume snapshots need this, and no machine has those.
pub fn sync_file_system(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn hostname() -> String {
    env::var("COMPUTERNAME").unwrap_or_default()
}

pub fn kernel_release() -> String {
    let mut version = OSVERSIONINFOW { dwOSVersionInfoSize: size_of::<OSVERSIONINFOW>() as u32, ..Default::default() };
    // SAFETY: the record is live, and says how long it is.
    unsafe { RtlGetVersion(&mut version) };
    format!("{}.{}.{}", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber)
}

pub fn online_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// This process's environment. Names have no case here, and `Path` must be found as `PATH`.
pub fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().map(|(name, value)| (name.to_ascii_uppercase(), value))
}

/// Shows a page to the person at this machine. No shell sees the address.
pub fn open_in_browser(url: &str) {
    Command::new("rundll32.exe").args(["url.dll,FileProtocolHandler", url]).spawn().ok();
}

/// Looks for a program, with or without its ending, in the absolute folders of a `PATH` value.
pub fn find_program(name: &str, search_path: &OsStr) -> Option<PathBuf> {
    // npm puts a script for other systems, with no ending, beside `npm.cmd`.
    let has_ending = PROGRAM_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
    let endings = if has_ending { &[""] } else { PROGRAM_ENDINGS };
    let named = |folder: PathBuf| endings.iter().map(move |ending| folder.join(format!("{name}{ending}")));
    env::split_paths(search_path).flat_map(named).find(|file| file.is_absolute() && file.is_file())
}

pub fn shell(search_path: &OsStr) -> (PathBuf, &'static [&'static str]) {
    let found = ["pwsh", "powershell"].iter().find_map(|name| find_program(name, search_path));
    (found.unwrap_or_else(|| WINDOWS_POWERSHELL.into()), POWERSHELL_OPTIONS)
}

/// Starts listening for a request to stop, and returns the wait for it. Closing the console is always one.
pub fn stop_signal(_on_hangup: bool) -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = ctrl_c()?;
    let mut broken = ctrl_break()?;
    let mut closed = ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = broken.recv() => {}
            _ = closed.recv() => {}
            () = SERVICE_STOP.notified() => {}
        }
    })
}

pub fn is_root() -> bool {
    let mut token = ptr::null_mut();
    let mut elevation = TOKEN_ELEVATION::default();
    let mut length = 0;
    // SAFETY: each pointer is to a live value of the size that is given, and the token is new.
    let asked = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token)).and_then(|()| own(token)).and_then(
            |token| {
                let record = (&raw mut elevation).cast();
                let size = size_of::<TOKEN_ELEVATION>() as u32;
                check(GetTokenInformation(token.as_raw_handle(), TokenElevation, record, size, &mut length))
            },
        )
    };
    asked.is_ok() && elevation.TokenIsElevated != 0
}
