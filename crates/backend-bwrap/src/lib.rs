//! A provebox backend that has the host's bubblewrap make the namespaces and mounts.
//!
//! That helps where only bubblewrap may make a user namespace, as under some AppArmor policies.
//! provebox's own init then takes over inside, and adds Landlock and seccomp.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod backend;
#[cfg(target_os = "linux")]
mod program;
mod render;

#[cfg(target_os = "linux")]
pub use backend::Bubblewrap;
#[doc(hidden)]
pub use render::{Facts, Rendering, render};
