//! Why a backend was passed over. `Display` gives the cause, and then the remedy.

use std::fmt;
use std::path::PathBuf;

use super::PassedOver;
use super::gaps::gaps;
use crate::text::show;
use crate::{
    Access, Certificate, Control, FileKind, Flag, Gap, Origin, Plan, Remedy, Rule, Unavailable,
    Verdict,
};

/// What one backend lacks for a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    /// The policy names an image, and the backend runs none.
    NoImages,
    /// It runs images, and a backend that keeps the host's file system is available.
    NotAsked,
    Unavailable(Unavailable),
    Unproved(Shortfall),
    /// It cannot start a run that uses one of the plan's features.
    Feature(Unavailable),
}

/// The controls that a certificate does not give a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shortfall {
    /// The required controls that do not hold, gathered by their verdict.
    unproved: Vec<(Verdict, Vec<Control>)>,
    /// The first guard that needs one of those, and how many more do.
    needed_for: Vec<(Control, PathBuf, usize)>,
    /// Whether `protect` is among them, and is all that would keep the command from our own files.
    exposes_state: bool,
    /// The file of a secret that only those controls would keep from the command.
    exposed_secret: Option<PathBuf>,
    /// The gaps in controls that allow none.
    gaps: Vec<Gap>,
    /// The options that ask for what is lacking.
    to_remove: Vec<Remedy>,
    /// The options that would let the command run, if any would.
    waivers: Vec<Remedy>,
}

/// The refusal of a plan for which every backend was passed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal(pub(crate) Vec<PassedOver>);

impl Shortfall {
    /// `None` if `certificate` has all that `plan` needs.
    pub(super) fn of(plan: &Plan, certificate: &Certificate) -> Option<Self> {
        let (needs, mut shortfall) = (&plan.needs, Shortfall::default());
        let is_unproved = |&control: &Control| !certificate.verdict(control).state.holds();
        let mut lacking = Vec::from_iter(needs.required.iter().copied().filter(is_unproved));
        for &control in &lacking {
            let verdict = certificate.verdict(control);
            match shortfall.unproved.iter_mut().find(|(same, _)| same == verdict) {
                Some((_, controls)) => controls.push(control),
                None => shortfall.unproved.push((verdict.clone(), vec![control])),
            }
        }
        for control in [Control::ProtectAbsent, Control::HideInWrite] {
            let is_cause =
                |rule: &&Rule| lacking.contains(&control) && is_needed_for(control, rule);
            let mut causes =
                plan.rules().iter().filter(is_cause).filter(|it| !plan.is_optional(it));
            shortfall
                .needed_for
                .extend(causes.next().map(|it| (control, it.path.clone(), causes.count())));
        }
        shortfall.exposes_state = lacking.contains(&Control::Protect) && plan.exposes_state();
        let guards = [Control::HideInWrite, Control::ProtectAbsent];
        let is_unguarded = guards.iter().any(|control| lacking.contains(control));
        shortfall.exposed_secret = plan.exposed_secret().filter(|_| is_unguarded).map(Into::into);
        if lacking.is_empty() && !needs.demanded.is_empty() {
            shortfall.gaps = gaps(plan, certificate);
            shortfall.gaps.retain(|gap| needs.demanded.contains(&gap.control));
            lacking.extend(shortfall.gaps.iter().map(|gap| gap.control));
        }
        let option = |flag, control: &Control| Remedy::new(flag, control.name());
        let demanded = needs.demanded.iter().filter(|control| lacking.contains(control));
        shortfall.to_remove = demanded.map(|control| option(Flag::Require, control)).collect();
        if shortfall.to_remove.is_empty()
            && !shortfall.exposes_state
            && shortfall.exposed_secret.is_none()
            && !lacking.contains(&Control::Write)
        {
            shortfall.waivers =
                lacking.iter().map(|control| option(Flag::Waive, control)).collect();
        }
        (!lacking.is_empty()).then_some(shortfall)
    }
}

fn is_needed_for(control: Control, rule: &Rule) -> bool {
    rule.guard
        && match rule.kind {
            FileKind::Absent => control == Control::ProtectAbsent && rule.origin == Origin::User,
            _ => control == Control::HideInWrite && rule.access == Access::None,
        }
}

impl Lack {
    /// Orders remedies, best first. A change to the host gives nothing up, a waiver gives up each
    /// control that is lacking, and a container changes all that the command sees.
    fn distance(&self) -> (u8, usize) {
        match self {
            Lack::Unproved(it) => (1, it.unproved.iter().map(|(_, controls)| controls.len()).sum()),
            Lack::Unavailable(_) | Lack::Feature(_) => (0, 0),
            Lack::NotAsked => (2, 0),
            Lack::NoImages => (3, 0),
        }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lack::NoImages => write!(f, "it runs no image; leave {} out", Flag::Image),
            Lack::NotAsked => write!(
                f,
                "not tried, since it changes the file system; name it with {} to use it",
                Flag::Backend
            ),
            Lack::Unavailable(why) => write!(f, "unavailable: {why}"),
            Lack::Feature(why) => why.fmt(f),
            Lack::Unproved(shortfall) => shortfall.fmt(f),
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for (Verdict { state, detail }, controls) in &self.unproved {
            let verb = if controls.len() == 1 { "is" } else { "are" };
            lines.push(format!("{} {verb} {state}: {detail}", join(controls, ", ")));
        }
        lines.extend(self.exposes_state.then(|| {
            "protect cannot be waived while the policy file or the state directory is inside a write \
             grant; narrow the grant, or move them (PROVEBOX_STATE_DIR moves the state directory)"
                .to_owned()
        }));
        lines.extend(self.exposed_secret.iter().map(|file| {
            format!(
                "{} holds a secret, so that cannot be waived; move it out of the write grants",
                show(file)
            )
        }));
        for (control, first, more) in &self.needed_for {
            let more = if *more > 0 { format!(" and {more} more") } else { String::new() };
            lines.push(format!("{control} is needed for {}{more}", show(first)));
        }
        lines.extend(
            self.gaps.iter().map(|gap| format!("{} has a gap: {}", gap.control, gap.detail)),
        );
        for (advice, options) in [
            ("to accept that, take out", &self.to_remove),
            ("to run without that guarantee, add", &self.waivers),
        ] {
            lines.extend((!options.is_empty()).then(|| format!("{advice} {}", join(options, " "))));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing ran: no backend has proved what this policy needs")?;
        let mut causes: Vec<(&PassedOver, Vec<&str>)> = Vec::new();
        for passed in &self.0 {
            match causes.iter_mut().find(|(same, _)| same.lack == passed.lack) {
                Some((_, backends)) => backends.push(&passed.backend),
                None => causes.push((passed, vec![&passed.backend])),
            }
        }
        causes.sort_by_key(|(passed, _)| passed.lack.distance());
        for (PassedOver { reason, .. }, backends) in causes {
            write!(f, "\n  {}:\n    {}", backends.join(", "), reason.replace('\n', "\n    "))?;
        }
        if self.0.is_empty() {
            f.write_str(
                "\n  this build has no backend for this platform; enable a backend feature",
            )?;
        }
        Ok(())
    }
}

fn join(items: &[impl ToString], separator: &str) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(separator)
}
