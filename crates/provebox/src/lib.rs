//! Runs an untrusted command in an OS sandbox that has proved, on this host, that it enforces the
//! policy. If none has, the command does not run.
//!
//! ```
//! use std::time::Duration;
//! use provebox::{Policy, Sandbox};
//!
//! # async fn example() {
//! let sandbox = Sandbox::new(Policy::workspace(".").hide("~/notes"));
//! let outcome = sandbox.command("cargo").arg("test").timeout(Duration::from_secs(60)).output().await;
//! if !outcome.success() {
//!     eprintln!("{outcome}");
//! }
//! # }
//! ```
//!
//! For a series of commands that share temp files and background processes, open a [`Session`].
//!
//! Running never returns an error: a refusal, a timeout and a failed set-up are all an [`Outcome`].
//! The futures work on any executor, and [`Command::blocking`] needs none. Runs are supervised
//! from one background thread, and no signal handler or other process-wide setting is changed.
//!
//! What is documented here is stable, with Tokio 1 for a child's pipes and Serde 1 for JSON. Items
//! that are hidden from these pages serve provebox's own crates, and may change in any release.
#![forbid(unsafe_code)]

pub mod backend;
pub mod blocking;
pub mod checkpoint;
mod child;
mod command;
mod doctor;
mod registry;
mod runtime;
mod sandbox;
mod session;
mod stdio;

pub use child::{Child, Handle};
pub use command::Command;
pub use doctor::{Diagnosis, Doctor};
#[doc(hidden)]
pub use provebox_core::Flag;
#[doc(hidden)]
pub use provebox_core::text::{show, unknown};
#[doc(hidden)]
pub use provebox_core::units::{parse_duration, parse_size};
pub use provebox_core::{
    Access, BackendReport, Certificate, Control, Denial, DenialKind, DenialSource, Entry, Error,
    ErrorKind, Explanation, FileType, Gap, Limit, Metadata, Network, Outcome, PassedOver, Plan,
    Policy, PolicyText, Remedy, Secret, Selection, Signal, State, Status, Unavailable, Usage,
    Verdict,
};
#[doc(inline)]
pub use provebox_import as import;
pub use registry::Registry;
#[doc(hidden)]
pub use runtime::{in_background, run_to_the_end};
pub use sandbox::Sandbox;
pub use session::Session;
pub use stdio::Stdio;
