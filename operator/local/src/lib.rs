//! Internal to agentws: the back end for one workspace on this machine.
//!
//! ```text
//! gateway ─▶ LocalWorkspace ─▶ Agent ─ a socket pair ─▶ this program again, as the sandbox agent
//! ```

mod agent;
mod folders;
mod secrets_file;
pub mod state;
pub mod welcome;
mod workspaces;

pub use agent::Agent;
pub use folders::Folders;
pub use secrets_file::SecretsFile;
pub use workspaces::LocalWorkspace;
