//! SIGKILL of the caller, at any moment of its start.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use provebox::Control;
use provebox_tests::{eventually, state_dir};
use rustix::process::{WaitOptions, wait};

use super::Trial;
use super::stock::{Stock, processes, settle};

const SCRIPT: &str = r#": >"$TMPDIR/file"; (setsid sh -c 'trap "" TERM HUP; sleep 900; :' $0 &)
    : >up-$$-$(date +%N); sleep 900; :"#;

pub(super) fn run(trial: &Trial) -> Result<String> {
    let (kills, before) = (trial.amount([1000, 60], [100, 12]), Stock::take(trial)?);
    let mut random = fastrand::Rng::with_seed(trial.seed);
    let limit: &[&str] =
        if trial.backend.proves(Control::LimitMemory) { &["--memory", "256M"] } else { &[] };
    let unprobed = trial.lab.out.join("state");
    let started = || std::fs::read_dir(&trial.lab.ws).map(Iterator::count);
    for number in 0..kills {
        let mut caller = trial.cli(&[], if number % 4 == 1 { limit } else { &[] }, SCRIPT);
        // Some die while they probe. A container takes longer than 50 ms to start.
        let is_first_run = number % 10 == 2 && !trial.backend.is_container();
        if is_first_run {
            caller.env("PROVEBOX_STATE_DIR", &unprobed);
        }
        let is_slow = is_first_run || trial.backend.is_container() && number % 4 != 0;
        let earlier = started()?;
        let mut caller = caller.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        // On a busy machine, few would get that far by chance.
        if number % 4 == 3 {
            eventually("a command has started", || started().is_ok_and(|now| now > earlier));
        }
        let latest = match (is_slow, is_first_run) {
            (false, _) => 50_000,
            (_, true) => 200_000,
            _ => 1_500_000,
        };
        std::thread::sleep(Duration::from_micros(random.u64(..=latest)));
        caller.kill()?;
        caller.wait()?;
        if is_first_run && number + 10 < kills {
            let _ = std::fs::remove_dir_all(unprobed.join("certificates"));
        }
    }
    // No later run may be needed for this. Reaping the orphans falls to us, as it would to init.
    settle("processes outlived their caller", || {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        Ok(processes(trial))
    })?;
    let started = started()?;

    // Files, cgroups and stopped containers are left to later runs of the same kind.
    settle("things were not swept", || {
        let _ = std::fs::remove_dir_all(unprobed.join("certificates"));
        if !trial.backend.is_container() {
            trial.works(&unprobed)?;
        }
        trial.works(state_dir())?;
        super::end(&mut trial.cli(&[], limit, "sleep 0.1"))?;
        before.growth(trial)
    })?;
    Ok(format!("{kills} callers killed, {started} of them after their command had started"))
}
