//! A provebox backend that runs each command in a container, on a local Docker or Podman engine.
//!
//! The engine makes the namespaces and mounts. Inside, a relay carries all streams over the
//! container's one attachment, and provebox's own init adds Landlock and seccomp.
//!
//! Use it through the feature `docker` of `provebox`: this crate may change in any release.
#![forbid(unsafe_code)]

mod backend;
mod engine;
mod host;
mod image;
mod locate;
mod render;
mod run;

pub use backend::Docker;
