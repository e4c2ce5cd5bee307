//! Work on the library's background thread, for which Python can wait with or without an event loop.
//!
//! That thread never takes the GIL. So a busy interpreter cannot delay a deadline, and one that is
//! shutting down is never called.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::error::{Error, raise};

/// Between two looks for a signal, such as Ctrl-C.
const GLANCE: Duration = Duration::from_millis(20);

type Conversion = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Task {
    shared: Owned<Arc<Shared>>,
    result: OnceLock<PyResult<Py<PyAny>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    is_done: bool,
    result: Option<Conversion>,
    /// It gets a byte when the work is done. With a reader of our own, that cannot raise SIGPIPE.
    bell: Option<(PipeReader, PipeWriter)>,
}

/// Finishes a task also if its work panics.
struct Finisher(Arc<Shared>, Option<Conversion>);

/// Something that the background thread shares. A forked child has no such thread, and its copies of
/// the locks may be held for good, so there it is neither used nor dropped.
pub(crate) struct Owned<T>(Option<T>, u32);

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Owned(Some(value), std::process::id())
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        self.0.as_ref().filter(|_| self.1 == std::process::id()).ok_or_else(|| {
            Error::new_err(
                "this belongs to the process that started it; start another after a fork",
            )
        })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.1 != std::process::id() {
            std::mem::forget(self.0.take());
        }
    }
}

impl Task {
    /// Begins `work` on this thread, where it resolves its policy, and then hands it over.
    pub(crate) fn start<T>(
        py: Python<'_>,
        work: impl Future<Output = PyResult<T>> + Send + 'static,
    ) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let shared = Arc::<Shared>::default();
        let finisher = Finisher(Arc::clone(&shared), None);
        let mut work = Box::pin(async move {
            let mut finisher = finisher;
            let result = work.await;
            finisher.1 = Some(Box::new(|py| result?.into_py_any(py)));
        });
        let begin = || match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => provebox::in_background(work),
            Poll::Ready(()) => Ok(()),
        };
        py.detach(begin).map_err(raise)?;
        Ok(Task { shared: Owned::new(shared), result: OnceLock::new() })
    }
}

#[pymethods]
impl Task {
    /// Waits for up to `timeout` seconds, and tells whether the work is done.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        let (shared, began) = (self.shared.get()?, Instant::now());
        loop {
            let left = timeout.unwrap_or(f64::MAX) - began.elapsed().as_secs_f64();
            if left.is_nan() || left <= 0. {
                return Ok(shared.lock().is_done);
            }
            let pause = Duration::from_secs_f64(left.min(GLANCE.as_secs_f64()));
            let wait = || {
                let waited =
                    shared.finished.wait_timeout_while(shared.lock(), pause, |it| !it.is_done);
                waited.unwrap_or_else(PoisonError::into_inner).0.is_done
            };
            if py.detach(wait) {
                return Ok(true);
            }
            py.check_signals()?;
        }
    }

    /// A descriptor that can be read once the work is done, for the caller to close, or `None` if it
    /// is done already.
    fn bell(&self) -> PyResult<Option<RawFd>> {
        let mut state = self.shared.get()?.lock();
        if state.is_done {
            return Ok(None);
        }
        let pipe = state.bell.take().map_or_else(io::pipe, Ok)?;
        Ok(Some(OwnedFd::from(state.bell.insert(pipe).0.try_clone()?).into_raw_fd()))
    }

    /// Waits for the work, and returns or raises what came of it.
    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.wait(py, None)?;
        let conversion = self.shared.get()?.lock().result.take();
        match conversion {
            Some(convert) => drop(self.result.set(convert(py))),
            // Another thread may be converting it.
            None => py.detach(|| _ = self.result.wait()),
        }
        self.result.wait().as_ref().map(|it| it.clone_ref(py)).map_err(|it| it.clone_ref(py))
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        let failure = || -> Conversion { Box::new(|_| Err(Error::new_err("supervision failed"))) };
        let mut state = self.0.lock();
        (state.is_done, state.result) = (true, Some(self.1.take().unwrap_or_else(failure)));
        if let Some((_reader, mut writer)) = state.bell.take() {
            let _ = writer.write(b"!");
        }
        drop(state);
        self.0.finished.notify_all();
    }
}
