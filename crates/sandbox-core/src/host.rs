//! The caller's surroundings, captured once for a run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::text::show;
use crate::{Error, checkpoint, plan};

/// For a state directory that is no good.
pub(crate) const REMEDY: &str =
    "set PROVEBOX_STATE_DIR to a directory of yours in which programs may run";

/// What a policy is resolved against.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The current directory, unless it is gone.
    pub cwd: Option<PathBuf>,
    /// The caller's home directory.
    pub home: Option<PathBuf>,
    /// The caller's environment.
    pub env: BTreeMap<OsString, OsString>,
    /// Where certificates are kept. No command may write there.
    pub state_dir: Option<PathBuf>,
}

impl Host {
    /// This process's surroundings. `state_dir` overrides the usual state directory, which is
    /// made now so that a plan can protect it.
    pub fn current(state_dir: Option<&Path>) -> Self {
        let host = Host::without_state();
        let state_dir = host.make_state_dir(state_dir);
        // It must be there to be hidden from a command that outlasts the first checkpoint.
        let _ = state_dir.as_ref().map(|dir| make_private_dir(&dir.join(checkpoint::STORE), true));
        Host { state_dir, ..host }
    }

    /// This process's surroundings, for what needs no state directory.
    pub fn without_state() -> Self {
        Host {
            cwd: std::env::current_dir().ok(),
            home: std::env::home_dir().filter(|home| home.is_absolute()),
            env: std::env::vars_os().collect(),
            state_dir: None,
        }
    }

    /// A variable's value, if it is set and not empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The XDG base directory that `variable` names, or `usual` under the home directory.
    pub(crate) fn base_dir(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let named = self.var(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
        named.or_else(|| Some(self.home.as_ref()?.join(usual)))
    }

    fn make_state_dir(&self, chosen: Option<&Path>) -> Option<PathBuf> {
        if let Some(dir) = chosen.or(self.var("PROVEBOX_STATE_DIR").map(Path::new)) {
            let dir = std::path::absolute(dir).ok()?;
            return make_private_dir(&dir, true).ok().map(|()| dir);
        }
        // Making a missing home is not our business, so such a user keeps state beside scratch.
        let has_base = self.var("XDG_STATE_HOME").is_some()
            || self.home.as_ref().is_some_and(|home| home.is_dir());
        let usual = self.base_dir("XDG_STATE_HOME", ".local/state").filter(|_| has_base);
        usual
            .map(|dir| dir.join("provebox"))
            .filter(|dir| make_private_dir(dir, true).is_ok())
            .or_else(|| {
                let dir = crate::scratch::user_root(&std::env::temp_dir()).ok()?.join("state");
                make_private_dir(&dir, true).ok().map(|()| dir)
            })
    }
}

/// The real path of the directory `name` in the state directory, which is made now.
pub fn own_directory(state_dir: Option<&Path>, name: &str) -> Result<PathBuf, Error> {
    let missing = || Error::refused(format!("this needs a state directory; {REMEDY}"));
    let dir = state_dir.ok_or_else(missing)?.join(name);
    let made = make_private_dir(&dir, true).and_then(|()| plan::canonical(&dir));
    match made.and_then(|real| Ok((real.metadata()?, real))) {
        Ok((metadata, real)) if is_ours(&metadata) => Ok(real),
        Ok(_) => Err(Error::refused(format!("another user can write {}; {REMEDY}", show(&dir)))),
        Err(error) => Err(Error::broken(format!("cannot make {}: {error}; {REMEDY}", show(&dir)))),
    }
}

/// Makes `dir` for this user alone. With `reuse`, its parents too, and it may exist already.
pub(crate) fn make_private_dir(dir: &Path, reuse: bool) -> io::Result<()> {
    if reuse && dir.is_dir() {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(reuse).create(dir)
}

/// When a file was last changed or renamed.
pub(crate) fn changed_at(metadata: &Metadata) -> Option<std::time::SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let (seconds, nanoseconds) = (metadata.ctime().try_into().ok()?, metadata.ctime_nsec());
        std::time::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanoseconds as u32))
    }
    #[cfg(not(unix))]
    metadata.modified().ok()
}

/// The effective user id. Windows has none, and gets one that is not root's.
pub(crate) fn uid() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    1000
}

/// The effective group id, likewise.
pub(crate) fn gid() -> u32 {
    #[cfg(unix)]
    return rustix::process::getegid().as_raw();
    #[cfg(not(unix))]
    1000
}

/// The file's owner and permission bits.
pub(crate) fn ownership(metadata: &Metadata) -> (u32, u32) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        (metadata.uid(), metadata.mode())
    }
    #[cfg(not(unix))]
    (uid(), if metadata.permissions().readonly() { 0o500 } else { 0o700 })
}

/// Whether nobody but this user (and root) can have written the file.
pub(crate) fn is_ours(metadata: &Metadata) -> bool {
    let (owner, mode) = ownership(metadata);
    owner == uid() && mode & 0o022 == 0
}

/// The first `limit` bytes of `path`, if it is a regular file. A FIFO in its place cannot block us.
pub(crate) fn read_start(path: &Path, limit: u64) -> Option<Vec<u8>> {
    if !path.metadata().ok()?.is_file() {
        return None;
    }
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        (rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY).bits() as i32,
    );
    let mut bytes = Vec::with_capacity(4096);
    let file = options.read(true).open(path).ok()?;
    io::Read::read_to_end(&mut io::Read::take(file, limit), &mut bytes).ok().map(|_| bytes)
}

/// A path that a file holds.
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}
