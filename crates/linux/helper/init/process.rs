//! Steps that change the init's own process, and so the command's.

use core::ffi::CStr;

use crate::rt::Result;
use crate::sys::{self, EINVAL, EPERM, Fd, O_DIRECTORY, O_WRONLY, SIGKILL};
use crate::wire::CONTROL_FD;

const PR_SET_PDEATHSIG: usize = 1;
const PR_SET_DUMPABLE: usize = 4;
const PR_CAPBSET_DROP: usize = 24;
const PR_SET_CHILD_SUBREAPER: usize = 36;
const PR_SET_NO_NEW_PRIVS: usize = 38;

pub fn close_inherited(first: usize) -> Result<()> {
    if sys::close_from(first).is_ok() {
        return Ok(());
    }
    // The default seccomp profile of older container engines denies `close_range`.
    let listing = sys::open(c"/proc/self/fd", O_DIRECTORY)?;
    sys::each_entry(&listing, |name, _| {
        let fd = sys::number(name.to_bytes()).filter(|&fd| fd >= first && fd != listing.raw());
        fd.into_iter().for_each(sys::close);
    })
}

pub fn write_file(path: &CStr, text: &[u8]) -> Result<()> {
    sys::write(sys::open(path, O_WRONLY)?.raw(), text).map(drop)
}

pub fn adopt_orphans() -> Result<()> {
    sys::prctl(PR_SET_CHILD_SUBREAPER, 1)
}

pub fn drop_capabilities() -> Result<()> {
    for capability in 0..64 {
        match sys::prctl(PR_CAPBSET_DROP, capability) {
            // Past the last one; or we lack the right, and `no_new_privs` makes the set moot.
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
    if sys::own_session()? == sys::own_pid() { Ok(()) } else { sys::new_session().map(drop) }
}

/// Puts the command's streams in the place of the stand-ins that we were started with.
pub fn take_streams(caller: Option<&Fd>) -> Result<()> {
    if let [0, _] = sys::poll([Some(CONTROL_FD), caller.map(Fd::raw)], None)? {
        return Err(sys::ESRCH);
    }
    let streams = sys::receive_descriptors::<3>(CONTROL_FD)?;
    (0..).zip(streams).try_for_each(|(number, stream)| sys::replace(number, &stream).map(drop))
}

/// Takes over from a program that made the namespaces: see `op::TAKE_OVER`.
pub fn take_over() -> Result<Fd> {
    if sys::own_pid() != 1 {
        return Err(EINVAL);
    }
    (0..3).try_for_each(|stream| {
        sys::replace(stream, &Fd::adopt(CONTROL_FD + 2 + stream)).map(drop)
    })?;
    sys::close_on_exec(CONTROL_FD + 1)?;
    Ok(Fd::adopt(CONTROL_FD + 1))
}

/// Keeps the command, which has our user id, from tracing us or taking our descriptors.
pub fn become_opaque() -> Result<()> {
    sys::prctl(PR_SET_DUMPABLE, 0)
}

/// Ends this process if its parent is killed.
pub fn die_with_parent() -> Result<()> {
    sys::prctl(PR_SET_PDEATHSIG, SIGKILL)
}

/// A limit that is lower already stays.
pub fn lower_limit(resource: usize, most: u64) -> Result<()> {
    sys::set_limit_of(0, resource, sys::limit_of(0, resource)?.map(|limit| limit.min(most)))
}
