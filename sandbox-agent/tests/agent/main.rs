//! Tests of the real `sandbox-agent` binary, through its gRPC client.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod calls;
mod commands;
mod confinement;
mod harness;
mod lifecycle;
mod listing;
mod processes;
mod reading;
mod tls;
mod writing;
