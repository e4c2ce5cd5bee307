//! Seeing what a command changed, and taking it back.
//!
//! ```
//! use provebox::{Policy, Sandbox};
//!
//! # async fn example() -> Result<(), provebox::Error> {
//! let sandbox = Sandbox::new(Policy::workspace(".").checkpoint());
//! let outcome = sandbox.command("make").arg("upgrade").output().await;
//! if let Some(changes) = outcome.changes.as_ref().filter(|_| !outcome.success()) {
//!     let (checkpoints, id) = (sandbox.checkpoints()?, Some(changes.checkpoint.as_str()));
//!     checkpoints.diff(id, &[], &mut std::io::stdout())?;
//!     assert!(checkpoints.undo(id, &[], false)?.success());
//! }
//! # Ok(())
//! # }
//! ```

#[cfg(unix)]
use std::{io::Write, path::PathBuf};

#[doc(hidden)]
pub use provebox_core::Recording;
pub use provebox_core::{Change, ChangeKind, Changes, Checkpoint, Remark, Undo};

#[cfg(unix)]
use crate::{Error, Sandbox, runtime};

/// The checkpoints of one workspace, from [`Sandbox::checkpoints`]. Its methods block.
///
/// Where one takes an `id`, `None` is the latest. Where one takes `paths`, they start at the workspace,
/// and each stands for all beneath it. With none, all count.
#[cfg(unix)]
#[derive(Clone, Debug)]
pub struct Checkpoints(provebox_core::Checkpoints);

#[cfg(unix)]
impl Sandbox {
    /// The checkpoints of this sandbox's workspace, whichever policy made them.
    pub fn checkpoints(&self) -> Result<Checkpoints, Error> {
        provebox_core::Checkpoints::of(&self.policy, self.registry.host()).map(Checkpoints)
    }
}

#[cfg(unix)]
impl Checkpoints {
    /// All of them, the latest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>, Error> {
        self.0.list()
    }

    /// What changed during one, however long the list is.
    pub fn changes(&self, id: Option<&str>, paths: &[PathBuf]) -> Result<Changes, Error> {
        self.0.changes(id, paths)
    }

    /// Writes the same as a patch for `git apply`. It has the command's bytes, terminal controls included.
    pub fn diff(
        &self,
        id: Option<&str>,
        paths: &[PathBuf],
        to: &mut dyn Write,
    ) -> Result<(), Error> {
        self.0.diff(id, paths, to)
    }

    /// Takes the changes back. If a path has changed again since, or the command's end was never recorded,
    /// it reports a conflict and changes nothing, unless `force` is set. An undo makes a checkpoint of
    /// its own, so it can be undone too.
    pub fn undo(&self, id: Option<&str>, paths: &[PathBuf], force: bool) -> Result<Undo, Error> {
        pollster::block_on(runtime::run(self.0.clone().undo(
            id.map(String::from),
            paths.into(),
            force,
        )))
    }

    /// Removes the oldest checkpoints of all workspaces until the store is well within its limits, and
    /// returns how many went. Runs do this by themselves when a limit is passed.
    pub fn prune(&self) -> Result<u64, Error> {
        self.0.prune()
    }

    /// Those of the nearest directory at or above the workspace that has any.
    #[doc(hidden)]
    pub fn or_above(self) -> Result<Self, Error> {
        self.0.or_above().map(Checkpoints)
    }
}
