//! Emptying a directory that a hostile command filled.
//!
//! It may be deeper than any stack or path limit, have directories that nobody can enter, and be
//! changing still. So all work goes through descriptors, no link is followed, and each directory
//! is hoisted to the top before it is emptied.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, fchmod, openat, renameat, unlinkat};
use rustix::io::Errno;
use rustix::path::Arg;

/// Opens a directory, and nothing else: not a link, and not a FIFO, which would block.
pub(super) fn open_directory(parent: impl AsFd, name: impl Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?)
}

pub(super) fn empty(top: impl AsFd) -> io::Result<()> {
    let top = top.as_fd();
    let mut pending = remove_files(top)?;
    while let Some(name) = pending.pop() {
        let dir = enter(top, &name)?;
        for inner in remove_files(dir.as_fd())? {
            let inner_dir = enter(dir.as_fd(), &inner)?;
            let hoisted = CString::new(format!("{:016x}", fastrand::u64(..)))?;
            match renameat(&dir, &inner, top, &hoisted) {
                Ok(()) => pending.push(hoisted),
                // Inside another sandbox, a move between directories may be denied.
                Err(_) => {
                    empty_in_place(inner_dir, 64)?;
                    unlinkat(&dir, &inner, AtFlags::REMOVEDIR)?;
                }
            }
        }
        unlinkat(top, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

fn empty_in_place(dir: OwnedFd, depth: u32) -> io::Result<()> {
    for name in remove_files(dir.as_fd())? {
        empty_in_place(enter(dir.as_fd(), &name)?, depth.checked_sub(1).ok_or(Errno::LOOP)?)?;
        unlinkat(&dir, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

/// Removes all but the directories in `dir`, and returns the names of those.
fn remove_files(dir: BorrowedFd<'_>) -> io::Result<Vec<CString>> {
    let _ = fchmod(dir, Mode::RWXU);
    let mut directories = Vec::new();
    for entry in Dir::read_from(dir)? {
        let name = entry?.file_name().to_owned();
        if ![c".", c".."].contains(&name.as_c_str())
            && unlinkat(dir, &name, AtFlags::empty()).is_err()
        {
            directories.push(name);
        }
    }
    Ok(directories)
}

/// Opens the directory `name`, whatever its mode, and makes it writable.
fn enter(parent: BorrowedFd<'_>, name: &CString) -> io::Result<OwnedFd> {
    let dir = open_directory(parent, name).or_else(|_| {
        make_searchable(parent, name)?;
        open_directory(parent, name)
    })?;
    let _ = fchmod(&dir, Mode::RWXU);
    Ok(dir)
}

#[cfg(target_os = "linux")]
fn make_searchable(parent: BorrowedFd<'_>, name: &CString) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let dir = openat(parent, name, flags, Mode::empty())?;
    let itself = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&dir));
    Ok(rustix::fs::chmod(itself, Mode::RWXU)?)
}

#[cfg(not(target_os = "linux"))]
fn make_searchable(parent: BorrowedFd<'_>, name: &CString) -> io::Result<()> {
    Ok(rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::SYMLINK_NOFOLLOW)?)
}
