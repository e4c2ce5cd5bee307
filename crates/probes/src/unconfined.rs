//! Running the actor with no sandbox. Everything here blocks, but never past a deadline.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::actor::{Act, Reply, arguments};

/// How long the actor may take over a confined run, or unconfined over one act or its exit.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// How long a killed actor may take to go. One that is stuck in the kernel is then left behind.
const DYING: Duration = Duration::from_secs(1);

/// Runs `actor` until it has tried all of `acts`.
pub(crate) fn run(actor: &mut Command, acts: &[Act]) -> io::Result<Vec<Reply>> {
    let mut process = Process::start(actor, acts)?;
    acts.iter().map(|act| process.reply(act)).collect()
}

/// A running actor, which leads a process group. Dropping it waits for its end, and kills the
/// group if that does not come.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    /// It drops to zero once the actor has missed a deadline.
    patience: Duration,
}

impl Process {
    pub(crate) fn start(actor: &mut Command, acts: &[Act]) -> io::Result<Self> {
        let mut child = actor.args(arguments(acts)).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or_else(silent)?);
        let process = Process { child, output, patience: PATIENCE };
        rustix::io::ioctl_fionbio(process.output.get_ref(), true)?;
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next reply, which must be to `act`.
    pub(crate) fn reply(&mut self, act: &Act) -> io::Result<Reply> {
        let (mut line, deadline) = (Vec::new(), Instant::now() + self.patience);
        while let Err(error) = self.output.read_until(b'\n', &mut line) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                self.patience = Duration::ZERO;
                let late =
                    format!("the probes' program hung in `{}` outside any sandbox", act.verb);
                return Err(io::Error::new(io::ErrorKind::TimedOut, late));
            };
            let mut readable = [PollFd::new(self.output.get_ref(), PollFlags::IN)];
            // Whatever ends the wait, the next read and the deadline decide what follows.
            let _ = poll(&mut readable, Some(&left.try_into().map_err(io::Error::other)?));
        }
        Reply::parse(act, &line).ok_or_else(silent)
    }

    /// Lets one that waits on a piped stdin go on.
    pub(crate) fn dismiss(&mut self) {
        // Closing is not enough while a process that the caller forked has a copy of the pipe.
        if let Some(mut input) = self.child.stdin.take()
            && !matches!(self.child.try_wait(), Ok(Some(_)))
        {
            let _ = input.write_all(b"\n");
        }
    }

    fn ends_within(&mut self, limit: Duration) -> bool {
        let began = Instant::now();
        // The status says nothing, and a caller that ignores SIGCHLD gets an error in its place.
        while matches!(self.child.try_wait(), Ok(None)) {
            if began.elapsed() >= limit {
                return false;
            }
            // It nearly always ends at once, so the pauses start short and grow.
            std::thread::sleep(began.elapsed() / 4 + Duration::from_micros(20));
        }
        true
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
        if !self.ends_within(self.patience) {
            // It has not been reaped, so its id still names its own group.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.ends_within(DYING);
        }
    }
}

fn silent() -> io::Error {
    io::Error::other("the probes' program stopped early outside any sandbox")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::actor::act;
    use crate::fixture::Fixture;
    use crate::platform::Platform;

    #[test]
    fn an_actor_that_hangs_in_an_act_or_before_its_exit_is_ended() {
        let fixture = Fixture::new(Platform::Linux, None, &Default::default()).unwrap();
        for asks in [true, false] {
            let ((stdin, _never_written), wait) = (io::pipe().unwrap(), [act("read-fd", "0")]);
            let mut actor = Process::start(fixture.command().stdin(stdin), &wait).unwrap();
            actor.patience = Duration::from_millis(10);
            if asks {
                let error = actor.reply(&wait[0]).map(drop).unwrap_err();
                assert_eq!(error.kind(), io::ErrorKind::TimedOut, "{error}");
            }
            let pid = Pid::from_child(&actor.child);
            drop(actor);
            assert_eq!(rustix::process::test_kill_process(pid), Err(rustix::io::Errno::SRCH));
        }
    }
}
