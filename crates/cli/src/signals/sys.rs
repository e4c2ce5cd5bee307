//! Signal dispositions, for which there is no safe wrapper.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

pub(super) fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null new action changes nothing, and `action` has room for the current one.
    unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) };
    // SAFETY: the struct is valid both as zeroes and as the call filled it in.
    unsafe { action.assume_init() }.sa_sigaction == libc::SIG_IGN
}

pub(super) fn restore_default(signal: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

pub(super) fn raise(signal: i32) {
    // SAFETY: it takes no pointer, and any signal may arrive at any time anyway.
    unsafe { libc::raise(signal) };
}
