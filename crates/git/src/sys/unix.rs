//! The calls that the standard library lacks, most of which start at an open directory.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char, c_int, c_uint, c_void};
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use self::flag::*;
use super::Stamp;

#[cfg(target_os = "linux")]
mod flag {
    const IS_ARM_LIKE: bool =
        cfg!(any(target_arch = "aarch64", target_arch = "arm", target_arch = "powerpc64"));
    pub(super) type Mode = u32;
    /// O_WRONLY, O_CREAT and O_EXCL.
    pub(super) const O_NEW_FILE: i32 = 0o1 | 0o100 | 0o200;
    pub(super) const O_NOCTTY_NONBLOCK: i32 = 0o400 | 0o4000;
    pub(super) const O_NOFOLLOW: i32 = if IS_ARM_LIKE { 0o100_000 } else { 0o400_000 };
    /// O_PATH, which needs no permission on the file itself.
    pub(super) const O_HANDLE: i32 = 0o10_000_000;
}

#[cfg(not(target_os = "linux"))]
mod flag {
    pub(super) type Mode = u16;
    pub(super) const O_NEW_FILE: i32 = 0x1 | 0x200 | 0x800;
    pub(super) const O_NOCTTY_NONBLOCK: i32 = 0x2_0000 | 0x4;
    pub(super) const O_NOFOLLOW: i32 = 0x100;
    /// O_NOFOLLOW_ANY, which refuses a link anywhere in the path.
    pub(super) const O_HANDLE: i32 = 0x2000_0000 | O_NOCTTY_NONBLOCK;
}

unsafe extern "C" {
    fn openat(dir: c_int, name: *const c_char, flags: c_int, ...) -> c_int;
    fn mkdirat(dir: c_int, name: *const c_char, mode: Mode) -> c_int;
    fn renameat(from_dir: c_int, from: *const c_char, to_dir: c_int, to: *const c_char) -> c_int;
    fn send(socket: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize;
    fn unlinkat(dir: c_int, name: *const c_char, flags: c_int) -> c_int;
    #[cfg(not(target_os = "linux"))]
    fn fchmodat(dir: c_int, name: *const c_char, mode: Mode, flags: c_int) -> c_int;
    #[cfg(target_os = "linux")]
    fn fstatfs(file: c_int, status: *mut [usize; 32]) -> c_int;
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let mut identity = DefaultHasher::new();
        (metadata.dev(), metadata.ino(), metadata.created().ok()).hash(&mut identity);
        let seconds = (metadata.ctime() as u64).saturating_mul(1_000_000_000);
        Stamp {
            identity: identity.finish(),
            inode: (metadata.dev(), metadata.ino()),
            changed: seconds.saturating_add(metadata.ctime_nsec() as u64),
            has_other_names: metadata.is_file() && metadata.nlink() > 1,
            is_executable: metadata.mode() & 0o111 != 0,
            is_locked: metadata.is_dir() && metadata.mode() & 0o100 == 0,
        }
    }
}

/// Sends one byte, if anybody listens. The caller may not ignore SIGPIPE.
pub(crate) fn nudge(socket: &impl AsRawFd) {
    const MSG_NOSIGNAL: c_int = if cfg!(target_os = "linux") { 0x4000 } else { 0x8_0000 };
    // SAFETY: the one byte is readable.
    unsafe { send(socket.as_raw_fd(), c"".as_ptr().cast(), 1, MSG_NOSIGNAL) };
}

pub(crate) fn has_a_name(metadata: &Metadata) -> bool {
    metadata.nlink() > 0
}

/// Opens a regular file to read it. A FIFO in its place cannot block us.
pub(crate) fn open_file(path: &Path) -> io::Result<(File, Metadata)> {
    let file =
        File::options().read(true).custom_flags(O_NOCTTY_NONBLOCK | O_NOFOLLOW).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is no file")) }
}

/// Whether every change of `file` shows in its stamp. Writing through a mapping does not on a file
/// system in memory, nor at once on macOS.
pub(crate) fn dates_changes(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    {
        const TMPFS_AND_RAMFS: [usize; 2] = [0x0102_1994, 0x8584_58f6];
        let mut status = [0; 32];
        // SAFETY: `status` is larger than a `struct statfs`, whose first field is the type.
        let result = unsafe { fstatfs(file.as_raw_fd(), &mut status) };
        result == 0 && !TMPFS_AND_RAMFS.contains(&status[0])
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = file;
        false
    }
}

/// A directory that was reached through no link. A link that a command swaps in afterwards cannot
/// lead our changes out of it.
pub(crate) struct Dir(File);

impl Dir {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let dir = File::options().read(true).custom_flags(O_HANDLE).open(path)?;
        #[cfg(target_os = "linux")]
        if std::fs::read_link(format!("/proc/self/fd/{}", dir.as_raw_fd()))? != path {
            return Err(io::Error::other("a link has replaced a directory on the way"));
        }
        Ok(Dir(dir))
    }

    /// Gives the owner of the real path `path` the permissions `wanted`, and says if any was missing.
    pub(crate) fn unlock(path: &Path, wanted: u32) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::fs::PermissionsExt;
            let Dir(handle) = Dir::open(path)?;
            let mode = handle.metadata()?.mode();
            if mode & wanted != wanted {
                let itself = format!("/proc/self/fd/{}", handle.as_raw_fd());
                std::fs::set_permissions(itself, PermissionsExt::from_mode(mode | wanted))?;
            }
            Ok(mode & wanted != wanted)
        }
        #[cfg(not(target_os = "linux"))]
        {
            const AT_SYMLINK_NOFOLLOW: c_int = 0x20;
            let mode = path.symlink_metadata()?.mode() & 0o777;
            if mode & wanted != wanted {
                let dir = Dir::open(path.parent().unwrap_or(path))?;
                let (name, mode) =
                    (c(path.file_name().unwrap_or_default())?, (mode | wanted) as Mode);
                // SAFETY: the name is terminated.
                check(unsafe { fchmodat(dir.raw(), name.as_ptr(), mode, AT_SYMLINK_NOFOLLOW) })?;
            }
            Ok(mode & wanted != wanted)
        }
    }

    /// The identity of the regular file `name`.
    pub(crate) fn identify(&self, name: &OsStr) -> io::Result<u64> {
        let file = self.open_at(name, O_NOCTTY_NONBLOCK | O_NOFOLLOW)?;
        Ok(Stamp::of(&file.metadata()?).identity)
    }

    pub(crate) fn create(&self, name: &OsStr) -> io::Result<File> {
        self.open_at(name, O_NEW_FILE)
    }

    pub(crate) fn create_dir(&self, name: &OsStr) -> io::Result<()> {
        let name = c(name)?;
        // SAFETY: the name is terminated.
        check(unsafe { mkdirat(self.raw(), name.as_ptr(), 0o777) }).map(drop)
    }

    pub(crate) fn rename(&self, from: &OsStr, dir: &Dir, to: &OsStr) -> io::Result<()> {
        let (from, to) = (c(from)?, c(to)?);
        // SAFETY: both names are terminated.
        check(unsafe { renameat(self.raw(), from.as_ptr(), dir.raw(), to.as_ptr()) }).map(drop)
    }

    pub(crate) fn remove(&self, name: &OsStr) -> io::Result<()> {
        let name = c(name)?;
        // SAFETY: the name is terminated.
        check(unsafe { unlinkat(self.raw(), name.as_ptr(), 0) }).map(drop)
    }

    fn open_at(&self, name: &OsStr, flags: c_int) -> io::Result<File> {
        const O_CLOEXEC: c_int = if cfg!(target_os = "linux") { 0o2_000_000 } else { 0x100_0000 };
        let (name, mode): (_, c_uint) = (c(name)?, 0o600);
        // SAFETY: the name is terminated, and the mode has the type that C promotes it to.
        let fd = check(unsafe { openat(self.raw(), name.as_ptr(), flags | O_CLOEXEC, mode) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { File::from_raw_fd(fd) })
    }

    fn raw(&self) -> c_int {
        self.0.as_raw_fd()
    }
}

fn c(name: &OsStr) -> io::Result<CString> {
    Ok(CString::new(name.as_bytes())?)
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
