//! Forked workers, which do what may block, and their ending when nobody waits for them.

use super::proc::{Proc, Thread};
use crate::rt::{Errno, Result};
use crate::sys::{self, EAGAIN, Fd, Pid, SIGKILL, Target};

/// How often, in microseconds, we look at the threads that wait for a worker.
const TICK: u64 = 20_000;
/// The kernel turns this into EINTR or a restart, as the signal's handler asks.
const ERESTARTSYS: Errno = Errno(512);

/// SIGALRM, which ends a worker only while it works. Were one ended as it hands a descriptor over,
/// the command would keep a descriptor that it never hears of.
const DISMISSAL: usize = 14;

/// In a worker: does `work`, unless it is dismissed meanwhile.
pub fn until_dismissed<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    sys::die_with_parent()?;
    sys::set_blocked_signals(!(1 << (DISMISSAL - 1)))?;
    let result = work();
    sys::set_blocked_signals(!0).and(result)
}

struct Worker {
    process: Fd,
    call: u64,
    thread: Pid,
    born: u64,
}

pub struct Workers {
    all: [Option<Worker>; 256],
    count: usize,
    checked: u64,
}

impl Workers {
    pub fn new() -> Self {
        Workers { all: [const { None }; 256], count: 0, checked: 0 }
    }

    /// Returns true in a new worker for `call`. The init reaps it like any orphan.
    pub fn fork(&mut self, listener: &Fd, call: u64, thread: Pid) -> Result<bool> {
        self.end_unless(|worker| sys::is_waiting(listener, worker.call).is_ok());
        let slot = self.all.get_mut(self.count).ok_or(EAGAIN)?;
        let Some(pid) = sys::fork(0)? else { return Ok(true) };
        let process =
            sys::pidfd_open(pid).inspect_err(|_| sys::kill(Target::Process(pid), SIGKILL))?;
        *slot = Some(Worker { process, call, thread, born: sys::now() });
        self.count += 1;
        Ok(false)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How long the init may sleep.
    pub fn patience(&self) -> Option<u64> {
        (self.count > 0).then_some(TICK)
    }

    /// Ends each worker whose thread is gone, or has a signal that would have interrupted its call.
    pub fn check(&mut self, listener: &Fd, proc: &Proc) {
        let now = if self.count > 0 { sys::now() } else { return };
        if now - self.checked < TICK {
            return;
        }
        self.checked = now;
        self.end_unless(|worker| {
            if sys::is_waiting(listener, worker.call).is_err() {
                return false;
            }
            let is_due = is_signalled(Thread { proc, id: worker.thread }) == Ok(true);
            if sys::poll_readable([Some(worker.process.raw())], Some(0)) != Ok([0]) {
                let error = if is_due { ERESTARTSYS } else { EAGAIN };
                let _ = sys::respond(listener, worker.call, Some(error));
                return false;
            }
            if is_due && now - worker.born >= TICK {
                let _ = sys::signal_process(&worker.process, DISMISSAL, None);
            }
            true
        });
    }

    fn end_unless(&mut self, is_needed: impl Fn(&Worker) -> bool) {
        for index in (0..self.count).rev() {
            if let Some(worker) = self.all[index].take_if(|worker| !is_needed(worker)) {
                let _ = sys::signal_process(&worker.process, DISMISSAL, None);
                self.count -= 1;
                self.all.swap(index, self.count);
            }
        }
    }
}

/// A signal for the whole process goes to its first thread, unless that blocks it.
fn is_signalled(thread: Thread<'_>) -> Result<bool> {
    let set = |label| thread.status(label, 16);
    let shared = if thread.process()? == thread.id { set(b"ShdPnd:")? } else { 0 };
    Ok((set(b"SigPnd:")? | shared) & !set(b"SigBlk:")? != 0)
}
