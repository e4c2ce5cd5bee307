//! Descriptors that lead into the threads which called last.
//!
//! Opening one in `/proc` costs several times as much as using it, and the same few threads make
//! nearly all calls. Each stays with its own thread, so it fails once that has ended, even if
//! another gets the same id.

use core::cell::Cell;

use crate::rt::Result;
use crate::sys::{Fd, Pid};

const THREADS: usize = 8;

/// One kind of descriptor, for each of a few threads.
#[derive(Default)]
pub struct Handles([Cell<Option<(Pid, Fd)>>; THREADS]);

impl Handles {
    /// Does `work` with the descriptor of `thread`. If none is kept or that fails, it tries a new one.
    pub fn with<T>(
        &self,
        thread: Pid,
        open: impl FnOnce() -> Result<Fd>,
        mut work: impl FnMut(&Fd) -> Result<T>,
    ) -> Result<T> {
        let slot = &self.0[thread.number() % THREADS];
        let mut attempt = |handle: Fd| {
            let result = work(&handle);
            slot.set(Some((thread, handle)));
            result
        };
        let kept = slot.take().filter(|(owner, _)| *owner == thread);
        kept.and_then(|(_, handle)| attempt(handle).ok()).map_or_else(|| attempt(open()?), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::{self, ESRCH, O_PATH};

    #[test]
    fn one_is_kept_for_its_own_thread_until_it_fails() {
        let (handles, opened) = (Handles::default(), Cell::new(0));
        let open = || sys::open(c"/", O_PATH).inspect(|_| opened.update(|count| count + 1));
        let count_after = |thread, mut failures: u32| {
            let work = |_: &Fd| {
                failures.checked_sub(1).map_or(Ok(()), |left| {
                    failures = left;
                    Err(ESRCH)
                })
            };
            handles.with(Pid::new(thread), open, work).map(|()| opened.get())
        };
        let calls = [(1, 0), (1, 0), (2, 0), (1, 0), (1 + THREADS, 0), (2, 1), (2, 2)];
        let counts = calls.map(|(thread, failures)| count_after(thread, failures));
        assert_eq!(counts, [Ok(1), Ok(1), Ok(2), Ok(2), Ok(3), Ok(4), Err(ESRCH)]);
    }
}
