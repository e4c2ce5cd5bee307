//! Running the actor with no sandbox. Everything here blocks.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::actor::{Act, Reply, arguments};

/// Runs `actor` until it has tried all of `acts`.
pub(crate) fn run(actor: &mut Command, acts: &[Act]) -> io::Result<Vec<Reply>> {
    let mut process = Process::start(actor, acts)?;
    acts.iter().map(|act| process.reply(act)).collect()
}

/// A running actor. Dropping it waits for its end.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn start(actor: &mut Command, acts: &[Act]) -> io::Result<Self> {
        let mut child = actor.args(arguments(acts)).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or_else(silent)?);
        Ok(Process { child, output })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next reply, which must be to `act`.
    pub(crate) fn reply(&mut self, act: &Act) -> io::Result<Reply> {
        let mut line = Vec::new();
        self.output.read_until(b'\n', &mut line)?;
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
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
        // The status says nothing, and a caller that ignores SIGCHLD never gets one.
        let _ = self.child.wait();
    }
}

fn silent() -> io::Error {
    io::Error::other("the probes' program stopped early outside any sandbox")
}
