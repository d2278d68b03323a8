//! Facts about this machine, and what it hands to this process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tokio::signal::unix::{SignalKind, signal};

use crate::Disk;

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where Debian and Alpine, Red Hat, SUSE and macOS keep the authorities that they trust.
pub const SYSTEM_CA_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub fn disk(path: &Path) -> io::Result<Disk> {
    let sizes = rustix::fs::statvfs(path)?;
    Ok(Disk {
        total_bytes: sizes.f_blocks.saturating_mul(sizes.f_frsize),
        available_bytes: sizes.f_bavail.saturating_mul(sizes.f_frsize),
    })
}

/// Writes out whatever the kernel holds for the file system that has `path`. Blocks until that is done.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    let folder = std::fs::File::open(path)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}

#[allow(unsafe_code)]
pub fn hostname() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer is longer than the length given, so it also stays terminated.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

#[allow(unsafe_code)]
pub fn kernel_release() -> String {
    // SAFETY: the record is arrays of characters, so zeroes are a valid one, and `uname` leaves each terminated.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        std::ffi::CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    }
}

/// The processors of the whole machine, whatever share of them this process has.
#[allow(unsafe_code)]
pub fn online_cpus() -> usize {
    // SAFETY: `sysconf` takes and returns plain numbers.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1)
}

pub fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// Shows a page to the person at this machine, if it has a browser.
pub fn open_in_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    Command::new(opener).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
}

/// Looks for a program in the absolute folders of a `PATH` value.
pub fn find_program(name: &str, search_path: &OsStr) -> Option<PathBuf> {
    let is_program = |file: &PathBuf| {
        file.is_absolute() && file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(search_path).map(|folder| folder.join(name)).find(is_program)
}

/// The shell, and the arguments that come before a command line.
pub fn shell(search_path: &OsStr) -> (PathBuf, &'static [&'static str]) {
    (find_program("bash", search_path).unwrap_or_else(|| "/bin/sh".into()), &["-c", "--"])
}

/// Starts listening for a request to stop, and returns the wait for it. `nohup` has no effect if `on_hangup`.
pub fn stop_signal(on_hangup: bool) -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = on_hangup.then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
