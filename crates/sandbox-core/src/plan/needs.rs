//! The controls that a plan needs.

use std::collections::BTreeSet;

use super::{Access, FileKind, Inspection, Needs, Origin, Plan, Rule};
use crate::{Control, Feature, Inquiry, Limits, Network, Policy};

impl Needs {
    /// What the rest of `plan`, which was resolved from `policy`, needs of a backend.
    pub(super) fn of(plan: &Plan, policy: &Policy, is_session: bool) -> Self {
        let required = required(plan, policy, is_session);
        let among = |all: &[Control]| {
            BTreeSet::from_iter(all.iter().copied().filter(|it| required.contains(it)))
        };
        let mut limits = among(Control::LIMITS);
        limits.extend(plan.limits().controls());
        Needs {
            backend: policy.backend.clone().filter(|name| name != "auto"),
            backend_site: policy.backend_site.clone(),
            inquiry: Inquiry {
                image: policy.image.clone(),
                limits,
                openings: among(Control::OPENINGS),
                features: Feature::of(plan),
                session: required.contains(&Control::Session),
            },
            demanded: policy.required.clone(),
            waived: policy.waived.clone(),
            required,
        }
    }
}

fn required(plan: &Plan, policy: &Policy, is_session: bool) -> BTreeSet<Control> {
    // A profile's own limit on processes is not required: many hosts cannot give a user one.
    let limits = Limits { processes: policy.limits.processes, ..*plan.limits() };
    let mut controls: BTreeSet<Control> =
        Control::BASELINE.iter().copied().chain(limits.controls()).collect();
    if plan.sandbox.network == Network::Open {
        controls.remove(&Control::Network);
    }
    controls.extend(is_session.then_some(Control::Session));
    controls.extend(plan.traces().then_some(Control::Trace));
    controls.extend((plan.sandbox.network == Network::Loopback).then_some(Control::Loopback));
    controls.extend((!plan.sandbox.routes.is_empty()).then_some(Control::Egress));
    let Inspection { secrets, rules, .. } = &plan.sandbox.routes.inspection;
    controls.extend((!secrets.is_empty()).then_some(Control::Secrets));
    controls.extend((!rules.is_empty()).then_some(Control::HttpRules));
    for rule in plan.sandbox.rules.iter().filter(|rule| rule.guard && !plan.is_optional(rule)) {
        let is_asked = rule.origin == Origin::User;
        match rule.kind {
            FileKind::Absent => controls.extend(is_asked.then_some(Control::ProtectAbsent)),
            FileKind::Link if is_asked && !policy.waived.contains(&Control::Protect) => {
                controls.insert(Control::ProtectLink);
            }
            FileKind::Link => {}
            _ => {
                controls.insert(Control::Protect);
                controls.extend((rule.access == Access::None).then_some(Control::HideInWrite));
            }
        }
    }
    controls.retain(|control| !policy.waived.contains(control));
    controls.extend(&policy.required);
    // A command that could write certificates or its policy could choose the next run's sandbox.
    if plan.exposes_state() {
        controls.insert(Control::Protect);
    }
    // A token is renewed by replacing its file, and a mount alone would then no longer hide it.
    if plan.exposed_secret().is_some() {
        controls.extend([Control::HideInWrite, Control::ProtectAbsent]);
    }
    let leads_to_state = |rule: &Rule| rule.kind == FileKind::Link && rule.origin == Origin::State;
    controls.extend(plan.sandbox.rules.iter().any(leads_to_state).then_some(Control::ProtectLink));
    controls
}
