//! Callers in a bad state, on hosts that are short of something.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use provebox_tests::{skip, state_dir};

use super::{Ended, Trial, end};

const PLAIN: &str = "echo out; echo err >&2; exit 7";

pub(super) fn run(trial: &Trial) -> Result<String> {
    let enough = few_descriptors(trial)?;
    closed_streams(trial)?;
    odd_signals(trial)?;
    let disks = if bad_disks(trial)? { "" } else { "; disks were skipped" };
    Ok(format!("it runs with {enough} descriptors, and refuses with fewer{disks}"))
}

fn expect(what: &str, ended: Ended, is_right: impl Fn(&Ended) -> bool) -> Result<()> {
    ensure!(is_right(&ended), "{what}: {ended:?}");
    Ok(())
}

/// `provebox run`, after the shell has run `first`.
fn after(trial: &Trial, first: &str, options: &[&str], script: &str) -> Command {
    trial.cli(&["sh", "-ec", &format!("{first}\nexec \"$@\""), "sh"], options, script)
}

/// Returns the fewest that will do. A shortage must never be remembered as a fact about the host.
fn few_descriptors(trial: &Trial) -> Result<usize> {
    let run = |limit: usize, state: &Path| {
        let mut command = after(trial, &format!("ulimit -n {limit}"), &[], PLAIN);
        let ended = end(command.env("PROVEBOX_STATE_DIR", state))?;
        ensure!(ended.is(7, "out\n") || ended.is_refusal(), "with {limit} descriptors: {ended:?}");
        Ok(!ended.is_refusal())
    };
    // With fewer, the dynamic loader fails before provebox begins.
    let mut enough = 4;
    while !run(enough, state_dir())? {
        enough += 1;
        ensure!(enough < 100, "it needs too many descriptors");
    }
    trial.works(state_dir())?;
    for limit in (enough..enough + 80).step_by(trial.amount([4, 27], [40, 80])) {
        let state = trial.lab.out.join(format!("state-{limit}"));
        run(limit, &state)?;
        trial
            .works(&state)
            .map_err(|why| why.context(format!("after probing with {limit} descriptors")))?;
    }
    Ok(enough)
}

fn closed_streams(trial: &Trial) -> Result<()> {
    for closed in 1..8 {
        let is_closed = |stream: u32| closed >> stream & 1 == 1;
        let close: String =
            (0..3).filter(|&it| is_closed(it)).map(|it| format!(" {it}>&-")).collect();
        let ended = end(&mut after(trial, &format!("exec{close}"), &[], &format!("cat; {PLAIN}")))?;
        let text = |stream, text| if is_closed(stream) { "" } else { text };
        expect(&close, ended, |it| it.is(7, text(1, "out\n")) && it.stderr == text(2, "err\n"))?;
    }
    // Output that cannot be delivered is never called a success.
    for options in [&[][..], &["--json"]] {
        let ended = end(&mut after(trial, "exec >/dev/full", options, "echo lost"))?;
        expect("a full stdout", ended, |it| it.status != Some(0) && it.stderr.contains("space"))?;
    }
    Ok(())
}

/// The command starts with none ignored or blocked, and supervision relies on none.
fn odd_signals(trial: &Trial) -> Result<()> {
    let script =
        "grep -c -E '^Sig(Blk|Ign):.0*$' /proc/self/status; yes | head -1; sleep 9 & exit 7";
    for option in ["--ignore-signal", "--block-signal"] {
        expect(option, end(&mut trial.cli(&[option], &[], script))?, |it| it.is(7, "2\ny\n"))?;
        let ended = end(&mut trial.cli(&[option], &["--timeout", "100ms"], "sleep 900; :"))?;
        expect(option, ended, |it| it.is(124, ""))?;
        let mut first_run = trial.cli(&[option], &[], PLAIN);
        first_run.env("PROVEBOX_STATE_DIR", trial.lab.out.join(option));
        expect(option, end(&mut first_run)?, |it| it.is(7, "out\n"))?;
    }
    Ok(())
}

/// Each disk is a small tmpfs in a mount namespace of its own. Returns whether one can be made.
fn bad_disks(trial: &Trial) -> Result<bool> {
    let flags = if rustix::process::geteuid().is_root() { "-m" } else { "-Urm" };
    let can_mount = Command::new("unshare").args([flags, "true"]).output()?.status.success();
    // An engine would take the root of a user namespace for the real one.
    if !can_mount || flags != "-m" && trial.backend.is_container() {
        skip(&format!("bad disks on {}: they need root here", trial.backend.name));
        return Ok(false);
    }
    let state = trial.lab.out.join("state");
    std::fs::create_dir(&state)?;
    // The build may be under /tmp, which is about to be covered.
    Command::new("cp").arg(&trial.cli).arg(trial.lab.out.join("provebox")).status()?;
    let run = |first: &str, script| {
        let first = format!(
            r#"disk() {{ mount -t tmpfs -o "size=64k,mode=700,$1" disk "$2"; }}
            fill() {{ disk rw "$1"; cat /dev/zero >"$1/filler" 2>/dev/null || true; }}
            state=$PROVEBOX_STATE_DIR; {first}; shift; exec ../out/provebox "$@""#
        );
        let mut command = trial.cli(&["unshare", flags, "sh", "-ec", &first, "sh"], &[], script);
        end(command.env("PROVEBOX_STATE_DIR", &state))
    };
    for first in [r#"disk ro "$state""#, r#"fill "$state""#, r#"disk nr_inodes=1 "$state""#] {
        expect(first, run(first, PLAIN)?, |it| it.is(7, "out\n") && it.stderr == "err\n")?;
    }
    // An engine does not see these mounts.
    if !trial.backend.is_container() {
        let ended = run(r#"fill "$PWD"; cd "$PWD""#, "head -c 99999 /dev/zero >file")?;
        expect("a full workspace", ended, |it| it.is(1, "") && it.stderr.contains("No space"))?;
        let everywhere = r#"fill /tmp; fill /dev/shm; fill "$state"; mkdir -p /var/tmp/$OWN; fill /var/tmp/$OWN"#;
        let own = format!("OWN=provebox-$(id -u); {everywhere}");
        for first in ["fill /tmp", "disk nr_inodes=1 /tmp", &own] {
            expect(first, run(first, PLAIN)?, |it| it.is(7, "out\n") || it.is_refusal())?;
        }
    }
    trial.works(&state)?;
    Ok(true)
}
