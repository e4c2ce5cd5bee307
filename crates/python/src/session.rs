//! A session and its files.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use provebox::{FileType, Metadata};
use pyo3::prelude::*;

use crate::error::{blame, raise, raise_for};
use crate::policy::{self, size};
use crate::run::Command;
use crate::task::{Owned, Task};

type Value<'py> = Bound<'py, PyAny>;
type Inner = Arc<provebox::Session>;
/// The kind, the size, the mode, and the seconds since the epoch.
type Facts = (&'static str, u64, u32, f64);

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Session(Owned<Inner>);

impl Session {
    pub(crate) fn new(session: provebox::Session) -> Self {
        Session(Owned::new(Arc::new(session)))
    }

    /// Starts an operation on `path`, whose failure is an `OSError` that names that.
    fn perform<T, F>(
        &self,
        path: &Value<'_>,
        job: impl FnOnce(Inner, PathBuf) -> F,
    ) -> PyResult<Task>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        let (py, path) = (path.py(), named("path", path)?);
        let job = job(Arc::clone(self.0.get()?), path.clone());
        Task::start(py, async move { job.await.map_err(|error| raise_for(&path, &error)) })
    }
}

#[pymethods]
impl Session {
    /// Its backend, and where its commands start.
    fn facts(&self) -> PyResult<(&str, OsString)> {
        self.0.get().map(|session| (session.backend(), session.plan().cwd().into()))
    }

    fn command(&self, args: Vec<Value<'_>>) -> PyResult<Command> {
        let session = self.0.get()?;
        Command::new(&args, |program| session.command(program))
    }

    fn read(&self, path: Value<'_>, max_size: Value<'_>) -> PyResult<Task> {
        let most = size(&max_size).map_err(|error| blame(path.py(), "max_size", error))?;
        self.perform(&path, async move |session, path| session.read_at_most(path, most).await)
    }

    fn write(&self, path: Value<'_>, content: &[u8], parents: bool) -> PyResult<Task> {
        let content = content.to_vec();
        self.perform(&path, async move |session, path| {
            match (session.write(&path, &content).await, path.parent()) {
                (Err(error), Some(parent))
                    if parents && error.kind() == io::ErrorKind::NotFound =>
                {
                    create_dirs(&session, parent).await?;
                    session.write(&path, &content).await
                }
                (result, _) => result,
            }
        })
    }

    fn list(&self, path: Value<'_>) -> PyResult<Task> {
        self.perform(&path, async |session, path| {
            let entries = session.list(path).await?.into_iter();
            Ok(entries.map(|entry| (entry.name, facts(entry.metadata))).collect::<Vec<_>>())
        })
    }

    fn stat(&self, path: Value<'_>) -> PyResult<Task> {
        self.perform(&path, async |session, path| session.stat(path).await.map(facts))
    }

    fn create_dir(&self, path: Value<'_>, parents: bool) -> PyResult<Task> {
        self.perform(&path, async move |session, path| match parents {
            true => create_dirs(&session, &path).await,
            false => session.create_dir(path).await,
        })
    }

    fn rename(&self, source: Value<'_>, target: Value<'_>) -> PyResult<Task> {
        let target = named("target", &target)?;
        self.perform(&source, async move |session, path| session.rename(path, target).await)
    }

    fn remove(&self, path: Value<'_>) -> PyResult<Task> {
        self.perform(&path, async |session, path| session.remove(path).await)
    }

    /// With `stop`, it is ended. The task is done when nothing of it is left.
    fn end(&self, py: Python<'_>, stop: bool) -> PyResult<Task> {
        let session = Arc::clone(self.0.get()?);
        Task::start(py, async move {
            if stop { session.stop().await } else { session.ended().await }.map_err(raise)
        })
    }
}

/// Like `mkdir -p`.
async fn create_dirs(session: &provebox::Session, path: &Path) -> io::Result<()> {
    let mut missing = Vec::new();
    for dir in path.ancestors().filter(|dir| !dir.as_os_str().is_empty()) {
        match session.stat(dir).await {
            Ok(found) if found.kind == FileType::Directory => break,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => missing.push(dir),
        }
    }
    for dir in missing.into_iter().rev() {
        // Another caller may be making it too.
        if let Err(error) = session.create_dir(dir).await
            && !session.stat(dir).await.is_ok_and(|found| found.kind == FileType::Directory)
        {
            return Err(error);
        }
    }
    Ok(())
}

fn named(name: &str, path: &Value<'_>) -> PyResult<PathBuf> {
    policy::word(path).map(PathBuf::from).map_err(|error| blame(path.py(), name, error))
}

fn facts(Metadata { kind, size, mode, modified, .. }: Metadata) -> Facts {
    let kind = match kind {
        FileType::File => "file",
        FileType::Directory => "directory",
        FileType::Symlink => "symlink",
        _ => "other",
    };
    let since = modified.duration_since(UNIX_EPOCH);
    (
        kind,
        size,
        mode,
        since.map_or_else(|early| -early.duration().as_secs_f64(), |it| it.as_secs_f64()),
    )
}
