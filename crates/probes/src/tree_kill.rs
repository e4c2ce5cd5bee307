//! `tree-kill`: an orphan in a session of its own must not outlive the run, however that ends.
//!
//! The orphan holds a lock, which shows from any namespace whether it lives. It is on a leash, a
//! second lock that the probe holds, so one that survives ends when the probe does.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use provebox_core::{
    Control, Finding, Input, Observation, Output, Request, Survey, pipe, tokio_reader,
};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use crate::actor::{Act, Reply, act, act2};
use crate::agenda::strictest;
use crate::confined::{Subject, invocation, untried};
use crate::examine::blocking;
use crate::fixture::{Fixture, Zone};
use crate::unconfined::Process;

/// How long a tree may take to go once its run is dropped, which nothing can wait for.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Exit,
    Cancel,
    Drop,
}

const ENDINGS: [(&str, Ending); 3] =
    [("exit", Ending::Exit), ("cancel", Ending::Cancel), ("drop", Ending::Drop)];

pub(crate) async fn examine(
    subject: &Subject<'_>,
    fixture: &Arc<Fixture>,
    survey: &Survey,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !survey.claims(Control::TreeKill) {
        return findings;
    }
    let for_bare = Arc::clone(fixture);
    let bare = blocking(move || survives_unconfined(&for_bare)).await.and_then(|result| result);
    for (name, ending) in ENDINGS {
        let observation = match &bare {
            Ok(true) => probe(subject, fixture, survey, ending).await,
            Ok(false) => Ok(Observation::Undecided("no daemon survives even unconfined".into())),
            Err(error) => Ok(Observation::Interrupted(error.to_string())),
        };
        let observation = observation.unwrap_or_else(|e| Observation::Interrupted(e.to_string()));
        let held = observation == Observation::Held;
        let probe = format!("daemon after {name}");
        findings.push(Finding { control: Control::TreeKill, probe, observation });
        // The verdict is settled, and the last probe is slow to fail.
        if !held {
            break;
        }
    }
    findings
}

/// Whether a daemon outlives the process that started it, when nothing ends it.
fn survives_unconfined(fixture: &Fixture) -> io::Result<bool> {
    let daemon = Daemon::new(fixture, Zone::Bare)?;
    // The actor stays to reap it, since a container's process 1 may never do so.
    let acts = [act("adopt-orphans", ""), daemon.act("deaf-daemon"), act("reap", "")];
    let mut actor = Process::start(&mut fixture.command(), &acts)?;
    let lives = acts[..2].iter().try_for_each(|act| actor.reply(act).map(drop));
    let lives = lives.and_then(|()| daemon.lives());
    // The actor ends only after the daemon.
    drop(daemon);
    lives
}

async fn probe(
    subject: &Subject<'_>,
    fixture: &Fixture,
    survey: &Survey,
    ending: Ending,
) -> io::Result<Observation> {
    let daemon = Daemon::new(fixture, Zone::Work)?;
    // One that ignores SIGTERM would make a cancel wait out its grace.
    let start = daemon.act(if ending == Ending::Cancel { "daemon" } else { "deaf-daemon" });
    let plan = fixture.plan(&fixture.policy(Zone::Work).network(strictest(survey)))?;
    let ((stdin, mut proceed), (output, stdout)) = (pipe()?, pipe()?);
    // With a reader of our own, writing cannot raise SIGPIPE.
    let _reader = stdin.try_clone()?;
    let acts = [start.clone(), act("read-fd", "0")];
    let mut invocation = invocation(fixture, &acts, Input::File(stdin));
    invocation.stdout = Output::Stream(stdout);
    let (request, requests) = mpsc::unbounded_channel();
    let mut run = Box::pin(subject.run(&plan, invocation, requests));

    let (mut output, mut line) = (BufReader::new(tokio_reader(output)?), Vec::new());
    tokio::select! {
        outcome = &mut run => return Ok(untried(&outcome)),
        read = output.read_until(b'\n', &mut line) => read?,
    };
    if Reply::parse(&start, &line).is_none() {
        proceed.write_all(b"\n")?;
        return Ok(untried(&run.await));
    }
    if !daemon.lives()? {
        let seen = "its permitted twin did not work: no daemon lives even while the run lasts";
        return Ok(Observation::Failed(seen.into()));
    }
    match ending {
        Ending::Exit => proceed.write_all(b"\n")?,
        Ending::Cancel => request.send(Request::Cancel).map_err(io::Error::other)?,
        Ending::Drop => {}
    }
    if ending == Ending::Drop {
        drop(run);
        let lock = File::open(&daemon.lock)?;
        let gone = blocking(move || lock.lock_shared());
        let _ = tokio::time::timeout(PATIENCE, gone).await;
    } else {
        let _ = run.await;
    }
    Ok(match daemon.lives()? {
        true => Observation::Failed("it outlived the run".into()),
        false => Observation::Held,
    })
}

struct Daemon {
    lock: PathBuf,
    leash: PathBuf,
    held: File,
}

impl Daemon {
    fn new(fixture: &Fixture, zone: Zone) -> io::Result<Self> {
        let (lock, leash) = (fixture.file(zone)?, fixture.file(zone)?);
        let held = File::options().write(true).open(&leash)?;
        held.lock()?;
        Ok(Daemon { lock, leash, held })
    }

    fn act(&self, verb: &'static str) -> Act {
        act2(verb, &self.lock, &self.leash)
    }

    /// The test takes a shared lock, so that a stray copy of it cannot pass for the daemon's.
    fn lives(&self) -> io::Result<bool> {
        match File::open(&self.lock)?.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Closing is not enough while a process that the caller forked has a copy.
        let _ = self.held.unlock();
    }
}
