//! What a backend that is good enough for a plan still leaves open.

use crate::audit::Hold;
use crate::text::show;
use crate::{Access, Certificate, Control, FileKind, Gap, Limits, Origin, Plan, Rule, State};

pub(super) fn hold(plan: &Plan, certificate: &Certificate) -> Hold {
    let holds = |control| certificate.verdict(control).state.holds();
    let names =
        certificate.holds_absent_guards || plan.needs.required.contains(&Control::ProtectAbsent);
    Hold { files: holds(Control::Protect), links: holds(Control::ProtectLink), names }
}

pub(super) fn gaps(plan: &Plan, certificate: &Certificate) -> Vec<Gap> {
    let verdicts =
        plan.needs.required.iter().map(|&control| (control, certificate.verdict(control)));
    let mut gaps: Vec<Gap> = verdicts
        .filter(|(_, verdict)| verdict.state == State::Partial)
        .map(|(control, verdict)| Gap { control, detail: verdict.detail.clone() })
        .collect();
    // Every repository or workspace has these, so they would be listed for every run.
    let is_usual = |rule: &&Rule| {
        let is_lock = rule.path.extension().is_some_and(|ending| ending == "lock");
        rule.origin == Origin::Editor
            || rule.origin == Origin::Git
                && (is_lock
                    || rule.path.ends_with("commondir")
                    || rule.path.ends_with("config.worktree"))
    };
    let watched = plan.watched().filter(|rule| !is_usual(rule));
    let watched: Vec<String> = watched.map(|rule| show(&rule.path)).collect();
    if !watched.is_empty() && !hold(plan, certificate).names {
        let detail = format!(
            "the command can make these, and is found out only afterwards: {}",
            watched.join(", ")
        );
        gaps.push(Gap { control: Control::ProtectAbsent, detail });
    }
    let lacks = |control| !certificate.verdict(control).state.holds();
    // Such a path requires no `hide-in-write`: it is absent, or an optional credential.
    if lacks(Control::HideInWrite) && !plan.needs.waived.contains(&Control::HideInWrite) {
        let hidden =
            plan.sandbox.rules.iter().filter(|rule| rule.guard && rule.access == Access::None);
        let (absent, present): (Vec<_>, Vec<_>) =
            hidden.partition(|rule| rule.kind == FileKind::Absent);
        for (rules, what) in
            [(present, "readable"), (absent, "readable if the host makes it during the run")]
        {
            let paths: Vec<String> = rules.iter().map(|rule| show(&rule.path)).collect();
            let detail = format!("{what}: {}", paths.join(", "));
            gaps.extend(
                (!paths.is_empty()).then_some(Gap { control: Control::HideInWrite, detail }),
            );
        }
    }
    if !plan.sandbox.guards.held_links.is_empty() && lacks(Control::ProtectLink) {
        let links: Vec<String> =
            plan.sandbox.guards.held_links.iter().map(|link| show(&link.path)).collect();
        let detail = format!("put back only when the run ends: {}", links.join(", "));
        gaps.push(Gap { control: Control::ProtectLink, detail });
    }
    if let (Some(time), Some(seconds)) =
        (plan.command.limits.cpu_time, plan.command.limits.cpu_seconds())
        && time.subsec_nanos() != 0
    {
        let detail = format!("the kernel counts whole seconds, so the limit is {seconds}s");
        gaps.push(Gap { control: Control::LimitCpu, detail });
    }
    let Limits { memory, processes, .. } = plan.command.limits;
    for (control, limit) in [(Control::LimitMemory, memory), (Control::LimitProcesses, processes)] {
        if limit.is_some() && lacks(control) {
            gaps.push(Gap { control, detail: certificate.verdict(control).detail.clone() });
        }
    }
    gaps
}
