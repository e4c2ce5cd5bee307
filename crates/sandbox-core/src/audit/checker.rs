//! The walk after a command, and what its outcome says of it.

use std::sync::Arc;
use std::time::Instant;

use provebox_git::{Baseline, Report, Undone};
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};

use super::{Hold, profile};
use crate::text::show;
use crate::{Denial, DenialKind, DenialLog, DenialSource, Outcome, Plan, Status};

/// What the commands of one sandbox share.
pub(crate) struct Checker {
    plan: Plan,
    hold: Hold,
    baseline: Baseline,
    /// What the watcher and the walks find. Each command that is under way follows it.
    pub(crate) findings: DenialLog,
    last: Mutex<Walk>,
}

#[derive(Default)]
struct Walk {
    began: Option<Instant>,
    /// What could not be undone.
    failure: Option<String>,
    /// The guarded paths that have come to exist. Each is reported once.
    new_paths: Vec<Denial>,
}

impl Checker {
    pub(super) fn new(plan: &Plan, hold: Hold, baseline: Baseline) -> Arc<Self> {
        let (findings, last) = Default::default();
        Arc::new(Checker { plan: plan.clone(), hold, baseline, findings, last })
    }

    /// Undoes what commands have left so far, and returns what it could not. A command can make that
    /// take long, so it is done on another thread than the one that keeps every run's deadline.
    /// Commands that end together share one walk.
    pub(crate) async fn walk(self: &Arc<Self>) -> Result<Option<String>, JoinError> {
        let asked = Some(Instant::now());
        let mut last = self.last.lock().await;
        if last.began <= asked {
            let (this, began) = (Arc::clone(self), Some(Instant::now()));
            let (links, new_paths, reports) = spawn_blocking(move || {
                let Checker { plan, hold, baseline, .. } = &*this;
                (
                    profile::restore_links(plan, hold.links),
                    profile::new_paths(plan, hold.names),
                    baseline.disarm(),
                )
            })
            .await?;
            let untold = new_paths.iter().filter(|it| !last.new_paths.contains(it)).cloned();
            let found = reports.iter().map(|report| denial(report, "")).chain(links).chain(untold);
            found.for_each(|denial| self.findings.report(denial));
            let failure = reports.iter().find(|report| matches!(report.undone, Undone::Failed(_)));
            let failure =
                failure.map(|it| denial(it, "")).map(|it| format!("{}: {}", it.target, it.hint));
            *last = Walk { began, failure, new_paths };
        }
        Ok(last.failure.clone())
    }
}

/// Adds to `outcome` how the `walk` went, what was `found` while its command ran, and what had been
/// found `earlier`.
pub(crate) fn tell(
    outcome: &mut Outcome,
    walk: Result<Option<String>, JoinError>,
    earlier: Vec<Denial>,
    found: Vec<Denial>,
) {
    if let Some(reason) = walk.unwrap_or_else(|panic| Some(format!("supervision failed: {panic}")))
    {
        (outcome.status, outcome.reason) = (Status::Error, Some(reason));
    }
    if outcome.status == Status::Nonzero && !found.is_empty() {
        (outcome.status, outcome.reason) = (Status::Blocked, None);
    }
    let mut denials = earlier;
    for new in found {
        if !denials.iter().any(|old| old.target == new.target) {
            denials.push(new);
        }
    }
    outcome.denials.retain(|old| !denials.iter().any(|new| new.target == old.target));
    outcome.denials.splice(..0, denials);
}

pub(super) fn denial(Report { path, reason, undone }: &Report, preface: &str) -> Denial {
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
