//! Tests of the real `sandbox-agent` binary, through its gRPC client.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod background;
mod browser;
mod calls;
mod commands;
mod confinement;
mod harness;
mod leaks;
mod lifecycle;
mod listing;
mod machine;
mod processes;
mod profiles;
mod reading;
mod secrets;
mod terminals;
mod tls;
mod writing;
