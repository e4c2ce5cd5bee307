//! A policy, and what can be asked of it.

use std::path::PathBuf;
use std::sync::Arc;

use provebox::{Access, Registry};
use pyo3::prelude::*;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::callback::call;
use crate::checkpoint::Checkpoints;
use crate::error::raise;
use crate::policy::Policy;
use crate::run::{Command, Ended};
use crate::session::Session;
use crate::task::Task;

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Sandbox(provebox::Sandbox);

#[pymethods]
impl Sandbox {
    #[new]
    fn new(policy: &Policy, state_dir: Option<PathBuf>, decide: Option<Py<PyAny>>) -> Self {
        let mut policy = policy.0.clone();
        if let Some(decide) = decide.map(Arc::new) {
            policy =
                policy.on_unlisted_host(move |host, port| ask(Arc::clone(&decide), host, port));
        }
        Sandbox(provebox::Sandbox::with_registry(policy, registry(state_dir)))
    }

    fn command(&self, args: Vec<Bound<'_, PyAny>>) -> PyResult<Command> {
        Command::new(&args, |program| self.0.command(program))
    }

    fn session(&self, py: Python<'_>) -> PyResult<Task> {
        let sandbox = self.0.clone();
        Task::start(py, async move { sandbox.session().await.map(Session::new).map_err(raise) })
    }

    fn check(&self, py: Python<'_>) -> PyResult<Task> {
        let sandbox = self.0.clone();
        Task::start(py, async move { Ok(sandbox.check().await.map_err(raise)?.backend) })
    }

    /// It gives the JSON and the text.
    fn explain(
        &self,
        py: Python<'_>,
        paths: Vec<PathBuf>,
        program: Option<PathBuf>,
    ) -> PyResult<Task> {
        let sandbox = self.0.clone();
        Task::start(py, async move {
            let explained = match program {
                Some(program) => sandbox.command(program).explain().await,
                None => sandbox.explain().await,
            };
            let mut explanation = explained.map_err(raise)?;
            paths.iter().for_each(|path| _ = explanation.ask(path));
            Ok((json(&explanation), explanation.to_string()))
        })
    }

    fn access(&self, py: Python<'_>, path: PathBuf) -> PyResult<&'static str> {
        Ok(match py.detach(|| self.0.plan()).map_err(raise)?.access(path) {
            Access::None => "none",
            Access::Read => "read",
            Access::Write => "write",
        })
    }

    fn checkpoints(&self, py: Python<'_>) -> PyResult<Checkpoints> {
        py.detach(|| self.0.checkpoints()).map(Checkpoints).map_err(raise)
    }

    fn learn(&self, py: Python<'_>, ended: &Ended) -> PyResult<String> {
        Ok(py.detach(|| self.0.learn(&ended.0)).map_err(raise)?.to_string())
    }
}

#[pyfunction]
pub(crate) fn doctor(
    py: Python<'_>,
    backend: &str,
    image: Option<String>,
    fresh: bool,
    state_dir: Option<PathBuf>,
) -> PyResult<Task> {
    let doctor = registry(state_dir).doctor().backend(backend).fresh(fresh);
    let doctor = image.into_iter().fold(doctor, provebox::Doctor::image);
    Task::start(py, async { Ok(json(&doctor.run().await.map_err(raise)?)) })
}

fn registry(state_dir: Option<PathBuf>) -> Registry {
    state_dir.into_iter().fold(Registry::builtin(), Registry::state_dir)
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has no odd keys")
}

/// Calls `decide` on a thread of its own, since it may wait for a person. Only `True` allows.
async fn ask(decide: Arc<Py<PyAny>>, host: String, port: u16) -> bool {
    let (answer, answered) = oneshot::channel();
    let decide = move || answer.send(call(&decide, (host, port), |it| it.extract::<bool>()));
    let _ = std::thread::Builder::new().spawn(decide);
    answered.await == Ok(Ok(true))
}
