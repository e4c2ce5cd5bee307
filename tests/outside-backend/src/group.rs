//! The command and its process group. A process can leave that, so `tree-kill` is not claimed.

use std::io;
use std::process::Child;

use provebox::Signal::{Interrupt, Quit};
use provebox::backend::{Exit, Order, Running, Scratch, async_trait};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};

pub(crate) struct Group {
    /// It is reaped last, so that its id names nothing else while signals may be sent to it.
    leader: Child,
    id: Pid,
    _temp: Scratch,
}

impl Group {
    pub(crate) fn new(leader: Child, temp: Scratch) -> Self {
        Group { id: Pid::from_child(&leader), leader, _temp: temp }
    }
}

#[async_trait]
impl Running for Group {
    async fn wait(&self) -> io::Result<Exit> {
        let (id, options) = (self.id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let wait = move || {
            let status = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(id), options))?;
            let exit = status.and_then(|status| {
                let signal = status.terminating_signal().map(Exit::signal);
                status.exit_status().map(Exit::code).or(signal)
            });
            exit.ok_or(io::Error::other("it has not ended"))
        };
        let exit = tokio::task::spawn_blocking(wait).await?;
        self.send(Order::Kill).await;
        exit
    }

    async fn send(&self, order: Order) {
        let _ = match order {
            Order::Signal(Interrupt) => kill_process_group(self.id, Signal::INT),
            Order::Signal(Quit) => kill_process_group(self.id, Signal::QUIT),
            Order::Signal(other) => Signal::from_named_raw(other.number())
                .map_or(Ok(()), |signal| kill_process(self.id, signal)),
            Order::Terminate => kill_process_group(self.id, Signal::TERM),
            _ => kill_process(self.id, Signal::KILL).and(kill_process_group(self.id, Signal::KILL)),
        };
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = (kill_process_group(self.id, Signal::KILL), self.leader.kill(), self.leader.wait());
    }
}
