//! A provebox backend that uses Landlock and seccomp alone. It needs no namespace and no
//! privilege, so it works inside containers and where user namespaces are blocked.
//!
//! Use it through the feature `landlock` of `provebox`: this crate may change in any release.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod backend;
mod render;

#[cfg(target_os = "linux")]
pub use backend::Landlock;
#[doc(hidden)]
pub use render::{Facts, render};
