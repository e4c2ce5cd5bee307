//! Looking at a tree that a hostile command may be changing.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use crate::sys::{self, path_of};

/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_NAME: usize = 255;
/// Within those limits, one path could still take seconds to follow.
const MAX_STEPS: usize = 4096;

/// Where a path leads.
#[derive(Debug)]
pub(crate) struct Real {
    pub(crate) path: PathBuf,
    /// `None` if nothing is there.
    pub(crate) metadata: Option<Metadata>,
    /// The links on the way, in order, each with its text.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// How much work it was to get there: one for each name, and more for each in a long path.
    pub(crate) steps: usize,
}

/// A path that could not be examined.
#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) path: PathBuf,
    pub(crate) error: io::Error,
}

impl Real {
    /// Follows `path` from the real directory `base`. What lies past a missing name is kept as
    /// written. It stops at `/proc`, whose links lead elsewhere for git than for us.
    pub(crate) fn of(base: &Path, path: impl AsRef<Path>) -> Result<Self, Obstacle> {
        let mut real = Real { path: base.to_owned(), metadata: None, links: Vec::new(), steps: 0 };
        let path = path.as_ref();
        let walked = real.walk(if path.as_os_str().is_empty() { Path::new(".") } else { path });
        match walked {
            Ok(()) => Ok(real),
            Err(error) => Err(Obstacle { path: real.path, error }),
        }
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.metadata.as_ref().is_some_and(Metadata::is_dir)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.metadata.as_ref().is_some_and(Metadata::is_file)
    }

    /// Whether it depends on the process that looks.
    pub(crate) fn is_per_process(&self) -> bool {
        self.path.as_os_str() == "/proc" || self.path.as_os_str() == "/dev/fd"
    }

    fn walk(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                _ if self.is_per_process() || self.links.len() > MAX_LINKS => break,
                Component::ParentDir => drop(self.path.pop()),
                Component::CurDir => {}
                _ => self.path.push(component),
            }
            self.steps += 1 + self.path.as_os_str().len() / 64;
            if self.steps > MAX_STEPS {
                return Err(io::Error::other("the way there is too long"));
            }
            self.metadata = match component.as_os_str().as_encoded_bytes() {
                name if name.len() > MAX_NAME || name.contains(&0) => None,
                _ => if_present(self.path.symlink_metadata())?,
            };
            if self.metadata.take_if(|metadata| metadata.is_symlink()).is_some() {
                // It can have been replaced since we looked, and then the next walk sees that.
                let Some(text) = if_present(self.path.read_link())? else { continue };
                self.links.push((self.path.clone(), text.clone()));
                self.path.pop();
                self.walk(&text)?;
            }
        }
        Ok(())
    }
}

/// `None` if the error says that nothing of the kind is there.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidInput) => Ok(None),
        _ => result.map(Some),
    }
}

/// The content of the regular file `path`, and what it was read from. Past `limit` it is an error.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Metadata)> {
    let (file, metadata) = sys::open_file(path)?;
    let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize + 1);
    if metadata.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {} KiB", limit >> 10)));
    }
    Ok((bytes, metadata))
}

/// The path that follows `prefix` in a one-line file, as git reads it.
pub(crate) fn pointer(text: &[u8], prefix: &[u8]) -> Option<PathBuf> {
    let text = text.strip_prefix(prefix)?;
    let line_end = text.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
    let path = text[..text.len() - line_end].split(|&byte| byte == 0).next()?;
    (!text.is_empty()).then(|| path_of(path))
}

/// Whether git could take the directory `dir` for a git directory.
pub(crate) fn is_git_directory(dir: &Path) -> bool {
    let has = |name| dir.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
