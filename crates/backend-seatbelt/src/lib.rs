//! A provebox backend for macOS: a deny-default Seatbelt profile, applied by `sandbox-exec`.
//!
//! It has not yet run on a Mac. Its profiles are tested against a model of Seatbelt's rules, and its
//! executor on Linux with a stand-in for `sandbox-exec`. Certification decides whether it is used.
//!
//! Use it through the feature `seatbelt` of `provebox`: this crate may change in any release.
#![forbid(unsafe_code)]

#[cfg(any(target_os = "macos", target_os = "linux"))]
mod backend;
#[cfg(any(target_os = "macos", target_os = "linux"))]
mod launch;
#[cfg(any(target_os = "macos", target_os = "linux", test))]
mod render;

#[cfg(any(target_os = "macos", target_os = "linux"))]
pub use backend::Seatbelt;
