//! One command, from its builder to its outcome.

use std::os::fd::RawFd;

use provebox::{Handle, Outcome, Signal, Stdio};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::error::{bad, blame};
use crate::policy::{number, path, size, time, variables, word};
use crate::sys;
use crate::task::{Owned, Task};

// Beside `subprocess`'s own `PIPE`, which Python has replaced by now.
const STDOUT: RawFd = -2;
const DEVNULL: RawFd = -3;
const CAPTURE: RawFd = -4;

type Value<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Command(Owned<provebox::Command>);

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Child {
    handle: Owned<Handle>,
    /// It gives an `Ended`.
    #[pyo3(get)]
    task: Py<Task>,
}

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Ended(pub(crate) Outcome);

impl Command {
    /// `new` makes the builder for the program, which is the first of `args`.
    pub(crate) fn new(
        args: &[Value<'_>],
        new: impl FnOnce(&std::ffi::OsStr) -> provebox::Command,
    ) -> PyResult<Self> {
        let word = |arg: &Value<'_>| word(arg).map_err(|error| blame(arg.py(), "args", error));
        let words = args.iter().map(word).collect::<PyResult<Vec<_>>>()?;
        let (program, args) =
            words.split_first().ok_or_else(|| bad("args: it names no program"))?;
        let mut command = new(program);
        command.args(args);
        Ok(Command(Owned::new(command)))
    }
}

#[pymethods]
impl Command {
    /// Starts it, with the `options` that `run` takes.
    fn spawn(&self, py: Python<'_>, options: &Bound<'_, PyDict>) -> PyResult<Child> {
        let mut command = self.0.get()?.clone();
        for (name, value) in options {
            let name = name.to_string();
            set(&mut command, &name, &value).map_err(|error| blame(py, &name, error))?;
        }
        let child = py.detach(move || command.spawn());
        let handle = Owned::new(child.handle());
        let task = Task::start(py, async { Ok(Ended(child.await)) })?;
        Ok(Child { handle, task: Py::new(py, task)? })
    }
}

fn set(command: &mut provebox::Command, name: &str, value: &Value<'_>) -> PyResult<()> {
    match name {
        "input" => command.stdin(Stdio::bytes(value.cast::<PyBytes>()?.as_bytes())),
        "stdin" => command.stdin(stream(value.extract()?)?),
        "stdout" => command.stdout(stream(value.extract()?)?),
        "stderr" if value.extract::<Option<RawFd>>()? == Some(STDOUT) => command.merge_stderr(),
        "stderr" => command.stderr(stream(value.extract()?)?),
        "cwd" | "env" | "timeout" | "max_output" | "keep_output" | "terminal" | "checkpoint"
            if value.is_none() =>
        {
            command
        }
        "cwd" => command.current_dir(path(value)?),
        "env" => {
            variables(value)?.into_iter().fold(command, |command, (name, value)| match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            })
        }
        "timeout" => command.timeout(time(value)?),
        "max_output" => command.max_output(size(value)?),
        "keep_output" => command.keep_output(size(value)?),
        "checkpoint" => command.checkpoint(value.extract()?),
        "terminal" => {
            let (rows, columns): (Value<'_>, Value<'_>) = value.extract()?;
            command.terminal(side(&rows)?, side(&columns)?)
        }
        _ => return Err(pyo3::exceptions::PyTypeError::new_err("there is no such keyword")),
    };
    Ok(())
}

fn side(value: &Value<'_>) -> PyResult<u16> {
    Ok(number(value, u16::MAX.into())? as u16)
}

fn stream(fd: Option<RawFd>) -> PyResult<Stdio> {
    Ok(match fd {
        None => Stdio::inherit(),
        Some(DEVNULL) => Stdio::null(),
        Some(CAPTURE) => Stdio::capture(),
        Some(fd) => sys::duplicate(fd)?.into(),
    })
}

/// Ctrl-C can arrive before Python has taken charge of it.
impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.cancel();
    }
}

#[pymethods]
impl Child {
    fn cancel(&self) -> PyResult<()> {
        self.handle.get().map(Handle::cancel)
    }

    fn signal(&self, number: i32) -> PyResult<()> {
        let signal = Signal::from_number(number);
        let signal = signal
            .ok_or_else(|| bad("signal: send SIGHUP, SIGINT, SIGQUIT, SIGKILL or SIGTERM"))?;
        self.handle.get().map(|handle| handle.signal(signal))
    }

    fn resize(&self, rows: Value<'_>, columns: Value<'_>) -> PyResult<()> {
        let side = |name, value| side(value).map_err(|error| blame(rows.py(), name, error));
        let (rows, columns) = (side("rows", &rows)?, side("columns", &columns)?);
        self.handle.get().map(|handle| handle.resize(rows, columns))
    }
}

#[pymethods]
impl Ended {
    /// The outcome as JSON with empty streams, the two streams, the exit status, and a sentence.
    fn parts(&self) -> (String, &[u8], &[u8], u8, String) {
        let Ended(outcome) = self;
        let json = serde_json::to_string(&outcome.without_output()).expect("it has no odd keys");
        (json, &outcome.stdout, &outcome.stderr, outcome.exit_status(), outcome.to_string())
    }
}
