//! Capabilities, Landlock and seccomp.

use super::{Fd, RawFd, input, plain};
use crate::rt::{Result, nr, syscall};

/// For the options that take one number.
pub fn prctl(option: usize, value: usize) -> Result<()> {
    plain(nr::PRCTL, [option, value]).map(drop)
}

/// Keeps the command, which has our user id, from tracing us or taking our descriptors.
pub fn become_opaque() -> Result<()> {
    const PR_SET_DUMPABLE: usize = 4;
    prctl(PR_SET_DUMPABLE, 0)
}

/// Empties the effective, permitted and inheritable sets, and with them the ambient one.
pub fn clear_capabilities() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: version 3 reads a header of two words and two sets of three; it writes to the
    // header only if it does not know the version.
    unsafe { syscall(nr::CAPSET, [input(&header), input(&sets)]) }.map(drop)
}

pub fn landlock_ruleset(rights: u64, scopes: u64) -> Result<Fd> {
    let attributes = [rights, 0, scopes];
    // SAFETY: a `struct landlock_ruleset_attr` of that size; older kernels accept a zero tail.
    unsafe { syscall(nr::LANDLOCK_CREATE_RULESET, [input(&attributes), size_of_val(&attributes)]) }
        .map(Fd)
}

pub fn landlock_allow(ruleset: &Fd, file: RawFd, rights: u64) -> Result<()> {
    const PATH_BENEATH: usize = 1;
    let rule = [rights, file.0 as u64];
    // SAFETY: on a little-endian machine this starts with a `struct landlock_path_beneath_attr`.
    unsafe { syscall(nr::LANDLOCK_ADD_RULE, [ruleset.0, PATH_BENEATH, input(&rule)]) }.map(drop)
}

pub fn landlock_restrict(ruleset: &Fd) -> Result<()> {
    plain(nr::LANDLOCK_RESTRICT_SELF, [ruleset.0]).map(drop)
}

pub fn install_filter(program: &[u8]) -> Result<()> {
    set_filter(program, 0).map(drop)
}

/// Installs a filter that holds calls back, and returns the descriptor that they arrive on.
pub fn install_filter_and_listen(program: &[u8]) -> Result<Fd> {
    const NEW_LISTENER: usize = 8;
    /// From Linux 5.19. Without it, a signal makes a thread repeat a call that we have performed.
    const WAIT_KILLABLE: usize = 32;
    match set_filter(program, NEW_LISTENER | WAIT_KILLABLE) {
        Err(super::EINVAL) => set_filter(program, NEW_LISTENER),
        listener => listener,
    }
    .map(Fd)
}

fn set_filter(program: &[u8], flags: usize) -> Result {
    const SET_MODE_FILTER: usize = 1;
    /// Before Linux 5.16 a filter otherwise turns on mitigations that slow all work down.
    const SPEC_ALLOW: usize = 4;
    let header = [program.len() / 8, input(program)];
    // SAFETY: `header` is a `struct sock_fprog` that counts the instructions of `program`.
    unsafe { syscall(nr::SECCOMP, [SET_MODE_FILTER, SPEC_ALLOW | flags, input(&header)]) }
}
