//! Nothing runs on Windows yet, but a policy can be explained there. So this reads, and no more.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::Stamp;

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

impl Stamp {
    pub(crate) fn of(_: &Metadata) -> Self {
        Stamp {
            identity: 0,
            inode: (0, 0),
            changed: u64::MAX,
            has_other_names: false,
            is_executable: true,
            is_locked: false,
        }
    }
}

pub(crate) fn has_a_name(_: &Metadata) -> bool {
    true
}

pub(crate) fn open_file(path: &Path) -> io::Result<(File, Metadata)> {
    let file = File::open(path)?;
    file.metadata().map(|metadata| (file, metadata))
}

pub(crate) fn dates_changes(_: &File) -> bool {
    false
}

/// None can be opened.
pub(crate) enum Dir {}

impl Dir {
    pub(crate) fn open(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn unlock(_: &Path, _: u32) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn identify(&self, _: &OsStr) -> io::Result<u64> {
        match *self {}
    }

    pub(crate) fn create(&self, _: &OsStr) -> io::Result<File> {
        match *self {}
    }

    pub(crate) fn create_dir(&self, _: &OsStr) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn rename(&self, _: &OsStr, _: &Dir, _: &OsStr) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn remove(&self, _: &OsStr) -> io::Result<()> {
        match *self {}
    }
}
