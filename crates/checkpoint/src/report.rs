//! What callers are told. Each path is relative to the workspace.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// A record of the workspace before and after one command, or one undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its name.
    pub id: String,
    /// When it was begun.
    #[serde(serialize_with = "time")]
    pub time: SystemTime,
    /// The start of the command line, for a person to read.
    pub command: String,
    /// How many paths changed. There is no number while the command runs, or if provebox was killed.
    pub changes: Option<u64>,
}

/// How the workspace differs after a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The checkpoint's id.
    pub checkpoint: String,
    /// The changed paths, with those in git directories last. An outcome has the first 1,000.
    pub changes: Vec<Change>,
    /// How many more there are.
    pub changes_omitted: u64,
    /// The first 100 paths that were not recorded, and so cannot be brought back.
    pub not_covered: Vec<Remark>,
    /// How many were added, modified and removed in all.
    #[doc(hidden)]
    #[serde(skip)]
    pub counts: [u64; 3],
}

/// One changed path. A directory is listed only if no path beneath it tells of its change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Where it is, from the workspace.
    #[serde(flatten, serialize_with = "path")]
    pub path: PathBuf,
    /// What happened to it.
    pub change: ChangeKind,
}

/// What happened to a path. There will be no other kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, mode or type is another.
    Modified,
    /// It is gone.
    Removed,
}

/// A path that was passed over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remark {
    /// Where it is, from the workspace.
    #[serde(flatten, serialize_with = "path")]
    pub path: PathBuf,
    /// Why, as a clause.
    pub reason: String,
}

/// What an undo did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[must_use = "a conflict is reported only here"]
#[non_exhaustive]
pub struct Undo {
    /// The checkpoint that holds the workspace as it was just before, unless nothing was done.
    pub checkpoint: Option<String>,
    /// How many paths were put back or removed.
    pub restored: u64,
    /// The paths that have changed again since the command. If there is one, nothing was done.
    pub conflicts: Vec<Remark>,
    /// The paths that should have been taken back, and could not be.
    pub failures: Vec<Remark>,
    /// What was left or set aside on purpose.
    pub remarks: Vec<Remark>,
}

impl Remark {
    #[doc(hidden)]
    pub fn new(path: impl Into<PathBuf>, reason: impl fmt::Display) -> Self {
        Remark { path: path.into(), reason: reason.to_string() }
    }
}

impl Undo {
    /// Whether there was no conflict and no failure.
    pub fn success(&self) -> bool {
        self.conflicts.is_empty() && self.failures.is_empty()
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.path, self.reason)
    }
}

/// As with an outcome's streams, a name that is not UTF-8 is also given whole, in base64.
fn path<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(None)?;
    map.serialize_entry("path", &path.to_string_lossy())?;
    if path.to_str().is_none() {
        let bytes = path.as_os_str().as_encoded_bytes();
        map.serialize_entry("path_base64", &base64::prelude::BASE64_STANDARD.encode(bytes))?;
    }
    map.end()
}

fn time<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_seconds(*time))
}
