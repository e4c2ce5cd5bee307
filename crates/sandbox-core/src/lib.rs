//! The nouns of provebox, its registry and its supervision. This crate names no backend.
//!
//! Depend on `provebox` instead. What that crate re-exports is stable; the rest of this one is
//! shared between provebox's own crates and may change in any release.
#![forbid(unsafe_code)]

mod audit;
mod backend;
mod certify;
mod checkpoint;
mod control;
mod denial;
mod error;
mod explain;
mod flag;
mod host;
pub mod hosts;
mod log;
mod outcome;
pub mod paths;
mod per_process;
mod plan;
mod policy;
mod registry;
mod run;
mod scratch;
mod session;
pub mod text;
pub mod units;

pub use backend::{
    Backend, Exit, Inquiry, Launch, Order, Running, Signal, SpawnError, Survey, Unavailable,
};
pub use certify::{Certificate, Exam, Feature, Finding, Observation, State, Suite, Verdict};
#[cfg(unix)]
pub use checkpoint::Checkpoints;
pub use checkpoint::{Progress, Recording};
pub use control::Control;
pub use denial::{Denial, DenialKind, DenialLog, DenialSource, Hint, Remedy, learn};
pub use error::{Error, ErrorKind};
pub use explain::{Explanation, explain};
pub use flag::Flag;
pub use host::{Host, own_directory};
pub use outcome::{Gap, Limit, Outcome, Status, Usage};
pub use per_process::PerProcess;
pub use plan::{
    Access, FileKind, Inspection, Link, Origin, Overrides, Plan, Roots, Routes, Rule, Sample,
    TRUST_VARIABLES, Upstream, follow, glob_covers, passed_variables, resolve, resolve_for,
};
pub use policy::{Limits, Network, Policy, PolicyText, Secret, Source};
pub use provebox_checkpoint::{Change, ChangeKind, Changes, Checkpoint, Remark, Undo};
pub use registry::{BackendReport, PassedOver, Registry, Selection};
pub use run::{
    Input, Invocation, Output, Request, Terminal, files, pipe, run, tokio_reader, tokio_writer,
};
pub use scratch::Scratch;
pub use session::{Entry, FileType, Metadata, Session};
