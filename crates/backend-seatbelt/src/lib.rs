//! A provebox backend for macOS: a deny-default Seatbelt profile, applied by `sandbox-exec`.
//!
//! It has not yet run on a Mac. Its profiles are tested against a model of Seatbelt's rules, and its
//! executor on Linux with a stand-in for `sandbox-exec`. Certification decides whether it is used.
#![forbid(unsafe_code)]

#[cfg(any(target_os = "macos", target_os = "linux"))]
mod backend;
#[cfg(any(target_os = "macos", target_os = "linux"))]
mod launch;
mod render;

#[cfg(any(target_os = "macos", target_os = "linux"))]
pub use backend::Seatbelt;
#[doc(hidden)]
pub use render::{Facts, Mode, Profile, Reach, render};
