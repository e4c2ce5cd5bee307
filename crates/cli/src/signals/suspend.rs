//! SIGTSTP, which must stop the command before it stops provebox.

use std::io::{self, IsTerminal};

use nix::sys::signal::{SigSet, Signal};
use provebox::Handle;

use super::sys;

/// Keeps SIGTSTP blocked. A handler would not do, since stopping takes the default action.
pub(crate) struct Suspension(SigSet);

impl Suspension {
    /// Blocks it if the command will have a terminal. No other thread may exist yet.
    pub(crate) fn block(has_output: bool) -> Option<Self> {
        let has_terminal = io::stdin().is_terminal()
            || has_output && (io::stdout().is_terminal() || io::stderr().is_terminal());
        let signals = SigSet::from(Signal::SIGTSTP);
        let heeded = has_terminal && !sys::is_ignored(Signal::SIGTSTP as i32);
        (heeded && signals.thread_block().is_ok()).then(|| Suspension(signals))
    }

    /// Passes each one on to the run.
    pub(crate) fn forward(&self, handle: Handle) {
        let signals = self.0;
        // Without the thread, the signal waits until the run is over.
        let _ = std::thread::Builder::new().spawn(move || {
            while signals.wait().is_ok() {
                handle.suspend();
            }
        });
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        let _ = self.0.thread_unblock();
    }
}
