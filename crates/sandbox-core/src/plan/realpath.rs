//! Following a path's links, also when its end does not exist.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::{FileKind, Link};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// Where a path leads.
#[derive(Debug)]
pub(crate) struct Real {
    pub(crate) path: PathBuf,
    pub(crate) kind: FileKind,
    /// The links that were followed, in order.
    pub(crate) links: Vec<Link>,
    /// Why the walk stopped early, if it was for more than a missing name. Whether the path
    /// exists is then unknown.
    pub(crate) obstacle: Option<io::Error>,
}

/// Resolves the absolute `path`. What lies past a missing name is kept as written.
pub(crate) fn real_path(path: &Path) -> Real {
    real_path_from(Path::new(""), path)
}

/// Where the absolute `path` leads, also when its end does not exist.
pub fn follow(path: &Path) -> PathBuf {
    real_path(path).path
}

/// Resolves `path` from the real directory `base`, which is not examined again.
pub(crate) fn real_path_from(base: &Path, path: &Path) -> Real {
    let mut real = Real {
        path: base.to_owned(),
        kind: FileKind::Directory,
        links: Vec::new(),
        obstacle: None,
    };
    real.walk(path);
    real
}

/// The real path of something that must exist, in the form that plans use.
pub(crate) fn canonical(path: &Path) -> io::Result<PathBuf> {
    let real = real_path(&std::path::absolute(path)?);
    match real.kind {
        FileKind::Absent => Err(real.obstacle.unwrap_or(io::ErrorKind::NotFound.into())),
        _ => Ok(real.path),
    }
}

/// The directory of the last few paths, held open so that the kernel need not walk there again.
#[derive(Default)]
pub(super) struct Recent {
    path: PathBuf,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    held: Option<File>,
}

impl Recent {
    /// Where `name` leads from the directory `dir`.
    pub(super) fn join(&mut self, mut dir: Real, name: &OsStr) -> Real {
        if self.path.as_os_str() != dir.path {
            *self = Recent { path: dir.path.clone(), held: None };
        } else if let Some(kind) = self.kind_of(name) {
            dir.path.push(name);
            return Real { kind, ..dir };
        }
        dir.join(name)
    }

    /// What `name` is, if it is there and is no link.
    #[cfg(target_os = "linux")]
    fn kind_of(&mut self, name: &OsStr) -> Option<FileKind> {
        use rustix::fs::{AtFlags, FileType, Mode, OFlags, open, statat};

        // Backends open it by its whole path.
        const PATH_MAX: usize = 4096;
        if self.path.as_os_str().len() + 1 + name.len() >= PATH_MAX {
            return None;
        }
        if self.held.is_none() {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            self.held = Some(open(&self.path, flags, Mode::empty()).ok()?.into());
        }
        let status = statat(self.held.as_ref()?, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        match FileType::from_raw_mode(status.st_mode) {
            FileType::Symlink => None,
            FileType::Directory => Some(FileKind::Directory),
            _ => Some(FileKind::File),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn kind_of(&mut self, _: &OsStr) -> Option<FileKind> {
        None
    }
}

impl Real {
    /// Where `path` leads from here.
    pub(super) fn join(mut self, path: impl AsRef<Path>) -> Real {
        self.walk(path.as_ref());
        self
    }

    fn walk(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::Prefix(_) | Component::RootDir => {
                    self.path.push(component);
                    self.kind = FileKind::Directory;
                }
                Component::ParentDir => {
                    self.path.pop();
                    self.kind = if self.path.is_dir() { FileKind::Directory } else { self.kind };
                }
                Component::Normal(name) => {
                    self.path.push(name);
                    if self.kind != FileKind::Absent {
                        self.kind = self.examine().unwrap_or_else(|error| self.stop(error));
                    }
                }
            }
        }
    }

    fn examine(&mut self) -> io::Result<FileKind> {
        let metadata = self.path.symlink_metadata()?;
        if !metadata.is_symlink() {
            return Ok(if metadata.is_dir() { FileKind::Directory } else { FileKind::File });
        }
        if self.links.len() >= MAX_LINKS {
            return Err(io::Error::other("too many levels of symbolic links"));
        }
        let target = self.path.read_link()?;
        self.links.push(Link { path: self.path.clone(), target: target.clone() });
        self.path.pop();
        self.walk(&target);
        Ok(self.kind)
    }

    fn stop(&mut self, error: io::Error) -> FileKind {
        if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
            self.obstacle = Some(error);
        }
        FileKind::Absent
    }
}
