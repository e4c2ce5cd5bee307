//! Undoing what no backend can prevent: see the crate `provebox-git`.

mod profile;
#[cfg_attr(not(unix), path = "windows.rs")]
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;

use provebox_git::{Baseline, Journal, Report, Undone, Zone};
use tokio::task::spawn_blocking;

use self::watch::Watch;
use crate::run::Cause;
use crate::text::show;
use crate::{
    Access, Denial, DenialKind, DenialSource, FileKind, Origin, Outcome, Plan, Running, Status,
};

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
    plan: Plan,
    hold: Hold,
    baseline: Baseline,
    journal: Journal,
    watch: Watch,
    denials: Vec<Denial>,
}

impl Audit {
    /// `None` if the command can write nothing of the host's.
    pub(crate) async fn begin(plan: &Plan, hold: Hold) -> Result<Option<Self>, Box<Outcome>> {
        if plan.sandbox.guards.git.scope().is_empty() {
            return Ok(None);
        }
        let failed = |error: &dyn std::fmt::Display| {
            let remedy = "free some space, processes or open files";
            Box::new(Outcome::error(format!(
                "cannot watch git's files, so nothing ran: {error}; {remedy}"
            )))
        };
        let mut reports = plan.sandbox.guards.git.mended.clone();
        if !plan.sandbox.guards.git.others.is_empty() {
            let others = plan.sandbox.guards.git.others.clone();
            reports.extend(spawn_blocking(move || others.sweep()).await.map_err(|it| failed(&it))?);
        }
        // What lay in another workspace is nothing to this run's caller.
        let ours =
            reports.iter().filter(|report| plan.sandbox.guards.git.scope().covers(&report.path));
        let denials = ours.map(|report| denial(report, "another run left it, and ")).collect();
        let baseline = plan.sandbox.guards.git.baseline(zones(plan, hold));
        let journal = Journal::write(&baseline).map_err(|error| failed(&error))?;
        match Watch::start(&journal, plan.state_dir()) {
            Ok(watch) => {
                Ok(Some(Audit { plan: plan.clone(), hold, baseline, journal, watch, denials }))
            }
            Err(error) => {
                journal.close();
                Err(failed(&error))
            }
        }
    }

    /// Hears the watcher while the command runs, and returns if the run must be ended.
    pub(crate) async fn attend(&mut self, running: &dyn Running) -> Cause {
        (Status::Error, self.watch.attend(running).await)
    }

    /// Undoes what the command has left, and says so in `outcome`. A command can make that take
    /// long, so it is done on another thread than the one that keeps every run's deadline.
    pub(crate) async fn end(self, outcome: &mut Outcome) {
        let Audit { plan, hold, baseline, journal, watch, mut denials } = self;
        let mut last = Ok(Default::default());
        if outcome.started {
            last = spawn_blocking(move || (profile::audit(&plan, hold.links), baseline.disarm()))
                .await;
        }
        let (mut others, reports): (Vec<Denial>, Vec<Report>) = match last {
            Ok(found) => found,
            // The watcher finds itself alone, and does as if we had been killed.
            Err(panic) => {
                (outcome.status, outcome.reason) =
                    (Status::Error, Some(format!("supervision failed: {panic}")));
                return;
            }
        };
        journal.close();
        let failure = reports.iter().find(|report| matches!(report.undone, Undone::Failed(_)));
        if let Some(Denial { target, hint, .. }) = failure.map(|report| denial(report, "")) {
            (outcome.status, outcome.reason) = (Status::Error, Some(format!("{target}: {hint}")));
        }
        others.splice(
            ..0,
            watch.dismiss().await.iter().chain(&reports).map(|report| denial(report, "")),
        );
        let is_blamed = !others.is_empty();
        for new in others {
            if !denials.iter().any(|old| old.target == new.target) {
                denials.push(new);
            }
        }
        outcome.denials.retain(|old| !denials.iter().any(|new| new.target == old.target));
        outcome.denials.splice(..0, denials);
        if outcome.status == Status::Nonzero && is_blamed {
            (outcome.status, outcome.reason) = (Status::Blocked, None);
        }
    }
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

fn denial(Report { path, reason, undone }: &Report, preface: &str) -> Denial {
    let done = match undone {
        Undone::Moved(to) => format!("so it was moved to {}", show(to)),
        Undone::Cleaned(to) => {
            format!("so that was taken out, and the whole file kept as {}", show(to))
        }
        Undone::Removed => "so it was removed, since it could not be moved".to_owned(),
        Undone::Unlocked => "so it was made readable again".to_owned(),
        Undone::Failed(error) => {
            format!("and it could not be set aside ({}); mend it before you run git", show(error))
        }
    };
    let hint = format!("{preface}{}, {done}", show(reason));
    Denial::new(DenialKind::Write, path, DenialSource::Audit, hint)
}
