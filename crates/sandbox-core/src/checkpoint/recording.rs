//! What a plan's checkpoint covers, and making it on a thread that keeps no deadline.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use provebox_checkpoint::{Changes, Limits, Remark, Scope, Store, Zone};
use tokio::task::spawn_blocking;

use super::{Progress, STORE};
use crate::{Access, Control, Error, FileKind, Origin, Plan, Rule, own_directory};

/// A checkpoint that takes longer shows its progress.
const QUICK: Duration = Duration::from_millis(700);

/// A checkpoint whose end is still to be recorded.
#[derive(Debug)]
pub struct Recording(Box<provebox_checkpoint::Recording>);

pub(super) fn store(state_dir: Option<&Path>) -> io::Result<Store> {
    Store::open(own_directory(state_dir, STORE).map_err(io::Error::other)?, Limits::default())
}

impl Recording {
    /// Records what the command of `plan` could change. It gives up once `stop` is set.
    pub async fn begin(plan: &Plan, label: String, stop: Arc<AtomicBool>) -> Result<Self, Error> {
        let (plan, began, mut shown) = (plan.clone(), Instant::now(), None);
        let work = move || {
            let mut show = |percentage| {
                if let Some(Progress(tell)) =
                    plan.command.progress.as_ref().filter(|_| shown != percentage)
                {
                    shown = percentage;
                    tell(percentage);
                }
            };
            let begun = store(plan.state_dir())?.begin(scope(&plan), label, &mut |done, all| {
                show((began.elapsed() > QUICK).then(|| (done * 100 / all.max(1)).min(100) as u8));
                !stop.load(Ordering::Relaxed)
            });
            show(None);
            begun
        };
        let begun = spawn_blocking(work).await.map_err(Error::failed)?;
        begun.map(|it| Recording(it.into())).map_err(|error| {
            Error::broken(format!("nothing ran, since the workspace cannot be recorded: {error}"))
        })
    }

    /// Records the end. If that fails, the result says that nothing is covered, and why.
    pub async fn end(self) -> Changes {
        let id = self.0.id();
        let ended = spawn_blocking(|| self.0.end()).await.map_err(io::Error::other).flatten();
        ended.unwrap_or_else(|error| {
            let mut unknown = Changes::default();
            let reason =
                format!("the command's end was not recorded, so its changes are unknown: {error}");
            (unknown.checkpoint, unknown.not_covered) = (id, vec![Remark::new(".", reason)]);
            unknown
        })
    }

    pub(super) async fn abandon(self) {
        let _ = spawn_blocking(|| self.0.abandon()).await;
    }
}

fn scope(plan: &Plan) -> Scope {
    let (workspace, mut roots) = (plan.workspace(), vec![plan.workspace()]);
    for Rule { path, access, .. } in plan.rules() {
        if *access == Access::Write
            && !path.starts_with(workspace)
            && provebox_git::git_directory_around(path).as_ref() == Some(path)
        {
            roots.push(path);
        }
    }
    let is_enforced = !plan.needs.waived.contains(&Control::Protect);
    let zone = |rule: &Rule| match (rule.access, rule.kind) {
        (Access::None, _) => Zone::Hidden,
        // Not every backend holds these.
        (Access::Write, _) | (_, FileKind::Absent | FileKind::Link) => Zone::Covered,
        _ if is_enforced || !rule.guard || rule.origin == Origin::State => Zone::Protected,
        _ => Zone::Covered,
    };
    let inner = plan.rules().iter().filter(|rule| roots.iter().any(|it| rule.path.starts_with(it)));
    let zones = inner.map(|rule| (&*rule.path, zone(rule)));
    let zones = zones.chain([(workspace, zone(plan.rule_for(workspace)))]);
    let zones = zones.map(|(path, zone)| (path.into(), zone)).collect();
    Scope { zones, roots: roots.into_iter().map(OsString::from).collect() }
}
