//! Checkpoints and undos that are killed, or whose disks fill up.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use provebox_tests::{skip, state_dir};
use rustix::process::{WaitOptions, wait};

use super::stock::{processes, settle};
use super::{Ended, Trial, end};

/// The shell functions that make a tree, change it, and print a digest of it.
const TOOLS: &str = r#"
    plant() { for d in $(seq 12); do mkdir -p d$d/e; for f in $(seq 12); do seq $((d * f * 9)) > d$d/e/$f; done; done
        seq 30000 > large; ln -s large link; mkdir empty; chmod 555 d1/e; }
    change() { for f in d[2-6]/e/*; do echo $1 >> $f; done; rm -r d7 d8 d9 link empty; echo $1 > d7; echo $1 >> large
        mkdir link; cp -r d10 link; echo $1 > d1/e/1; chmod 700 d11; }
    picture() { (find . -printf '%p %m %y %l\n'; find . -type f -exec cksum {} +) | sort | cksum; }
"#;

/// `$@` is provebox, up to its `-c`. Each margin is how many KiB one of the disks has left.
const FULL_DISKS: &str = r#"
    store=$PROVEBOX_STATE_DIR/checkpoints; provebox=$1
    mount -t tmpfs -o size=6m,mode=700 disk "$store"; mount -t tmpfs -o size=3m disk "$(dirname "$PWD")/out"
    cd ../out; mkdir ws; cd ws; plant; before=$(picture); refused=0; cut=0
    fill() { cat /dev/zero > "$1/filler" 2>/dev/null || truncate -s "-$2K" "$1/filler"; }
    free() { rm -f "$store/filler" ../filler; }
    for margin in $MARGINS; do
        rm -rf "$store"/*; fill "$store" $((margin * 8))
        if "$@" "$TOOLS change $margin" 2> /dev/null; then
            free; fill "$store" $((margin / 8)); fill .. $margin
            "$provebox" undo --force 2> /dev/null || { cut=$((cut + 1)); free; "$provebox" undo --force 2> /dev/null; }
        else
            test $? = 125; refused=$((refused + 1))
        fi
        free; test "$(picture)" = "$before"
    done
    echo "$refused checkpoints and $cut undos met a full disk"
"#;

pub(super) fn run(trial: &Trial) -> Result<String> {
    if trial.backend.is_container() {
        return Ok("left to the other backends, which record in the same way".into());
    }
    let mut random = fastrand::Rng::with_seed(trial.seed);
    let figures = [kills(trial, &mut random)?, full_disks(trial, &mut random)?];
    settle("processes outlived their caller", || {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        Ok(processes(trial))
    })?;
    std::fs::remove_dir_all(state_dir().join("checkpoints"))?;
    trial.works(state_dir()).map(|()| figures.join("; "))
}

/// `program` on the host, where `run` would start.
fn beside(run: &Command, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(run.get_current_dir().expect("it has one")).stdin(Stdio::null());
    command
}

fn kills(trial: &Trial, random: &mut fastrand::Rng) -> Result<String> {
    // A killed run's command is gone once this can be taken.
    let lock = File::open(trial.lab.file("ws/lock", ""))?;
    let run = |round: usize| {
        let script = format!("exec 9< lock; flock 9; {TOOLS} change {round}");
        trial.cli(&[], &["--checkpoint"], &script)
    };
    let shell = |line: &str| end(&mut beside(&run(0), "sh", &["-ec", &format!("{TOOLS}{line}")]));
    let provebox = |args: &[&str]| beside(&run(0), &trial.cli, args);
    let picture = || shell("picture").map(|it| it.stdout);
    let timed = |mut command: Command| -> Result<Duration> {
        let (began, ended) = (Instant::now(), end(&mut command)?);
        ensure!(ended.status == Some(0), "{command:?}: {ended:?}");
        Ok(began.elapsed())
    };
    let mut kill = |mut command: Command, within: Duration| -> Result<()> {
        let mut child = command.stderr(Stdio::null()).spawn()?;
        std::thread::sleep(within.mul_f64(random.f64()));
        Ok(child.kill().and_then(|()| child.wait().map(drop))?)
    };
    let (before, rounds) = (shell("plant; picture")?.stdout, trial.amount([300, 15], [0; 2]));
    let (running, undoing, mut half_done) = (timed(run(0))?, timed(provebox(&["undo"]))?, 0);
    for round in 1..=rounds {
        kill(run(round), running)?;
        lock.lock()?;
        if picture()? != before {
            timed(provebox(&["undo", "--force"]))?;
        }
        ensure!(picture()? == before, "round {round}: a killed run lost something");
        lock.unlock()?;

        timed(run(round))?;
        let after = picture()?;
        for _ in 0..2 {
            let now = picture()?;
            half_done += usize::from(now != before && now != after);
            if now != before {
                kill(provebox(&["undo"]), undoing)?;
            }
        }
        if picture()? != before {
            timed(provebox(&["undo"]))?;
        }
        ensure!(picture()? == before, "round {round}: a killed undo lost something");
    }
    Ok(format!("{rounds} runs and their undos killed, {half_done} of those half done"))
}

/// Each disk is a small tmpfs in a mount namespace of its own.
fn full_disks(trial: &Trial, random: &mut fastrand::Rng) -> Result<String> {
    if !rustix::process::geteuid().is_root() {
        skip("checkpoints on full disks: they need root here");
        return Ok("disks were skipped".into());
    }
    let margins = (0..trial.amount([100, 12], [0; 2])).map(|_| random.u32(..250).to_string());
    let script = format!("{TOOLS}{FULL_DISKS}");
    let mut shell =
        beside(&trial.cli(&[], &[], ""), "unshare", &["-m", "sh", "-ec", &script, "sh"]);
    shell.arg(&trial.cli).arg("run").args(trial.backend.flags()).args(["--checkpoint", "-c"]);
    shell.env("TOOLS", TOOLS).env("MARGINS", Vec::from_iter(margins).join(" "));
    match end(&mut shell)? {
        Ended { status: Some(0), stdout, .. } => Ok(stdout.trim().into()),
        ended => anyhow::bail!("a full disk lost something: {ended:?}"),
    }
}
