//! Undoing what no backend can prevent: see the crate `provebox-git`.

mod checker;
mod profile;
#[cfg_attr(not(unix), path = "windows.rs")]
mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use provebox_git::{Journal, Zone};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::checker::denial;
pub(crate) use self::checker::{Checker, tell};
use self::watch::Watch;
use crate::run::Cause;
use crate::{Access, Denial, Error, FileKind, Origin, Outcome, Plan, Running, Status};

/// How a backend holds the guards of one run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hold {
    /// What exists at the start, until the host replaces it.
    pub(crate) files: bool,
    pub(crate) links: bool,
    /// Each path, whatever is there.
    pub(crate) names: bool,
}

/// The checks on one run that has write grants, from before its start until after its end.
pub(crate) struct Audit {
    checker: Arc<Checker>,
    journal: Journal,
    watch: Watch,
    /// What other runs had left.
    left: Vec<Denial>,
}

impl Audit {
    /// `None` if the command can write nothing of the host's.
    pub(crate) async fn begin(plan: &Plan, hold: Hold) -> Result<Option<Self>, Error> {
        if plan.sandbox.guards.git.scope().is_empty() {
            return Ok(None);
        }
        let failed = |error: &dyn std::fmt::Display| {
            let remedy = "free some space, processes or open files";
            Error::broken(format!("cannot watch git's files, so nothing ran: {error}; {remedy}"))
        };
        let mut reports = plan.sandbox.guards.git.mended.clone();
        if !plan.sandbox.guards.git.others.is_empty() {
            let others = plan.sandbox.guards.git.others.clone();
            reports.extend(spawn_blocking(move || others.sweep()).await.map_err(|it| failed(&it))?);
        }
        // What lay in another workspace is nothing to this run's caller.
        let ours =
            reports.iter().filter(|report| plan.sandbox.guards.git.scope().covers(&report.path));
        let left = ours.map(|report| denial(report, "another run left it, and ")).collect();
        let baseline = plan.sandbox.guards.git.baseline(zones(plan, hold));
        let journal = Journal::write(&baseline).map_err(|error| failed(&error))?;
        let checker = Checker::new(plan, hold, baseline);
        match Watch::start(&journal, plan.state_dir(), checker.findings.clone()) {
            Ok(watch) => Ok(Some(Audit { checker, journal, watch, left })),
            Err(error) => {
                journal.close();
                Err(failed(&error))
            }
        }
    }

    /// For a session, whose first command then hears what other runs had left.
    pub(crate) fn checker(&mut self) -> Arc<Checker> {
        self.left.drain(..).for_each(|denial| self.checker.findings.report(denial));
        Arc::clone(&self.checker)
    }

    /// Hears the watcher while the command runs, and returns if the run must be ended.
    pub(crate) async fn attend(&mut self, running: &dyn Running) -> Cause {
        (Status::Error, self.watch.attend(running).await)
    }

    /// Undoes what the command has left, and says so in `outcome`.
    pub(crate) async fn end(self, outcome: &mut Outcome) {
        let Audit { checker, journal, watch, left } = self;
        let walk = if outcome.started { checker.walk().await } else { Ok(None) };
        // After a panic the watcher finds itself alone, and does as if we had been killed.
        if walk.is_ok() {
            journal.close();
            watch.dismiss().await;
        }
        tell(outcome, walk, left, checker.findings.to_vec());
    }
}

/// Has the backend put the guard on `path` back, and tells whether it did so in time.
pub(crate) async fn guard_again(running: &dyn Running, path: &Path, access: Access) -> bool {
    timeout(Duration::from_secs(10), running.guard_again(path, access)).await == Ok(true)
}

/// Where the command of `plan` can write. A guard on a file that git does not read is left out,
/// since there can be thousands.
fn zones(plan: &Plan, hold: Hold) -> BTreeMap<PathBuf, Zone> {
    let zones = plan.sandbox.rules.iter().filter_map(|rule| {
        let is_for_git = rule.origin == Origin::Git || plan.sandbox.guards.git.guards(&rule.path);
        let zone = match rule.kind {
            _ if rule.access == Access::Write && rule.origin != Origin::System => Zone::Writable,
            _ if !rule.guard || !hold.files && !hold.names => return None,
            FileKind::Directory if !is_for_git => Zone::Closed,
            _ if !is_for_git => return None,
            _ if hold.names => Zone::HeldByName,
            FileKind::Absent | FileKind::Link => return None,
            FileKind::Directory | FileKind::File => Zone::mounted_on(&rule.path),
        };
        Some((rule.path.clone(), zone))
    });
    zones.collect()
}
