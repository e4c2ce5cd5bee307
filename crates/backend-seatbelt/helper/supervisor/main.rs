//! The program on both sides of `sandbox-exec`.
//!
//! Outside the sandbox it is the supervisor, which the command cannot signal. That runs
//! `sandbox-exec`, which runs this program again inside, to become the command.
//!
//! The library starts it with every signal blocked, so only SIGKILL ends it.
#![deny(unsafe_code)]

mod enter;
mod exec;
mod start;
mod supervise;
mod sys;
mod tree;
mod wire;

fn main() {
    match std::env::args_os().nth(1) {
        Some(role) if role == wire::ENTER => enter::run(),
        _ => supervise::run(),
    }
    // Either returns only after its last report, or when nobody is left to read one.
    std::process::exit(125);
}
