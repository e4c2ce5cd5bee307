//! Many runs of the library at once, each of which ends in a way chosen at random.

use std::fs::{self, File};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use provebox::blocking::Session;
use provebox::{Command, Control, Outcome, Policy, Signal, Status, Stdio};
use tokio::time::{sleep, timeout};

use super::{HANG, Trial, memory};

/// Never ends by itself, and has a child in the background.
const FOREVER: &str = "sleep 900 & sleep 900; exit 1";

pub(super) fn run(trial: &Trial) -> Result<String> {
    let (runs, width) = (trial.amount([10_000, 400], [300, 26]), trial.amount([256, 64], [16, 8]));
    throng(trial, None, 0..runs / 4, width)?;
    let early = memory("self", "VmRSS")? >> 10;
    throng(trial, None, runs / 4..runs, width)?;
    let late = memory("self", "VmRSS")? >> 10;
    Ok(format!(
        "{runs} runs, {width} at a time; {early} MiB resident after a quarter, {late} at the end"
    ))
}

/// Makes the runs with these `numbers`, `width` at a time, as single ones or in `session`.
pub(super) fn throng(
    trial: &Trial,
    session: Option<&Session>,
    numbers: Range<usize>,
    width: usize,
) -> Result<()> {
    let (next, wrong) = (AtomicUsize::new(numbers.start), Mutex::new(Vec::new()));
    let caller = || -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && number < numbers.end
        {
            let result =
                runtime.block_on(async { timeout(HANG, one(trial, session, number)).await });
            let result = result.context("it hung").and_then(|result| result);
            wrong.lock().unwrap().extend(result.err().map(|why| format!("run {number}: {why:#}")));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let callers: Vec<_> = (0..width).map(|_| scope.spawn(caller)).collect();
        callers.into_iter().try_for_each(|caller| caller.join().unwrap())
    })?;
    let wrong = wrong.into_inner()?;
    ensure!(wrong.is_empty(), "{} wrong, such as {:#?}", wrong.len(), &wrong[..wrong.len().min(5)]);
    Ok(())
}

async fn one(trial: &Trial, session: Option<&Session>, number: usize) -> Result<()> {
    let Trial { backend, lab, .. } = trial;
    let mut random = fastrand::Rng::with_seed(trial.seed << 32 ^ number as u64);
    // From before the start to well after it, with as many in each order of magnitude.
    let moment = Duration::from_micros(10f64.powf(1.0 + 5.0 * random.f64()) as u64);
    let (code, token) = (random.u8(..100), format!("{:x}\n", random.u64(..)));
    let program = |policy: Policy, name: &str| match session {
        Some(session) => session.command(name),
        None => backend.sandbox(policy).command(name),
    };
    // What a session's command leaves goes on, so there it must end by itself.
    let (daemon, signalled) = match session {
        Some(_) => ("(setsid sh -c 'sleep 0.1; :' $0 &); echo $1; exit $2", "exec sleep 900"),
        None => ("(setsid sh -c 'sleep 900; :' $0 &); echo $1; exit $2", FOREVER),
    };
    let under = |policy: Policy, script: &str| -> Command {
        let mut command = program(policy, "/bin/sh");
        command.args(["-c", script]).arg(&lab.root).arg(token.trim()).arg(code.to_string());
        command.stdin(Stdio::null()).stdout(Stdio::capture()).stderr(Stdio::capture());
        command
    };
    let sh = |script| under(lab.policy(), script);
    let check = |outcome: Outcome, is_right: &dyn Fn(&Outcome) -> bool| {
        ensure!(is_right(&outcome), "{outcome}: {}", outcome.stderr.escape_ascii());
        Ok(())
    };
    let echoes = |it: &Outcome| it.exit_code == Some(code.into()) && it.stdout == token.as_bytes();
    let ends_as = |status| move |it: &Outcome| it.status == status;

    match random.u8(..13) {
        0 => check(
            sh(r#"cd "$TMPDIR"; echo $1 >$3; cat $3; rm $3; exit $2"#)
                .arg(session.map_or(0, |_| number).to_string())
                .output()
                .await,
            &echoes,
        ),
        1 => check(sh("cat; exit $2").stdin(Stdio::bytes(&*token)).output().await, &echoes),
        2 => check(sh(daemon).output().await, &echoes),
        3 => {
            let child = sh(FOREVER).spawn();
            sleep(moment).await;
            child.handle().cancel();
            check(child.await, &ends_as(Status::Cancelled))
        }
        4 => {
            let child = sh(FOREVER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
            sleep(moment).await;
            drop(child);
            Ok(())
        }
        5 => {
            let dropped = timeout(moment, sh(FOREVER).terminal(24, 80).output()).await;
            dropped.map_or(Ok(()), |outcome| check(outcome, &|_| false))
        }
        6 => {
            let child = sh(signalled).spawn();
            sleep(moment).await;
            child.handle().signal(Signal::Terminate);
            check(child.await, &|it| it.signal == Some(15) && it.status == Status::Nonzero)
        }
        7 => {
            let limit = moment + Duration::from_millis(1);
            check(sh(FOREVER).timeout(limit).output().await, &ends_as(Status::Timeout))
        }
        8 => {
            let flood = sh("head -c 99999 /dev/zero; sleep 900").max_output(4096).output();
            check(flood.await, &|it| it.status == Status::Limit && it.stdout.len() == 4096)
        }
        9 => {
            let missing = program(lab.policy(), "no-such-program");
            check(missing.output().await, &|it| it.exit_status() == 127 && !it.started)
        }
        10 => {
            let mut typed = sh("read line; echo $line >&2; exit $2");
            let outcome = typed.terminal(24, 80).stdin(Stdio::bytes(&*token)).output().await;
            check(outcome, &|it| it.exit_code == Some(code.into()) && it.stderr == token.as_bytes())
        }
        // Files outside the grants are relayed, and a write beside them must fail.
        11 => {
            let [input, output, beside] =
                ["in", "out", "x"].map(|it| lab.out.join(format!("{it}{number}")));
            fs::write(&input, &token)?;
            let mut copy = sh(r#"cat; (echo >"$3") && exit 100; exit $2"#);
            copy.arg(&beside).stdin(File::open(&input)?).stdout(File::create(&output)?);
            let outcome = copy.output().await;
            let is_kept = fs::read_to_string(&output)? == token && !beside.exists();
            fs::remove_file(input).and(fs::remove_file(output))?;
            check(outcome, &|it| it.exit_code == Some(code.into()) && is_kept)
        }
        _ => {
            let policy = match backend.proves(Control::LimitMemory) {
                true => lab.policy().memory(256 << 20),
                false => lab.policy(),
            };
            match timeout(moment * 4, under(policy, "echo $1; exit $2").output()).await {
                Ok(outcome) => check(outcome, &echoes),
                Err(_dropped) => Ok(()),
            }
        }
    }
}
