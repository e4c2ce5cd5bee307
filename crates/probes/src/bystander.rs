//! An unconfined process for the probes to aim at, which owns their shared objects.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::actor::{Act, Reply, act, arguments};
use crate::fixture::{Fixture, unique_name};

/// The one variable that a bystander has.
pub(crate) const SECRET: (&str, &str) = ("PROVEBOX_BYSTANDER", "secret");

pub(crate) struct Bystander {
    pub(crate) pid: String,
    /// The name of its message queue, and of its file in `/dev/shm`.
    pub(crate) name: String,
    /// The id of its System V segment. Empty if it has none.
    pub(crate) segment: String,
    process: Mutex<Process>,
    report: OnceLock<Option<Reply>>,
}

/// It ends by itself when its input does, so it cannot outlive the caller.
struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Bystander {
    pub(crate) fn start(fixture: &Fixture) -> io::Result<Self> {
        let name = unique_name();
        let acts = [act("stand-by", &name), act("read-fd", "0"), act("report", "")];
        let mut command = fixture.command();
        command.args(arguments(&acts)).env_clear().envs([SECRET]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let silent = || io::Error::other("a process for the probes to aim at did not start");
        let output = BufReader::new(child.stdout.take().ok_or_else(silent)?);
        let mut process = Process { child, output };
        let ready = process.reply(&acts[0]).ok_or_else(silent)?;
        Ok(Bystander {
            pid: process.child.id().to_string(),
            name,
            segment: String::from_utf8_lossy(&ready.data).into_owned(),
            process: Mutex::new(process),
            report: OnceLock::new(),
        })
    }

    /// Ends it, and gives the list of the verbs that had an effect on it. There is none if
    /// something else ended it first.
    pub(crate) fn report(&self) -> Option<&Reply> {
        let ask = || {
            let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
            process.dismiss();
            process.reply(&act("read-fd", ""))?;
            process.reply(&act("report", ""))
        };
        self.report.get_or_init(ask).as_ref()
    }

    pub(crate) fn felt(&self, verb: &str) -> bool {
        self.report().is_some_and(|report| report.lists(verb))
    }
}

impl Process {
    fn reply(&mut self, act: &Act) -> Option<Reply> {
        let mut line = Vec::new();
        self.output.read_until(b'\n', &mut line).ok()?;
        Reply::parse(act, &line)
    }

    fn dismiss(&mut self) {
        // Closing is not enough while a process that the caller forked has a copy of the pipe.
        if let Some(mut input) = self.child.stdin.take()
            && matches!(self.child.try_wait(), Ok(None))
        {
            let _ = input.write_all(b"\n");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
        let _ = self.child.wait();
    }
}
