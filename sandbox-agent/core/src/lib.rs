//! The primitives that sandbox tools are written on. They alone enforce the limits.
//!
//! ```text
//!                      ┌─ resolve ──▶ Place ──▶ open_file, Folder (listing), transact (writing, history)
//! Sandbox ─▶ Context ──┤
//! (shared)   (a call)  └─ start ────▶ Job ────▶ wait, read, stop
//! ```
//!
//! Calls share one thread, so that a quick one crosses no other. Work that can take more than a moment goes through
//! [`Context::blocking`].

pub mod archive;
mod context;
pub mod feed;
pub mod git;
pub mod hash;
pub mod history;
pub mod http;
mod limits;
pub mod named;
pub mod os;
pub mod patch;
pub mod paths;
pub mod process;
pub mod projects;
mod sandbox;
pub mod secrets;
mod state;
mod store;
pub mod text;
pub mod transaction;

pub use context::{Call, Context};
pub use limits::Limits;
pub use sandbox::{Sandbox, Settings, StartError};
pub use store::timestamp;
