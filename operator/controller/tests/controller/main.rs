#![allow(clippy::unwrap_used)]

mod authority;
mod chart;
mod network;
mod pods;
mod volumes;
mod world;
