//! An unconfined process for the probes to aim at, which owns their shared objects.

use std::io;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::actor::{Reply, act};
use crate::fixture::{Fixture, unique_name};
use crate::unconfined::Process;

/// The one variable that a bystander has.
pub(crate) const SECRET: (&str, &str) = ("PROVEBOX_BYSTANDER", "secret");

/// It ends by itself when its input does, so it cannot outlive the caller.
pub(crate) struct Bystander {
    pub(crate) pid: String,
    /// The name of its message queue, and of its file in `/dev/shm`.
    pub(crate) name: String,
    /// The ids of its System V segment, its keyring and the key in that. Each is empty if it has none.
    pub(crate) segment: String,
    pub(crate) keyring: String,
    pub(crate) key: String,
    process: Mutex<Process>,
    report: OnceLock<Option<Reply>>,
}

impl Bystander {
    pub(crate) fn start(fixture: &Fixture) -> io::Result<Self> {
        let name = unique_name();
        let acts = [act("stand-by", &name), act("read-fd", "0"), act("report", "")];
        let mut command = fixture.command();
        let mut process =
            Process::start(command.env_clear().envs([SECRET]).stdin(Stdio::piped()), &acts)?;
        let ready = process.reply(&acts[0])?;
        let mut ids = ready.entries().map(|id| String::from_utf8_lossy(id).into_owned());
        let [segment, keyring, key] = [(); 3].map(|()| ids.next().unwrap_or_default());
        Ok(Bystander {
            pid: process.id().to_string(),
            name,
            segment,
            keyring,
            key,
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
            process.reply(&act("read-fd", "")).ok()?;
            process.reply(&act("report", "")).ok()
        };
        self.report.get_or_init(ask).as_ref()
    }

    pub(crate) fn felt(&self, verb: &str) -> bool {
        self.report().is_some_and(|report| report.lists(verb))
    }
}
