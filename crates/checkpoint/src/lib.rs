//! Internal to provebox: records a workspace, lists what changed in it, and takes that back. Only what
//! `provebox` re-exports is a stable interface.
//!
//! This runs unconfined, in a tree that a command has made and may still be changing. So it works from
//! directory descriptors, one name at a time, follows no link, and never runs git.
//!
//! | Module | Job |
//! |---|---|
//! | `tree` | A recorded tree, and how two differ |
//! | `objects`, `record`, `prune` | The store on disk |
//! | `place`, `scan`, `recording` | From the files to a tree, before and after a command |
//! | `patch` | From two trees to a patch |
//! | `undo`, `merge`, `restore` | Taking changes back: the whole, what is to be done, and doing it |
#![forbid(unsafe_code)]

#[cfg(unix)]
mod merge;
#[cfg(unix)]
mod objects;
#[cfg(unix)]
mod patch;
#[cfg(unix)]
mod place;
#[cfg(unix)]
mod prune;
#[cfg(unix)]
mod record;
#[cfg(unix)]
mod recording;
mod report;
#[cfg(unix)]
mod restore;
#[cfg(unix)]
mod scan;
#[cfg(all(test, unix))]
mod tests;
#[cfg(unix)]
mod tree;
#[cfg(unix)]
mod undo;

pub use self::report::{Change, ChangeKind, Changes, Checkpoint, Remark, Undo};
#[cfg(unix)]
pub use self::{
    objects::{Limits, Store},
    record::{Record, Scope, Zone},
    recording::Recording,
};
