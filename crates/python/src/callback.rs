//! Calling a function of the user's.
//!
//! A thread of the library's leaves that to one that Python starts. An interpreter that is exiting ends
//! the threads that run its code by unwinding them, which would abort the process in Rust.

use std::sync::mpsc;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyTuple};

use crate::sys;

/// Blocks until `function` has returned, and gives what `read` makes of that. An exception may quote
/// a token, so the error has only its type, and Python prints the rest.
pub(crate) fn call<T: Send + 'static>(
    function: &Py<PyAny>,
    args: impl for<'py> IntoPyObject<'py>,
    read: fn(&Bound<'_, PyAny>) -> PyResult<T>,
) -> Result<T, String> {
    let (answer, answered) = mpsc::channel();
    let reply = move |given: &Bound<'_, PyTuple>| -> PyResult<()> {
        let (py, (value, is_raised)) = (given.py(), given.extract::<(Bound<'_, PyAny>, bool)>()?);
        let verb = if is_raised { "raised" } else { "returned" };
        let problem = format!("its function {verb} {}", value.get_type().name()?);
        if is_raised && value.is_instance_of::<PyKeyboardInterrupt>() {
            let _ = answer.send(Err(problem));
            return Err(PyErr::from_value(value));
        }
        let result = if is_raised { Err(PyErr::from_value(value)) } else { read(&value) };
        let result = result.map_err(|error| error.write_unraisable(py, None));
        let _ = answer.send(result.map_err(|()| problem));
        Ok(())
    };
    let is_callers = sys::is_pythons_thread();
    let start = |py: Python<'_>| -> PyResult<()> {
        let reply = PyCFunction::new_closure(py, None, None, move |given, _| reply(given))?;
        let body = py.import("provebox._common")?.getattr("call_back")?;
        let (threads, args) = (py.import("_thread")?, (function, args, reply));
        // gevent puts a function in its place that starts no thread.
        match threads.getattr("start_new_thread")?.cast::<PyCFunction>() {
            Ok(start) if !is_callers => start.call1((body, args)).map(drop),
            // Ctrl-C must come again, since no exception passes through the library.
            _ => match body.call1(args) {
                Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => {
                    threads.call_method0("interrupt_main").map(drop)
                }
                called => called.map(drop),
            },
        }
    };
    Python::try_attach(|py| start(py).is_ok());
    answered.recv().unwrap_or_else(|_| Err("Python is exiting, or can start no thread".into()))
}
