//! Giving the command a file that we have opened for it.

use super::Call;
use crate::rt::Result;
use crate::sys::{self, Cores, Fd, Pid};

impl Call<'_> {
    /// Returns the number that the thread has for `file`. Our own descriptor is closed by then. If
    /// the thread wrote a program and executed it at once, that would otherwise fail with ETXTBSY.
    pub(super) fn hand_over(&self, file: Fd, flags: usize) -> Result {
        // The thread must wake to take it, and then we must. The kernel would give each an idle
        // core, and waking that takes longer than all the rest of the call. A sibling could see that
        // we narrow the thread's cores, and take that for its own.
        let core =
            sys::own_core().ok().filter(|_| self.broker.shares_core && self.thread.is_alone());
        let _kept = [Pid::SELF, self.thread.id].map(|thread| OnOneCore::keep(thread, core?));
        sys::add_descriptor(&self.broker.settings.listener, self.id, &file, flags)
    }
}

/// A thread that may run on only one of its cores, until this is dropped.
struct OnOneCore {
    thread: Pid,
    allowed: Cores,
}

impl OnOneCore {
    fn keep(thread: Pid, core: usize) -> Option<Self> {
        let (allowed, mut one) = (sys::cores_of(thread).ok()?, Cores::default());
        *one.get_mut(core / 64)? = allowed[core / 64] & 1 << (core % 64);
        (one != allowed && sys::set_cores_of(thread, &one).is_ok())
            .then(|| Self { thread, allowed })
    }
}

impl Drop for OnOneCore {
    fn drop(&mut self) {
        let _ = sys::restore_cores_of(self.thread, &self.allowed);
    }
}
