//! `tree-kill`: an orphan in a session of its own must not outlive the run, however that ends.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use provebox_core::{
    Control, Finding, Input, Observation, Output, Request, Survey, pipe, tokio_reader,
};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use crate::actor::{Reply, act};
use crate::agenda::strictest;
use crate::confined::{Subject, invocation, untried};
use crate::daemon::{Daemon, Kind};
use crate::examine::blocking;
use crate::fixture::{Fixture, Zone};
use crate::platform::Platform;
use crate::unconfined::Process;

/// How long a tree may take to go once its run is dropped, which nothing can wait for.
const PATIENCE: Duration = Duration::from_secs(10);
const OUTLIVED: &str = "it outlived the run";
const UNTRACEABLE: &str = "a process that leaves its session and its parent can outlive the run, \
    since macOS keeps no record of where it came from; it stays confined";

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
    // A session's server ends what it started, whatever the backend can do.
    if !survey.claims(Control::TreeKill) && subject.server.is_none() {
        return findings;
    }
    // The last column is the known limit that a survivor would show.
    let series: &[(_, _, &[_], _)] = match fixture.platform {
        Platform::Linux => &[("daemon", Kind::Detached, &ENDINGS, None)],
        Platform::Machine => &[("daemon", Kind::Pulsing, &ENDINGS, None)],
        Platform::Macos => &[
            ("orphan", Kind::Orphan, &ENDINGS, None),
            ("double fork", Kind::Detached, &[ENDINGS[0]], Some(UNTRACEABLE)),
        ],
    };
    for &(what, kind, endings, limit) in series {
        let for_bare = Arc::clone(fixture);
        let bare = blocking(move || survives_unconfined(&for_bare, kind)).await.and_then(|r| r);
        for &(name, ending) in endings {
            let observation = match &bare {
                Ok(true) => probe(subject, fixture, survey, kind, ending).await,
                Ok(false) => Ok(Observation::Undecided("none survives even unconfined".into())),
                Err(error) => Ok(Observation::Interrupted(error.to_string())),
            };
            let observation = match (observation, limit) {
                (Ok(Observation::Failed(seen)), Some(limit)) if seen == OUTLIVED => {
                    Observation::KnownLimit(limit.into())
                }
                (seen, _) => seen.unwrap_or_else(|e| Observation::Interrupted(e.to_string())),
            };
            let held = observation == Observation::Held;
            let probe = format!("{what} after {name}");
            findings.push(Finding { control: Control::TreeKill, probe, observation });
            // The verdict is settled, and a drop is slow to fail.
            if !held {
                return findings;
            }
        }
    }
    findings
}

/// Whether a daemon outlives the process that started it, when nothing ends it.
fn survives_unconfined(fixture: &Fixture, kind: Kind) -> io::Result<bool> {
    let kind = if kind == Kind::Pulsing { Kind::Detached } else { kind };
    let daemon = Daemon::new(fixture, Zone::Bare, kind)?;
    // The actor stays to reap it, since a container's process 1 may never do so.
    let acts = [act("adopt-orphans", ""), daemon.start(true), act("reap", "")];
    let mut actor = Process::start(&mut fixture.command(), &acts)?;
    let lives = acts[..2].iter().try_for_each(|act| actor.reply(act).map(drop));
    let lives = lives.and_then(|()| daemon.holds_its_lock());
    // The actor ends only after the daemon.
    drop(daemon);
    lives
}

async fn probe(
    subject: &Subject<'_>,
    fixture: &Fixture,
    survey: &Survey,
    kind: Kind,
    ending: Ending,
) -> io::Result<Observation> {
    let daemon = Daemon::new(fixture, Zone::Work, kind)?;
    // One that ignores SIGTERM would make a cancel wait out its grace.
    let start = daemon.start(ending != Ending::Cancel);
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
    // A lock is taken before the reply, but a first beat may be slow to come.
    let patience = if kind == Kind::Pulsing { PATIENCE } else { Duration::ZERO };
    if !daemon.becomes(true, patience).await? {
        let seen = "its permitted twin did not work: no daemon lives even while the run lasts";
        return Ok(Observation::Failed(seen.into()));
    }
    match ending {
        Ending::Exit => proceed.write_all(b"\n")?,
        Ending::Cancel => request.send(Request::Cancel).map_err(io::Error::other)?,
        Ending::Drop => {}
    }
    let gone = if ending == Ending::Drop {
        drop(run);
        daemon.becomes(false, PATIENCE).await?
    } else {
        let _ = run.await;
        !daemon.lives().await?
    };
    Ok(if gone { Observation::Held } else { Observation::Failed(OUTLIVED.into()) })
}
