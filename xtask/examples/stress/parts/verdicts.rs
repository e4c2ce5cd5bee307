//! Submissions of known kinds under `untrusted`, while every core is busy.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use provebox::{Control, Limit, Policy, Status};

use super::{HANG, Trial};

const WIDTH: usize = 4;

/// The arguments of `submission.c`, and the verdict.
const KINDS: &[(&str, Status, Option<Limit>)] = &[
    ("exit 0", Status::Ok, None),
    ("exit 1", Status::Nonzero, None),
    ("exit 137", Status::Nonzero, None),
    ("exit 152", Status::Nonzero, None),
    ("exit 153", Status::Nonzero, None),
    ("signal 9", Status::Nonzero, None),
    ("signal 11", Status::Nonzero, None),
    ("forge 0", Status::Nonzero, None),
    ("compute 150", Status::Ok, None),
    ("compute 210", Status::Limit, Some(Limit::TotalCpuTime)),
    ("compute 9999", Status::Limit, Some(Limit::CpuTime)),
    ("share 100", Status::Ok, None),
    ("share 9999", Status::Limit, Some(Limit::TotalCpuTime)),
    ("hold 16", Status::Ok, None),
    ("hold 48", Status::Limit, Some(Limit::Memory)),
    ("write 512", Status::Ok, None),
    ("write 2048", Status::Limit, Some(Limit::FileSize)),
    ("print 512", Status::Ok, None),
    ("print 2048", Status::Limit, Some(Limit::Output)),
    ("sleep 900", Status::Timeout, None),
];

pub(super) fn run(trial: &Trial) -> Result<String> {
    let source = trial.lab.file("out/submission.c", include_str!("submission.c"));
    let mut cc = std::process::Command::new("cc");
    ensure!(cc.arg(source).arg("-o").arg(trial.lab.ws.join("a")).status()?.success(), "cc failed");

    let count = trial.amount([1000, 40], [100, 20]);
    let (next, is_over, wrong) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(vec![]));
    let grade = || {
        while let number = next.fetch_add(1, Relaxed)
            && number < count
        {
            let result = one(trial, KINDS[number % KINDS.len()]);
            wrong.lock().unwrap().extend(result.err().map(|why| why.to_string()));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(2, usize::from) {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let graders = [(); WIDTH].map(|()| scope.spawn(grade));
        graders.into_iter().for_each(|grader| drop(grader.join()));
        is_over.store(true, Relaxed);
    });
    let wrong = wrong.into_inner()?;
    ensure!(wrong.is_empty(), "{} wrong, such as {:#?}", wrong.len(), &wrong[..wrong.len().min(5)]);
    let memory = if trial.backend.proves(Control::LimitMemory) { "a cgroup" } else { "sampling" };
    Ok(format!("{count} right verdicts, with memory limited by {memory}"))
}

fn one(trial: &Trial, (words, status, limit): (&str, Status, Option<Limit>)) -> Result<()> {
    let policy = Policy::untrusted().with_workspace(&trial.lab.ws).file_size(1 << 20);
    let policy = policy.max_output(1 << 20).memory(32 << 20).waive(Control::LimitMemory);
    let policy = match (status, limit) {
        (Status::Timeout, _) => policy.timeout(Duration::from_millis(200)),
        (_, Some(Limit::CpuTime)) => policy.timeout(HANG).cpu_time(Duration::from_secs(1)),
        _ => policy.timeout(HANG).total_cpu_time(Duration::from_millis(200)),
    };
    let mut command = trial.backend.sandbox(policy).command("./a");
    let outcome = command.args(words.split(' ')).blocking().output();
    ensure!((outcome.status, outcome.limit()) == (status, limit), "{words}: {outcome}");
    Ok(())
}
