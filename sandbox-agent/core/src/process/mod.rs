//! The one way to run a program.
//!
//! ```text
//! Launch ─▶ Context::start ─▶ Job (in the registry, by id) ◀─ its supervisor: feeds, drains, times out, reaps
//! ```
//!
//! A job belongs to the sandbox, not to the call that started it, so any later call can find it by its id.

mod environment;
mod job;
mod launch;
mod log;
mod registry;
mod supervisor;

pub(crate) use environment::BaseEnvironment;
pub use job::{Job, State};
pub use launch::{Launch, Program};
pub use log::{Excerpt, Log, Window};
pub(crate) use registry::Jobs;
