//! The background thread that supervises every run.
//!
//! Deadlines then hold whatever the caller's executor is doing, and a run outlives the thread
//! that started it.

use std::future::pending;
use std::io;
use std::sync::{Mutex, PoisonError};

use provebox_core::{Error, PerProcess};
use tokio::runtime::{Builder, Handle};

/// A forked copy of the caller has no such thread, and leaves its parent's runtime alone.
static RUNTIME: PerProcess<Mutex<Option<Handle>>> = PerProcess::new();

pub(crate) fn handle() -> io::Result<Handle> {
    let mut current = RUNTIME.get().lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(handle) = &*current {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().thread_name("provebox-io").build()?;
    let handle = runtime.handle().clone();
    // Dropping a runtime inside another panics, and a failed spawn would drop it here.
    let runtime: &'static _ = Box::leak(Box::new(runtime));
    std::thread::Builder::new()
        .name("provebox".into())
        .spawn(|| runtime.block_on(pending::<()>()))?;
    Ok(current.insert(handle).clone())
}

/// Runs `work` on the background thread.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let task = handle().map_err(Error::failed)?.spawn(work);
    task.await.map_err(Error::failed)?
}

/// Leaves `work` to the background thread. It must not block.
#[doc(hidden)]
pub fn in_background(work: impl Future<Output = ()> + Send + 'static) -> Result<(), Error> {
    handle().map(|runtime| drop(runtime.spawn(work))).map_err(Error::failed)
}

/// Runs `work` with this thread in the place of the background one, for a process that ends after
/// it. Nothing is supervised once it has returned.
#[doc(hidden)]
pub fn run_to_the_end<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Box::leak(Box::new(Builder::new_current_thread().enable_all().build()?));
    let ours = Some(runtime.handle().clone());
    let swap = |next| {
        std::mem::replace(&mut *RUNTIME.get().lock().unwrap_or_else(PoisonError::into_inner), next)
    };
    let before = swap(ours);
    let result = runtime.block_on(work);
    swap(before);
    Ok(result)
}
