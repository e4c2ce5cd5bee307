//! The calls that the standard library lacks, and their constants on macOS and on Linux. Those in
//! `shared` are the Seatbelt supervisor's.
#![allow(unsafe_code, reason = "this is the program's `sys` module")]

mod io;
mod process;
#[allow(dead_code, unused_imports, reason = "the supervisor uses the rest")]
mod shared;

pub use self::io::*;
pub use self::process::*;
pub use self::shared::terminal::control;
pub use self::shared::*;

const MACOS: bool = cfg!(target_os = "macos");

pub const EPERM: i32 = 1;
pub const EISDIR: i32 = 21;
pub const EINVAL: i32 = 22;
pub const EAGAIN: i32 = if MACOS { 35 } else { 11 };

/// Those that are no older than we are. Seatbelt would deny, and log, a question about each other.
#[cfg(target_os = "macos")]
pub fn processes() -> std::io::Result<Vec<Process>> {
    let own = std::process::id() as i32;
    let newer = os::pids()?.into_iter().take_while(|&pid| pid != own);
    Ok(newer.chain([own]).filter_map(os::process).collect())
}
