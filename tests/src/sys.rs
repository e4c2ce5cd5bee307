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

/// Does `work` on a thread that holds a seccomp listener, whose filter allows everything. The
/// processes that it starts inherit the filter, and so cannot have a listener of their own.
#[cfg(target_os = "linux")]
pub fn beneath_a_listener<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    use std::os::fd::{FromRawFd, OwnedFd};

    let listen_and_work = || {
        let code = (libc::BPF_RET | libc::BPF_K) as u16;
        let mut allow = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
        let program = libc::sock_fprog { len: 1, filter: &raw mut allow };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: `program` points to its one instruction.
        let fd = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
        assert!(fd >= 0, "no listener: {}", std::io::Error::last_os_error());
        // SAFETY: the call made this descriptor, and nothing else knows it.
        let _listener = unsafe { OwnedFd::from_raw_fd(fd as i32) };
        work()
    };
    std::thread::scope(|scope| scope.spawn(listen_and_work).join().unwrap())
}
