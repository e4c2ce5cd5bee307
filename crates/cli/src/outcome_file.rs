//! The file of `--outcome`. We write it unconfined, so no command may choose where it is, and the
//! caller trusts it, so no command may change it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use provebox::{Access, Error, Flag, Plan};

/// A path that no command has redirected.
pub(crate) struct Target {
    pub(crate) path: PathBuf,
    /// Whether the policy lets a command write there.
    pub(crate) is_exposed: bool,
}

impl Target {
    /// Where `path` leads. With no `plan`, nothing tells where earlier commands could make links, so
    /// only those in the root directory are followed.
    pub(crate) fn find(path: &Path, plan: Option<&Plan>) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(|error| failure(path, error))?;
        if descriptor(&path).is_some() || path == Path::new("/dev/null") {
            return Ok(Target { path, is_exposed: false });
        }
        let Some(plan) = plan else {
            let is_doubtful = |part: &Path| part.components().count() > 2 && part.is_symlink();
            return match path.ancestors().any(is_doubtful) {
                true => Err(failure(&path, io::Error::other("it leads through a link"))),
                false => Ok(Target { path, is_exposed: true }),
            };
        };
        let path = plan.follow_safely(&path, Flag::Outcome)?;
        Ok(Target { is_exposed: plan.access(&path) == Access::Write, path })
    }

    /// Opens it empty, so that an earlier outcome cannot pass for this one.
    pub(crate) fn open(&self) -> Result<File, Error> {
        open(&self.path).map_err(|error| failure(&self.path, error))
    }
}

#[cfg(unix)]
fn open(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};

    if let Some(fd) = descriptor(path) {
        return crate::sys::duplicate(fd);
    }
    // A FIFO that a command has left would keep us waiting.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().create(true).append(true).custom_flags(flags).open(path)?;
    match file.metadata()? {
        it if it.file_type().is_char_device() => Ok(file),
        it if it.is_file() && it.nlink() == 1 => file.set_len(0).map(|()| file),
        _ => Err(io::Error::other("it is not a regular file with one name")),
    }
}

#[cfg(not(unix))]
fn open(path: &Path) -> io::Result<File> {
    File::create(path)
}

/// The descriptor of the caller's that `path` names.
fn descriptor(path: &Path) -> Option<i32> {
    match path.to_str()?.rsplit_once('/')? {
        ("/dev", "stdout") => Some(1),
        ("/dev", "stderr") => Some(2),
        ("/dev/fd" | "/proc/self/fd", number) => number.parse().ok(),
        _ => None,
    }
}

fn failure(path: &Path, error: io::Error) -> Error {
    Error::invalid(format!("{}: cannot write {path:?}: {error}; name another file", Flag::Outcome))
}
