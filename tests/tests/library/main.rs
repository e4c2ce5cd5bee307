//! The library, as a caller uses it, on every backend.
#![cfg(unix)]

mod callers;
mod endings;
mod files;
mod limits;
mod processes;
mod requests;
mod session_files;
mod sessions;
mod streams;
mod terminal;

use provebox::Outcome;

/// What a run printed, given that it must have succeeded.
#[track_caller]
fn printed(outcome: Outcome) -> String {
    assert!(outcome.success(), "{outcome}: {}", String::from_utf8_lossy(&outcome.stderr));
    String::from_utf8(outcome.stdout).unwrap()
}
