//! Process state that a test sets, or must not inherit from whatever started it.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

/// Starts `command` with the default action for the signals that `nohup` or a shell's `&` ignore.
pub fn reset_signals(command: &mut Command) -> &mut Command {
    let reset = || {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the hook calls only `signal`, which is async-signal-safe.
    unsafe { command.pre_exec(reset) }
}

/// Starts `command` in a new session, which the terminal on its stdin controls.
pub(crate) fn control_stdin(command: &mut Command) -> &mut Command {
    let take = || {
        rustix::process::setsid()?;
        // SAFETY: the child's stdin is open, and nothing closes it meanwhile.
        let stdin = unsafe { std::os::fd::BorrowedFd::borrow_raw(0) };
        Ok(rustix::process::ioctl_tiocsctty(stdin)?)
    };
    // SAFETY: the hook makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(take) }
}

/// Closes this process's standard input, as a daemon may.
pub fn close_stdin() {
    // SAFETY: nothing owns that descriptor, and the standard library allows for its being closed.
    unsafe { libc::close(0) };
}
