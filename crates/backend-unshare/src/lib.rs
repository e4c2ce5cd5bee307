//! A provebox backend that makes its own Linux namespaces, and needs no other program.
//!
//! Mounts give the command its view of the file system. Landlock and seccomp lie beneath them,
//! because a mount vanishes when the host replaces the file that it covers.
//!
//! Use it through the feature `unshare` of `provebox`: this crate may change in any release.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod backend;
mod render;
mod view;

#[cfg(target_os = "linux")]
pub use backend::Unshare;
#[doc(hidden)]
pub use render::{Facts, render};
