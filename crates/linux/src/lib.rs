//! Internal to provebox: what its Linux backends share. Nothing here is a stable interface.
//!
//! A backend renders a plan into a [`Recipe`], which is plain data and can be made on any OS. The
//! init, a small static program embedded in this crate, follows the recipe and supervises the
//! command.

pub mod broker;
#[cfg(target_os = "linux")]
pub mod cgroup;
mod encode;
mod failure;
mod fold;
#[path = "../helper/relay/frame.rs"]
pub mod frame;
#[cfg(target_os = "linux")]
pub mod host;
pub mod landlock;
#[cfg(target_os = "linux")]
mod launch;
pub mod limits;
pub mod network;
mod recipe;
pub mod report;
pub mod seccomp;
#[cfg(target_os = "linux")]
mod sys;
pub mod view;
#[path = "../helper/init/wire/mod.rs"]
mod wire;

pub use encode::Encoded;
#[cfg(target_os = "linux")]
pub use launch::{Wrapper, launch};
pub use recipe::{
    Arrange, Confine, Isolate, Mount, Namespace, Node, Parts, Piece, Prepare, Recipe, Source,
};

/// The init's executable. It is empty if the build has no Linux target for this architecture.
pub const INIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));

/// The executable of the relay, which starts the init in a container, likewise.
pub const RELAY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/relay"));

/// The executable of a session's server, likewise.
pub const SERVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/server"));

/// The executable of the probes' actor, likewise.
pub const ACTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/actor"));
