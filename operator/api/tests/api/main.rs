#![allow(clippy::unwrap_used)]

mod class;
mod generated;
mod owner;
mod period;
