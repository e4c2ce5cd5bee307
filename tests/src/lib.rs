//! What the tests that run real commands share.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PROVEBOX_EXPECT` | Backends, separated by commas, whose absence fails the tests |
//! | `PROVEBOX_EXPECT_TOOLS` | If set, a tool that is not installed fails its test |
//! | `PROVEBOX_TEST_BINARY` | The `provebox` binary to test, in place of the one that Cargo built |
#![cfg(unix)]

mod backends;
mod lab;
mod screen;
mod sys;
mod tree;

use std::time::{Duration, Instant};

pub use backends::{
    Backend, backends, backends_and_sessions, backends_with, more_tools, skip, state_dir,
};
pub use lab::Lab;
pub use screen::Screen;
#[cfg(target_os = "linux")]
pub use sys::beneath_a_listener;
pub use sys::{close_stdin, reset_signals};
pub use tree::Tree;

/// Longer than anything should take on a loaded machine, and shorter than the tests' sleeps.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for `condition`, and panics if it does not come about.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
