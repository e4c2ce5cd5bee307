//! The executor and its supervisor, on Linux, with a script in the place of `sandbox-exec`.
//!
//! The script confines nothing, so these tests say nothing about Seatbelt.
#![cfg(target_os = "linux")]

mod endings;
mod lab;
mod network;
mod sessions;
mod starts;
mod terminal;
