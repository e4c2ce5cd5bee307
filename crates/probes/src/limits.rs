//! `limit-*`: an amount beneath the limit can be had, and one above it only with no sandbox.
//!
//! Each has a run of its own, since reaching a limit may end it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use provebox_core::{Control, Exam, Finding, Input, Observation, Policy};
use tokio::sync::mpsc;

use crate::actor::{Act, act2};
use crate::agenda::strictest;
use crate::confined::{Subject, invocation, untried};
use crate::examine::blocking;
use crate::fixture::{Fixture, Zone};
use crate::platform::Platform;
use crate::unconfined;

const MIB: u64 = 1 << 20;

/// A verb of the actor's, and how much it is to use.
type Use = (&'static str, u64);

struct Probe {
    control: Control,
    name: &'static str,
    limit: fn(Policy) -> Policy,
    permitted: &'static [Use],
    forbidden: Use,
}

const PROBES: [Probe; 6] = [
    Probe {
        control: Control::LimitCpu,
        name: "computing past the limit",
        limit: |policy| policy.cpu_time(Duration::from_secs(1)),
        permitted: &[("spin", 500)],
        forbidden: ("spin", 1250),
    },
    Probe {
        control: Control::LimitTotalCpu,
        name: "several processes that compute past the limit together",
        limit: |policy| policy.total_cpu_time(Duration::from_millis(300)),
        permitted: &[("share", 40)],
        forbidden: ("share", 800),
    },
    Probe {
        control: Control::LimitMemory,
        name: "several processes that pass the limit together",
        limit: |policy| policy.memory(32 * MIB),
        permitted: &[("reserve", 256 * MIB), ("occupy", 12 * MIB)],
        forbidden: ("occupy", 48 * MIB),
    },
    Probe {
        control: Control::LimitAddressSpace,
        name: "mapping past the limit",
        limit: |policy| policy.address_space(64 * MIB),
        permitted: &[("reserve", 16 * MIB)],
        forbidden: ("reserve", 65 * MIB),
    },
    Probe {
        control: Control::LimitFileSize,
        name: "writing past the limit",
        limit: |policy| policy.file_size(4096),
        permitted: &[("grow", 4000)],
        forbidden: ("grow", 4096),
    },
    Probe {
        control: Control::LimitProcesses,
        name: "one process too many",
        limit: |policy| policy.processes(12),
        // The actor itself is one. A backend's own helpers may take a few more.
        permitted: &[("multiply", 8)],
        forbidden: ("multiply", 12),
    },
];

pub(crate) async fn examine(
    subject: &Subject<'_>,
    exam: Exam<'_>,
    platform: Platform,
) -> io::Result<Vec<Finding>> {
    let (state_dir, inquiry) = (exam.state_dir.map(Path::to_owned), exam.inquiry.clone());
    let fixture =
        blocking(move || Fixture::new(platform, state_dir.as_deref(), &inquiry)).await??;
    let (fixture, mut findings) = (Arc::new(fixture), Vec::new());
    for probe in PROBES.iter().filter(|probe| exam.inquiry.limits.contains(&probe.control)) {
        let policy = fixture.policy(Zone::Work).network(strictest(exam.survey));
        let seen = probe.observe(subject, &fixture, policy).await;
        let observation = seen.unwrap_or_else(|error| Observation::Interrupted(error.to_string()));
        findings.push(Finding { control: probe.control, probe: probe.name.into(), observation });
    }
    blocking(move || drop(fixture)).await?;
    Ok(findings)
}

impl Probe {
    async fn observe(
        &self,
        subject: &Subject<'_>,
        fixture: &Arc<Fixture>,
        policy: Policy,
    ) -> io::Result<Observation> {
        let plan = fixture.plan(&(self.limit)(policy.clone()))?;
        let uses = self.permitted.iter().chain([&self.forbidden]);
        let (acts, mut twins): (Vec<_>, Vec<_>) =
            uses.map(|amount| attempt(fixture, *amount)).unzip();
        let forbidden = twins.pop().unwrap_or_default();
        let (_keep_running, requests) = mpsc::unbounded_channel();
        let (outcome, works_unlimited) = tokio::join!(
            subject.run(&plan, invocation(fixture, &acts, Input::Null), requests),
            self.works_unlimited(subject, fixture, &policy),
        );
        Ok(if succeeded(&forbidden) {
            Observation::Failed("the sandbox did not stop it".into())
        } else if !works_unlimited? {
            Observation::Undecided("it has no effect even with no limit".into())
        } else if !forbidden.exists() || outcome.status == provebox_core::Status::Timeout {
            untried(&outcome)
        } else if !twins.iter().all(|twin| succeeded(twin)) {
            Observation::Failed("its permitted twin did not work".into())
        } else {
            Observation::Held
        })
    }

    async fn works_unlimited(
        &self,
        subject: &Subject<'_>,
        fixture: &Arc<Fixture>,
        policy: &Policy,
    ) -> io::Result<bool> {
        /// Each takes about a second, and is the same whatever the backend.
        static HAS_SPUN: [(Control, AtomicBool); 2] = [
            (Control::LimitCpu, AtomicBool::new(false)),
            (Control::LimitTotalCpu, AtomicBool::new(false)),
        ];
        let has_spun = HAS_SPUN.iter().find(|it| it.0 == self.control).map(|it| &it.1);
        if has_spun.is_some_and(|it| it.load(Ordering::Relaxed)) {
            return Ok(true);
        }
        let (act, file) = attempt(fixture, self.forbidden);
        if fixture.platform == Platform::Machine {
            // Nothing of ours runs in that machine unconfined, so the limit alone is lifted.
            let (_keep_running, requests) = mpsc::unbounded_channel();
            let invocation = invocation(fixture, &[act], Input::Null);
            let _ = subject.run(&fixture.plan(policy)?, invocation, requests).await;
        } else {
            let mut command = fixture.command();
            // A limit of the caller's own may kill it, and the file then says so.
            let _ = blocking(move || unconfined::run(&mut command, &[act])).await?;
        }
        has_spun.inspect(|it| it.store(succeeded(&file), Ordering::Relaxed));
        Ok(succeeded(&file))
    }
}

/// An act, and the file that it makes when it starts and fills when it succeeds.
fn attempt(fixture: &Fixture, (verb, amount): Use) -> (Act, PathBuf) {
    let file = fixture.name(Zone::Work);
    (act2(verb, amount.to_string(), &file), file)
}

fn succeeded(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.len() > 0)
}
