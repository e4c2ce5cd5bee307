//! What a run tells `tracing`.
//!
//! Nothing is logged while a command runs, since a subscriber that blocks would hold up its
//! deadline. Arguments and the values of variables may be secrets, and are never logged.

use std::ffi::OsStr;

use tracing::debug;

use crate::{Outcome, Plan, Rule};

pub(crate) fn plan(plan: &Plan, program: &OsStr) {
    // Such a command is about to be refused.
    let is_secret = plan.routes().inspection.keep_out(program, String::new).is_err();
    let program = if is_secret { "a secret".as_ref() } else { program };
    debug!(?program, workspace = ?plan.sandbox.workspace, cwd = ?plan.command.cwd, "planned");
    for Rule { path, access, origin, guard, .. } in plan.rules() {
        debug!(?path, ?access, ?origin, guard, "rule");
    }
    plan.sandbox.notes.iter().for_each(|note| debug!("note: {note}"));
    debug!(names = ?plan.command.env.keys(), "environment");
    debug!(mode = ?plan.sandbox.network, proxy = plan.uses_proxy(), "network");
    debug!(controls = ?plan.needs.required.iter().map(|it| it.name()).collect::<Vec<_>>(), "required");
    plan.needs.waived.iter().for_each(|control| debug!(%control, "waived"));
}

pub(crate) fn outcome(outcome: &Outcome) {
    let Outcome { status, exit_code, signal, reason, gaps, denials, .. } = outcome;
    gaps.iter().for_each(|gap| debug!(control = %gap.control, detail = gap.detail, "gap"));
    for denial in denials {
        debug!(kind = ?denial.kind, on = denial.target, source = ?denial.source, "denied");
    }
    debug!(?status, exit_code, signal, reason, "ended");
}
