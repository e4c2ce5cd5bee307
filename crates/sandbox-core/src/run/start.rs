//! Having a backend start a command.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::PATIENCE;
use crate::{Backend, FileKind, Launch, Origin, Plan, Running, SpawnError, host};

/// How often a sandbox is set up while the host keeps replacing a guarded file.
const TRIES: usize = 100;
/// A container takes so long to start that a file which changes often would outlast any number.
const CONTAINER_TRIES: usize = 3;
/// A file's times come from a clock that is this far behind, at most.
const TICK: Duration = Duration::from_millis(10);

type Started = Result<Box<dyn Running>, SpawnError>;

/// Starts a command in a sandbox that exists.
pub(crate) async fn spawn(backend: &dyn Backend, plan: &Plan, launch: Launch) -> Started {
    patiently(backend.spawn(plan, launch)).await
}

/// Starts a new sandbox. A mount fails if the host replaces its file at that moment, as git and
/// editors do whenever they save one, and then we try again.
pub(crate) async fn set_up(backend: &dyn Backend, plan: &Plan, mut launch: Launch) -> Started {
    let is_mounted = |rule: &crate::Rule| rule.guard && rule.kind != FileKind::Absent;
    let most = if backend.runs_images() { CONTAINER_TRIES } else { TRIES };
    let tries = if plan.rules().iter().any(is_mounted) { most } else { 1 };
    patiently(async {
        let mut plan = Cow::Borrowed(plan);
        for _ in 1..tries {
            let [Ok(a), Ok(b), Ok(c)] = launch.stdio.each_ref().map(|it| it.try_clone()) else {
                break;
            };
            let again = Launch::new(&launch.program, &launch.args, [a, b, c]);
            let again = Launch { denials: launch.denials.clone(), ..again };
            let began = SystemTime::now() - TICK;
            match backend.spawn(&plan, std::mem::replace(&mut launch, again)).await {
                Err(SpawnError::Failed(_)) if catch_up(plan.to_mut(), began) => {}
                started => return started,
            }
        }
        backend.spawn(&plan, launch).await
    })
    .await
}

async fn patiently(start: impl Future<Output = Started>) -> Started {
    let stuck = |_| Err(SpawnError::Failed(format!("no answer in {}s", PATIENCE.as_secs())));
    timeout(PATIENCE, start).await.unwrap_or_else(stuck)
}

/// Whether a guarded path has changed since `time`. A profile's guard whose path has gone becomes an
/// absent one. Any other would then need another control, so it stays, and fails.
fn catch_up(plan: &mut Plan, time: SystemTime) -> bool {
    let rules = Arc::make_mut(&mut plan.sandbox).rules.iter_mut();
    let mut has_changed = false;
    for rule in rules.filter(|rule| rule.guard && rule.kind != FileKind::Absent) {
        match rule.path.symlink_metadata() {
            Ok(metadata) => has_changed |= host::changed_at(&metadata) >= Some(time),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                if matches!(rule.origin, Origin::Git | Origin::Editor) {
                    (rule.kind, has_changed) = (FileKind::Absent, true);
                }
            }
            Err(_) => {}
        }
    }
    has_changed
}
