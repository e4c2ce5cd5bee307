//! One name in a directory that is held open. Nothing here follows a link.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};
use rustix::fs::{Mode, OFlags, RawMode, openat};

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) name: &'a OsStr,
}

/// Does `work` at the absolute `path`, which must have no link among its directories.
pub(crate) fn at<T>(path: &Path, work: impl FnOnce(Place<'_>) -> io::Result<T>) -> io::Result<T> {
    let no_parent = || io::Error::other("the root directory cannot have a checkpoint");
    let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(no_parent)?;
    let root = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    let dir = parent.iter().skip(1).try_fold(root, |dir, name| dir.open_dir_nofollow(name))?;
    work(Place { dir: &dir, name })
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Place<'_> {
    pub(crate) fn metadata(self) -> io::Result<Option<Metadata>> {
        if_present(self.dir.symlink_metadata(self.name))
    }

    pub(crate) fn open_dir(self) -> io::Result<Dir> {
        self.dir.open_dir_nofollow(self.name)
    }

    /// Opens a regular file. A FIFO in its place, or a lease on it, cannot block us.
    pub(crate) fn open_file(self) -> io::Result<(std::fs::File, Metadata)> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = openat(self.dir, self.name, flags, Mode::empty())?.into();
        let metadata = Metadata::from_file(&file)?;
        if metadata.is_file() { Ok((file, metadata)) } else { Err(changed()) }
    }

    /// Sets the mode of a directory, or of a file that has no other name: that could be anywhere.
    pub(crate) fn set_mode(self, mode: u32) -> io::Result<()> {
        use cap_std::fs::MetadataExt;
        let check = |it: Metadata| match it.is_dir() || it.is_file() && it.nlink() == 1 {
            true => Ok(Mode::from_raw_mode(mode as RawMode)),
            false => Err(changed()),
        };
        // Linux before 6.6 has no other way to do this without following a link.
        #[cfg(target_os = "linux")]
        {
            use std::os::fd::AsRawFd;
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let held = std::fs::File::from(openat(self.dir, self.name, flags, Mode::empty())?);
            let mode = check(Metadata::from_file(&held)?)?;
            Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", held.as_raw_fd()), mode)?)
        }
        #[cfg(not(target_os = "linux"))]
        {
            let mode = check(self.dir.symlink_metadata(self.name)?)?;
            Ok(rustix::fs::chmodat(
                self.dir,
                self.name,
                mode,
                rustix::fs::AtFlags::SYMLINK_NOFOLLOW,
            )?)
        }
    }
}

pub(crate) fn changed() -> io::Error {
    io::Error::other("it changed meanwhile")
}
