//! Holding a command's complaints against its plan.

use super::stderr::{self, Complaint};
use super::{Denial, DenialKind, DenialSource, ROOT_ADVICE, is_foreign_to_root, missing, of_path};
use crate::hosts::{Ruling, Target};
use crate::plan::real_path;
use crate::text::show;
use crate::{Access, Flag, Hint, Network, Plan, Remedy};

const MAX_DENIALS: usize = 32;

/// The denials that `stderr` tells of.
pub(crate) fn find(plan: &Plan, stderr: &[u8]) -> Vec<Denial> {
    let mut denials: Vec<Denial> = Vec::new();
    for denial in stderr::complaints(stderr).filter_map(|complaint| confirm(plan, complaint)) {
        if denials.len() >= MAX_DENIALS {
            break;
        }
        if !denials.iter().any(|seen| seen.is_about(denial.kind, &denial.target)) {
            denials.push(denial);
        }
    }
    denials
}

/// Explains a failed write that the plan allows and only root's lost capabilities stopped.
pub(crate) fn root_advice(plan: &Plan, stderr: &[u8]) -> Option<String> {
    stderr::complaints(stderr).find_map(|complaint| {
        let Complaint::Path { path, .. } = complaint else { return None };
        let path = real_path(&plan.command.cwd.join(path)).path;
        (plan.rule_for(&path).access == Access::Write && is_foreign_to_root(&path))
            .then(|| format!("{ROOT_ADVICE}, such as {}; run as their owner", show(&path)))
    })
}

/// Believes `complaint` only if the plan denies what it names.
fn confirm(plan: &Plan, complaint: Complaint) -> Option<Denial> {
    let source = DenialSource::Stderr;
    let (path, writes, moves) = match complaint {
        Complaint::Path { path, writes, moves } => {
            let meant = missing::withheld(plan, &path, false)
                .filter(|_| writes != Some(true) && !plan.command.cwd.join(&path).exists());
            (meant.unwrap_or(path), writes, moves)
        }
        Complaint::Missing { path, writes } => {
            (missing::withheld(plan, &path, writes)?, Some(writes), false)
        }
        Complaint::Address(address) => return of_address(plan, &address),
    };
    of_path(plan, &path, writes, moves, source)
}

/// The denial of a connection to `HOST` or `HOST:PORT`, if the plan has no direct way there.
fn of_address(plan: &Plan, address: &str) -> Option<Denial> {
    let target = Target::parse(address, Some(443)).ok()?;
    let (is_local, port) = (target.name.is_loopback(), target.port);
    let is_direct = plan.sandbox.network == Network::Loopback
        || plan.sandbox.routes.ports.contains(&port)
        || plan.sandbox.routes.published.contains(&port);
    if plan.sandbox.network == Network::Open || is_local && is_direct {
        return None;
    }
    let hint = match plan.sandbox.routes.hosts.rule_on(&target) {
        _ if is_local => Hint::Add(Remedy::new(Flag::AllowPort, port.to_string())),
        Ruling::Allowed => Hint::UseProxy,
        Ruling::Denied(rule) => Hint::RemoveHostRule(rule.to_string()),
        Ruling::Unlisted => Hint::AddOrOpen(Remedy::new(Flag::AllowHost, address)),
    };
    Some(Denial::with_hint(DenialKind::Network, address, DenialSource::Stderr, &hint))
}
