//! Every call that differs between operating systems. The rest of the agent is portable.
//!
//! It is written for Linux and macOS. Only Linux has Landlock, and a `/proc` in which to find the processes that have
//! left a command's process group.

mod files;
mod host;
mod init;
mod landlock;
mod spawn;
mod tree;

pub use files::make_executable;
pub(crate) use files::{
    FileId, copy_access, create_file, create_private_folder, has_other_names, may_write, open_file, open_folder,
    open_subfolder, sync_folder,
};
pub(crate) use host::{DEFAULT_PATH, SYSTEM_CA_BUNDLES, find_program, online_cpus, shell};
pub use host::{Disk, disk, hostname, stop_signal, take_stdin_socket};
pub use init::become_init_if_first;
pub(crate) use landlock::{Enforcement, confine_writes};
pub(crate) use spawn::{Child, Input, Output, Spawned, spawn, withhold_inherited_descriptors};
pub(crate) use tree::{MARK_VARIABLE, Tree};
