//! The file of `--outcome`. We write it unconfined, so no command may choose where it is, and the
//! caller trusts it, so no command may change it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use provebox::{Access, Error, Flag, Plan, Policy, Sandbox};

/// Names for what the caller has opened itself.
const OWN: [&str; 5] = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// A path that no command has redirected.
pub(crate) struct Target {
    pub(crate) path: PathBuf,
    /// Whether the policy lets a command write there.
    pub(crate) is_exposed: bool,
}

impl Target {
    /// Where `path` leads. With no `plan`, nothing is going to run, and the default policy stands for
    /// those of earlier runs.
    pub(crate) fn find(path: &Path, plan: Option<&Plan>) -> Result<Self, Error> {
        let Some(plan) = plan else {
            return Target::find(path, Some(&Sandbox::new(Policy::default()).plan()?));
        };
        let path = std::path::absolute(path).map_err(|error| failure(path, error))?;
        if is_own(&path) {
            return Ok(Target { path, is_exposed: false });
        }
        let path = plan.follow_safely(&path, Flag::Outcome)?;
        Ok(Target { is_exposed: plan.access(&path) == Access::Write, path })
    }

    /// Opens it empty, so that an earlier outcome cannot pass for this one.
    pub(crate) fn open(&self) -> Result<File, Error> {
        let mut options = File::options();
        options.create(true).append(true);
        if is_own(&self.path) {
            return options.open(&self.path).map_err(|error| failure(&self.path, error));
        }
        // A FIFO that a command has left would keep us waiting.
        #[cfg(unix)]
        if self.is_exposed {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags);
        }
        let opened = options.open(&self.path).and_then(|file| {
            let metadata = file.metadata()?;
            #[cfg(unix)]
            if self.is_exposed && std::os::unix::fs::MetadataExt::nlink(&metadata) > 1 {
                return Err(io::Error::other("it has a second name, by which it could be changed"));
            }
            if metadata.is_file() || self.is_exposed {
                file.set_len(0)?;
            }
            Ok(file)
        });
        opened.map_err(|error| failure(&self.path, error))
    }
}

fn is_own(path: &Path) -> bool {
    OWN.iter().any(|own| path == Path::new(own) || path.parent() == Some(Path::new(own)))
}

fn failure(path: &Path, error: io::Error) -> Error {
    Error::invalid(format!("{}: cannot write {path:?}: {error}; name another file", Flag::Outcome))
}
