//! The calls that neither nix nor rustix has.
#![allow(unsafe_code, reason = "this is the crate's `sys` module")]

/// Whether this thread has a seccomp filter, or cannot tell.
pub(crate) fn is_filtered() -> bool {
    // SAFETY: this option takes no argument.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// Whether a filter with a listener can be installed. The calling thread keeps that filter, which
/// allows everything.
pub(crate) fn can_listen() -> bool {
    let mut allow = libc::sock_filter { code: 6, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    let program = libc::sock_fprog { len: 1, filter: &raw mut allow };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    let _ = rustix::thread::set_no_new_privs(true);
    // SAFETY: `program` points to its one instruction.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    // SAFETY: the call made this descriptor, and nothing else knows it.
    listener >= 0 && unsafe { libc::close(listener as i32) } == 0
}
