//! A provebox backend that has the host's bubblewrap make the namespaces and mounts.
//!
//! That helps where only bubblewrap may make a user namespace, as under some AppArmor policies.
//! provebox's own init then takes over inside, and adds Landlock and seccomp.
//!
//! Use it through the feature `bwrap` of `provebox`: this crate may change in any release.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod backend;
#[cfg(target_os = "linux")]
mod program;
#[cfg(any(target_os = "linux", test))]
mod render;

#[cfg(target_os = "linux")]
pub use backend::Bubblewrap;
