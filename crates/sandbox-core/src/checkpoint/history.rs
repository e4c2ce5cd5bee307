//! Looking at the checkpoints of a workspace, and undoing one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use provebox_checkpoint::{Changes, Checkpoint, Remark, Store, Undo};
use tokio::task::spawn_blocking;

use super::recording::store;
use crate::audit::{Audit, Hold};
use crate::{Error, Host, Outcome, Policy, Status, plan, resolve};

/// See `provebox::Checkpoints`.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    store: Store,
    workspace: PathBuf,
    host: Host,
}

impl Checkpoints {
    /// Those of the workspace of `policy`.
    pub fn of(policy: &Policy, host: Host) -> Result<Self, Error> {
        let home = host.home.as_deref().map(plan::follow);
        let workspace = plan::workspace(policy, &host, home.as_deref())?.path;
        Ok(Checkpoints { store: store(host.state_dir.as_deref()).map_err(fault)?, workspace, host })
    }

    /// Those of the nearest directory at or above this workspace that has any.
    pub fn or_above(self) -> Result<Self, Error> {
        let found = self.store.workspace_around(&self.workspace).map_err(fault)?;
        Ok(Checkpoints { workspace: found.unwrap_or(&self.workspace).into(), ..self })
    }

    /// The latest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>, Error> {
        self.store.list(&self.workspace).map_err(fault)
    }

    /// How many went.
    pub fn prune(&self) -> Result<u64, Error> {
        self.store.prune().map_err(fault)
    }

    /// The whole list.
    pub fn changes(&self, id: Option<&str>, paths: &[PathBuf]) -> Result<Changes, Error> {
        self.store
            .find(&self.workspace, id)
            .and_then(|it| self.store.changes(&it, paths))
            .map_err(fault)
    }

    /// The patch.
    pub fn diff(
        &self,
        id: Option<&str>,
        paths: &[PathBuf],
        to: &mut dyn Write,
    ) -> Result<(), Error> {
        self.store
            .find(&self.workspace, id)
            .and_then(|it| self.store.patch(&it, paths, to))
            .map_err(fault)
    }

    /// Takes changes back. What it writes may have been a command's, so git's files are watched as if
    /// it were one.
    pub async fn undo(
        self,
        id: Option<String>,
        paths: Vec<PathBuf>,
        force: bool,
    ) -> Result<Undo, Error> {
        let (Checkpoints { store, workspace, host }, wanted) = (self.clone(), paths.clone());
        let prepare = move || {
            let found = id.map_or_else(
                || store.to_undo(&workspace, &wanted),
                |id| store.find(&workspace, Some(&id)),
            );
            let record = found.map_err(fault)?;
            let (workspace, git_dirs) =
                record.scope.roots.split_first().expect("it has a workspace");
            if !Path::new(workspace).is_dir() {
                return Err(Error::invalid(format!(
                    "the workspace {workspace:?} is gone; make that directory, and undo again"
                )));
            }
            let git_dirs = git_dirs.iter().filter(|dir| Path::new(dir).exists());
            let policy = git_dirs.fold(Policy::workspace(workspace), Policy::write);
            Ok::<_, Error>((resolve(&policy, &host)?, record))
        };
        let (plan, record) = spawn_blocking(prepare).await.map_err(Error::failed)??;
        let (scope, audit) = (record.scope.clone(), Audit::begin(&plan, Hold::default()).await?);
        let undone = spawn_blocking(move || self.store.undo(&record, &paths, force)).await;
        let mut outcome = Outcome { started: true, ..Outcome::new(Status::Ok, None) };
        if let Some(audit) = audit {
            audit.end(&mut outcome).await;
        }
        let mut undo = undone.map_err(Error::failed)?.map_err(fault)?;
        let found = outcome.denials.into_iter();
        undo.remarks
            .extend(found.map(|it| Remark::new(scope.relative(Path::new(&it.target)), it.hint)));
        undo.failures.extend(outcome.reason.map(|reason| Remark::new(".", reason)));
        Ok(undo)
    }
}

fn fault(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidInput => Error::invalid(error.to_string()),
        _ => Error::broken(error.to_string()),
    }
}
