//! One session that lives long, and many at once.

use anyhow::{Context, Result, ensure};
use provebox::blocking::Session;

use super::stock::Stock;
use super::{Trial, crowd, memory};

/// By how many KiB our memory may grow after the first quarter. The allocator's arenas take a few MiB
/// to settle, and a leak of 200 bytes a command would pass this.
const SLACK: u64 = 12 << 10;

pub(super) fn series(trial: &Trial) -> Result<String> {
    let (commands, width) = (trial.amount([100_000, 2000], [100_000, 1000]), 64);
    let session =
        trial.backend.sandbox(trial.lab.policy().read(&trial.lab.out)).session_blocking()?;
    let (server, stock) = (server_memory(&session)?, Stock::take(trial)?);
    crowd::throng(trial, Some(&session), 0..commands / 4, width)?;
    let early = memory("self", "VmRSS")?;
    crowd::throng(trial, Some(&session), commands / 4..commands, width)?;
    // The session is still open, so this is what its commands left.
    stock.await_return(trial)?;
    let (late, server_now) = (memory("self", "VmRSS")?, server_memory(&session)?);
    ensure!(late <= early + SLACK, "our memory grew from {early} to {late} KiB");
    ensure!(
        server_now <= server + 64,
        "the server's memory grew from {server} to {server_now} KiB"
    );
    session.stop()?;
    Ok(format!(
        "{commands} commands, {width} at a time; {} MiB resident after a quarter, {} at the end; \
         the server {server} KiB at first, {server_now} at the end",
        early >> 10,
        late >> 10
    ))
}

pub(super) fn many(trial: &Trial) -> Result<String> {
    let count = trial.amount([200, 40], [200, 6]);
    let open = |number: usize| -> Result<Session> {
        let session = trial.backend.sandbox(trial.lab.policy()).session_blocking()?;
        let script = r#"echo $1 >"$TMPDIR/own"; (setsid sh -c 'sleep 900; :' $0 &)"#;
        let mut first = session.command("/bin/sh");
        first.args(["-c", script]).arg(&trial.lab.root).arg(number.to_string());
        let _ = first.blocking().output().into_result()?;
        Ok(session)
    };
    let mut sessions = Vec::new();
    for first in (0..count).step_by(8) {
        std::thread::scope(|scope| {
            let numbers = first..count.min(first + 8);
            let openers: Vec<_> = numbers.map(|number| scope.spawn(move || open(number))).collect();
            openers.into_iter().try_for_each(|it| it.join().unwrap().map(|it| sessions.push(it)))
        })?;
    }
    for (number, session) in sessions.iter().enumerate() {
        let own = says(session, r#"cat "$TMPDIR/own""#)?;
        ensure!(own == number as u64, "session {number} has the temp file of {own}");
    }
    // The others are dropped.
    sessions.iter().step_by(2).try_for_each(Session::stop)?;
    Ok(format!("{count} sessions at once"))
}

/// In KiB. It is the command's grandparent.
fn server_memory(session: &Session) -> Result<u64> {
    says(session, "set -- $(cat /proc/$PPID/stat); set -- $(grep VmRSS /proc/$4/status); echo $2")
}

fn says(session: &Session, script: &str) -> Result<u64> {
    let outcome =
        session.command("/bin/sh").args(["-c", script]).blocking().output().into_result()?;
    String::from_utf8(outcome.stdout)?.trim().parse().context(script.to_owned())
}
