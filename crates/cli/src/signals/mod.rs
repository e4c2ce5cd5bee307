//! The signals that are sent to provebox and meant for the command.

#[cfg(unix)]
mod suspend;
#[cfg(unix)]
mod sys;

use std::io;
use std::task::{Context, Poll};

use provebox::Signal;
#[cfg(unix)]
use tokio::signal::unix::Signal as Listener;
#[cfg(windows)]
use tokio::signal::windows::CtrlC as Listener;

#[cfg(unix)]
pub(crate) use self::suspend::Suspension;

/// The signals that are being caught.
pub(crate) struct Signals(Vec<(Signal, Listener)>);

impl Signals {
    /// Catches each one that the caller does not ignore, as `nohup` and a shell's `&` do.
    #[cfg(unix)]
    pub(crate) fn catch() -> io::Result<Self> {
        let forwarded = [Signal::Hangup, Signal::Interrupt, Signal::Quit, Signal::Terminate];
        let heeded = forwarded.into_iter().filter(|signal| !sys::is_ignored(signal.number()));
        let listen =
            |signal: Signal| Ok((signal, tokio::signal::unix::signal(signal.number().into())?));
        heeded.map(listen).collect::<io::Result<_>>().map(Signals)
    }

    /// Catches Ctrl-C.
    #[cfg(windows)]
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Signals(vec![(Signal::Interrupt, tokio::signal::windows::ctrl_c()?)]))
    }

    /// The next signal that arrived.
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Signal> {
        let arrived = self.0.iter_mut().find_map(|(signal, listener)| {
            (listener.poll_recv(context) == Poll::Ready(Some(()))).then_some(*signal)
        });
        arrived.map_or(Poll::Pending, Poll::Ready)
    }

    /// Ends this process as `signal` would have, had it not been caught.
    pub(crate) fn succumb_to(self, signal: Signal) -> ! {
        drop(self);
        #[cfg(unix)]
        sys::raise(signal.number());
        std::process::exit(128 + signal.number())
    }
}

/// Once the command is gone there is nobody to decide, so a signal must end provebox again: it
/// may yet block on a full stdout.
#[cfg(unix)]
impl Drop for Signals {
    fn drop(&mut self) {
        self.0.iter().for_each(|(signal, _)| sys::restore_default(signal.number()));
    }
}
