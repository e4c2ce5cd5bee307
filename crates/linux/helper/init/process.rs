//! Steps that change the init's own process, and so the command's.

use crate::rt::Result;
use crate::sys::{self, EINVAL, EPERM, Fd, O_DIRECTORY, Pid, RawFd, STREAMS};

const PR_CAPBSET_DROP: usize = 24;
const PR_SET_NO_NEW_PRIVS: usize = 38;

/// Closes every descriptor above `last`.
pub fn close_after(last: RawFd) -> Result<()> {
    if sys::close_after(last).is_ok() {
        return Ok(());
    }
    // The default seccomp profile of older container engines denies `close_range`.
    let listing = sys::open(c"/proc/self/fd", O_DIRECTORY)?;
    sys::each_entry(&listing, |name, _| {
        let fd = sys::number(name.to_bytes())
            .map(RawFd::new)
            .filter(|&fd| fd > last && fd != listing.raw());
        fd.into_iter().for_each(sys::close);
    })
}

pub fn drop_capabilities() -> Result<()> {
    for capability in 0..64 {
        match sys::prctl(PR_CAPBSET_DROP, capability) {
            // EINVAL means that we are past the last one. EPERM means that we may not change the
            // bounding set, which does no harm: under `no_new_privs` nothing can be gained from it.
            Err(EINVAL | EPERM) => break,
            result => result?,
        }
    }
    sys::clear_capabilities()
}

pub fn no_new_privileges() -> Result<()> {
    sys::prctl(PR_SET_NO_NEW_PRIVS, 1)
}

/// A new session does not have the caller's terminal to push input into. The command joins it as a
/// plain member, and so may start a group or session of its own, as it could outside.
pub fn lead_session() -> Result<()> {
    if sys::session_of(Pid::SELF)? == sys::own_pid() {
        Ok(())
    } else {
        sys::new_session().map(drop)
    }
}

/// Takes over from a program that made the namespaces: see `Isolate::TakeOver`. Returns the caller's pidfd.
pub fn take_over() -> Result<Fd> {
    if sys::own_pid() != Pid::FIRST {
        return Err(EINVAL);
    }
    let [caller, streams @ ..] = [4, 5, 6, 7].map(|number| Fd::adopt(RawFd::new(number)));
    STREAMS
        .into_iter()
        .zip(streams)
        .try_for_each(|(fd, stream)| sys::replace(fd, stream.raw()).map(drop))?;
    sys::close_on_exec(caller.raw()).map(|_| caller)
}
