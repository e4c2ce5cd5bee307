//! What differs between systems.

#[cfg_attr(not(unix), path = "windows.rs")]
#[cfg_attr(unix, path = "unix.rs")]
mod os;

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::SystemTime;

#[cfg(unix)]
#[allow(unused_imports, reason = "the watcher's own executable has no use for it")]
pub(crate) use self::os::nudge;
pub(crate) use self::os::{Dir, dates_changes, has_a_name, open_file, path_of};

/// What tells one file, and one state of it, from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// A hash of its device, its inode and, since inodes are used again, its time of birth.
    pub(crate) identity: u64,
    /// Its device and inode alone, which an overlay keeps when it copies a directory up.
    pub(crate) inode: (u64, u64),
    /// When it last changed, as by [`now`]. Unlike the time of modification, no command can set it.
    pub(crate) changed: u64,
    pub(crate) has_other_names: bool,
    pub(crate) is_executable: bool,
    /// Whether its owner may not enter it, if it is a directory.
    pub(crate) is_locked: bool,
}

impl Stamp {
    /// Whether it surely changed before `time`. A file system's clock lags by up to one tick, and
    /// some count only seconds.
    pub(crate) fn is_before(self, time: u64) -> bool {
        const SECOND: u64 = 1_000_000_000;
        let tick = if self.changed.is_multiple_of(SECOND) { 2 * SECOND } else { SECOND / 50 };
        self.changed.saturating_add(tick) < time
    }
}

/// Nanoseconds since 1970.
pub(crate) fn now() -> u64 {
    nanoseconds(SystemTime::now())
}

pub(crate) fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// A name that no command can guess, and so take first.
pub(crate) fn random_name() -> String {
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}
