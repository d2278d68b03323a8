//! Every call that differs between operating systems. The rest of the agent is portable.
//!
//! It is written for Linux and macOS. Only Linux has Landlock, and a `/proc` in which to find the processes that have
//! left a command's process group.

mod files;
mod host;
mod init;
mod landlock;
mod memory;
mod piped;
mod procfs;
mod pty;
mod signal;
mod spawn;
mod tree;

pub(crate) use files::{
    FileId, Flush, copy_owner, create_file, create_private_file, create_private_folder, has_other_names, is_absent,
    may_write, open_file, open_folder, open_subfolder, path_from_bytes, set_file_mode, set_mode, sync_folder,
};
pub use files::{Stat, make_executable};
pub(crate) use host::{DEFAULT_PATH, SYSTEM_CA_BUNDLES, online_cpus, shell};
pub use host::{
    Disk, disk, find_program, hostname, is_in_pod, is_root, kernel_release, stop_signal, sync_file_system,
    take_stdin_socket,
};
pub use init::become_init_if_first;
pub(crate) use landlock::{Enforcement, confine_writes};
pub(crate) use memory::MemoryWatch;
pub use piped::{Piped, Pipes};
pub use procfs::{Listener, ProcessEntry, listeners, process_table};
pub(crate) use pty::{MAX_LINE_BYTES, foreground_group, is_in_line_mode, resize};
pub use pty::{Size, without_echo};
pub use signal::Signal;
pub(crate) use spawn::{
    Child, Input, Output, Spawned, Wiring, has_writers, pipe, spawn, withhold_inherited_descriptors, write_now,
};
pub(crate) use tree::{MARK_VARIABLE, Tree};
