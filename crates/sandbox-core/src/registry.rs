//! The gate: a command runs on the first backend that proved what its plan needs, or not at all.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::audit::{Audit, Hold};
use crate::certify::{self, Memory};
use crate::run::run_from;
use crate::text::{self, show};
use crate::{
    Access, Backend, Certificate, Control, Error, Exam, FileKind, Gap, Inquiry, Invocation, Origin,
    Outcome, Plan, Request, Rule, State, Suite, Unavailable, Verdict,
};

/// Backends in order of preference, and the probes that they must pass.
#[derive(Clone)]
pub struct Registry {
    suite: Arc<dyn Suite>,
    entries: Vec<Arc<Entry>>,
}

struct Entry {
    backend: Box<dyn Backend>,
    memory: Memory,
}

/// The backend that would run a policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection {
    /// Its name.
    pub backend: String,
    /// The controls that the policy needs, all of which it has proved.
    pub enforced: Vec<Control>,
    /// What is wanted but not required, and would not be enforced in full.
    pub gaps: Vec<Gap>,
    /// The backends that were tried before it.
    pub passed_over: Vec<PassedOver>,
    pub(crate) hold: Hold,
}

/// A backend that was not selected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassedOver {
    /// Its name.
    pub backend: String,
    /// What it lacks, and the remedy.
    pub reason: String,
}

/// What one backend proves on this host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackendReport {
    /// Its name.
    pub backend: String,
    /// Its certificate, or why it cannot be used here.
    pub certificate: Result<Certificate, Unavailable>,
}

impl BackendReport {
    /// Whether it has proved every control of [`Control::BASELINE`].
    pub fn runs_default_policy(&self) -> bool {
        self.certificate.as_ref().is_ok_and(|certificate| {
            Control::BASELINE.iter().all(|&control| certificate.verdict(control).state.holds())
        })
    }
}

impl Registry {
    /// A registry with no backends, which refuses everything.
    pub fn new(suite: Arc<dyn Suite>) -> Self {
        Registry { suite, entries: Vec::new() }
    }

    /// Adds `backend` after the others, or in the place of one with the same name.
    pub fn register(&mut self, backend: Box<dyn Backend>) {
        let same = self.entries.iter().position(|entry| entry.backend.name() == backend.name());
        let entry = Arc::new(Entry { backend, memory: Memory::default() });
        match same {
            Some(index) => self.entries[index] = entry,
            None => self.entries.push(entry),
        }
    }

    /// The backends' names, in order of preference.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.backend.name())
    }

    /// What the backend `name` proves here. With `fresh` the probes run again.
    pub async fn report(
        &self,
        name: &str,
        inquiry: &Inquiry,
        state_dir: Option<&Path>,
        fresh: bool,
    ) -> Result<BackendReport, Error> {
        let all = Control::ALL.iter().copied().collect();
        let wanted = (!fresh).then_some(&all);
        let image = inquiry.image.clone().filter(|_| self.runs_images(name));
        let inquiry = &Inquiry { image, ..inquiry.clone() };
        let certificate = self.certify(self.named(name)?, inquiry, state_dir, wanted).await;
        Ok(BackendReport { backend: name.to_owned(), certificate })
    }

    /// The backend for `plan`, or a refusal that says what each one lacks.
    pub async fn select(
        &self,
        plan: &Plan,
        state_dir: Option<&Path>,
    ) -> Result<(&dyn Backend, Selection), Error> {
        let mut native_is_available = false;
        let mut passed_over = Vec::new();
        for entry in self.candidates(plan)? {
            let backend = entry.backend.name().to_owned();
            let runs_images = entry.backend.runs_images();
            if let Some(lack) = unsuited(plan, runs_images, native_is_available) {
                tracing::debug!(backend, lack, "passed over");
                passed_over.push(PassedOver { backend, reason: lack.to_owned() });
                continue;
            }
            let certified = self.certify(entry, &plan.inquiry, state_dir, Some(&plan.required));
            let certified = certified.await;
            native_is_available |= certified.is_ok() && !runs_images;
            let lack = match certified {
                Err(unavailable) => format!("unavailable: {unavailable}"),
                Ok(certificate) => match shortfall(plan, &certificate)
                    .or(certificate.refusal.clone())
                {
                    Some(lack) => lack,
                    None => {
                        tracing::debug!(backend, "selected");
                        let enforced = plan.required.iter().copied().collect();
                        let gaps = gaps(plan, &certificate);
                        let hold = hold(plan, &certificate);
                        let selection = Selection { backend, enforced, gaps, passed_over, hold };
                        return Ok((entry.backend.as_ref(), selection));
                    }
                },
            };
            tracing::debug!(backend, lack, "passed over");
            passed_over.push(PassedOver { backend, reason: lack });
        }
        Err(refusal(&passed_over))
    }

    /// Whether the backend `name` runs images.
    pub fn runs_images(&self, name: &str) -> bool {
        self.named(name).is_ok_and(|entry| entry.backend.runs_images())
    }

    /// How the backend `name` would enforce `plan`.
    pub fn describe(&self, name: &str, plan: &Plan) -> Result<String, Error> {
        Ok(self.named(name)?.backend.describe(plan))
    }

    /// Runs `invocation` under `plan` on the selected backend, and obeys `requests` meanwhile.
    /// Closing that channel cancels the run at once.
    pub async fn run(
        &self,
        plan: &Plan,
        state_dir: Option<&Path>,
        invocation: Invocation,
        requests: UnboundedReceiver<Request>,
    ) -> Outcome {
        let plan = &*invocation.noted_in(plan);
        crate::log::plan(plan, &invocation.program);
        let favourite = self.candidates(plan).ok().and_then(|all| all.first().copied());
        let favourite = favourite.map(|entry| &entry.backend).filter(|_| plan.image().is_none());
        let mut head_start = favourite.and_then(|backend| backend.head_start(plan));
        let mut outcome = match self.select(plan, state_dir).await {
            Err(refusal) => Outcome::from(refusal),
            Ok((backend, selection)) => {
                if let Some(anothers) = head_start.take_if(|_| !selection.passed_over.is_empty()) {
                    anothers.abandon().await;
                }
                let mut outcome = match Audit::begin(plan, selection.hold).await {
                    Err(failure) => *failure,
                    Ok(mut audit) => {
                        let run = run_from(
                            &mut head_start,
                            audit.as_mut(),
                            backend,
                            plan,
                            invocation,
                            requests,
                        );
                        let mut outcome = run.await;
                        if let Some(audit) = audit {
                            audit.end(&mut outcome).await;
                        }
                        outcome
                    }
                };
                if outcome.started {
                    (outcome.enforced, outcome.gaps) = (selection.enforced, selection.gaps);
                }
                outcome
            }
        };
        if let Some(unused) = head_start {
            unused.abandon().await;
        }
        outcome.waived = plan.waived.difference(&plan.required).copied().collect();
        crate::log::outcome(&outcome);
        outcome
    }

    /// The backend that `plan` names, or else those that keep the host's file system and then those
    /// that run images.
    fn candidates(&self, plan: &Plan) -> Result<Vec<&Entry>, Error> {
        let Some(name) = &plan.backend else {
            let mut entries: Vec<&Entry> = self.entries.iter().map(Arc::as_ref).collect();
            entries.sort_by_key(|entry| entry.backend.runs_images());
            return Ok(entries);
        };
        match (self.named(name), &plan.backend_site) {
            (Err(error), Some(site)) => Err(Error::refused(site.blame(error).to_string())),
            (entry, _) => Ok(vec![entry?]),
        }
    }

    fn named(&self, name: &str) -> Result<&Entry, Error> {
        let found = self.entries.iter().find(|entry| entry.backend.name() == name);
        found.map(Arc::as_ref).ok_or_else(|| {
            let unknown = text::unknown("backend", name, ["auto"].into_iter().chain(self.names()));
            Error::refused(format!("{unknown} (those are what this build has on this platform)"))
        })
    }

    async fn certify(
        &self,
        entry: &Entry,
        inquiry: &Inquiry,
        state_dir: Option<&Path>,
        wanted: Option<&BTreeSet<Control>>,
    ) -> Result<Certificate, Unavailable> {
        let backend = entry.backend.as_ref();
        let survey = &certify::survey(backend, inquiry).await?;
        let exam = Exam { backend, inquiry, survey, state_dir };
        certify::certificate(self.suite.as_ref(), &entry.memory, exam, wanted).await
    }
}

/// Why a backend is not even considered for `plan`.
fn unsuited(plan: &Plan, runs_images: bool, native_is_available: bool) -> Option<&'static str> {
    match (plan.image(), runs_images) {
        (Some(_), false) => Some("it runs no image; leave --image out"),
        (None, true) if native_is_available => {
            Some("not tried, since it changes the file system; name it with --backend to use it")
        }
        _ => None,
    }
}

/// What `certificate` lacks for `plan`, a control a line, and then the remedy.
fn shortfall(plan: &Plan, certificate: &Certificate) -> Option<String> {
    let mut lines = Vec::new();
    let mut groups: Vec<(&Verdict, Vec<&str>)> = Vec::new();
    let mut waivers = String::new();
    let mut waivable = true;
    for &control in &plan.required {
        let verdict = certificate.verdict(control);
        if verdict.state.holds() {
            continue;
        }
        match groups.iter_mut().find(|(same, _)| *same == verdict) {
            Some((_, names)) => names.push(control.name()),
            None => groups.push((verdict, vec![control.name()])),
        }
        match plan.demanded.contains(&control) {
            true => waivable = false,
            false => waivers.push_str(&format!(" --waive {control}")),
        }
        waivable &= control != Control::Write;
        if control == Control::Protect && plan.exposes_state() {
            waivable = false;
            lines.push(
                "protect cannot be waived while the policy file or the state directory is inside a write grant; \
                 narrow the grant, or move them (PROVEBOX_STATE_DIR moves the state directory)"
                    .to_owned(),
            );
        }
    }
    let missing = groups.iter().map(|(Verdict { state, detail }, names)| {
        format!(
            "{} {} {state}: {detail}",
            names.join(", "),
            if names.len() == 1 { "is" } else { "are" }
        )
    });
    lines.splice(..0, missing);
    for (control, needs) in [
        (
            Control::ProtectAbsent,
            (|rule| rule.kind == FileKind::Absent && rule.origin == Origin::User)
                as fn(&Rule) -> bool,
        ),
        (Control::HideInWrite, |rule| rule.kind != FileKind::Absent && rule.access == Access::None),
    ] {
        if plan.required.contains(&control) && !certificate.verdict(control).state.holds() {
            let mut paths = plan
                .rules
                .iter()
                .filter(|rule| rule.guard && needs(rule) && !plan.is_optional(rule));
            let Some(first) = paths.next().map(|rule| show(&rule.path)) else { continue };
            let more = Some(paths.count()).filter(|&count| count > 0);
            let more = more.map(|count| format!(" and {count} more")).unwrap_or_default();
            lines.push(format!("{control} is needed for {first}{more}"));
        }
    }
    if lines.is_empty() {
        let forbidden =
            gaps(plan, certificate).into_iter().filter(|gap| plan.demanded.contains(&gap.control));
        lines.extend(
            forbidden.map(|Gap { control, detail }| format!("{control} has a gap: {detail}")),
        );
        waivable = false;
    }
    let is_lacking = |control: &&Control| lines.iter().any(|line| line.contains(control.name()));
    let demanded =
        Vec::from_iter(plan.demanded.iter().filter(is_lacking).map(|it| format!("--require {it}")));
    if !demanded.is_empty() {
        lines.push(format!("to accept that, take out {}", demanded.join(" ")));
    }
    if waivable && !lines.is_empty() {
        lines.push(format!("to run without that guarantee, add{waivers}"));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn hold(plan: &Plan, certificate: &Certificate) -> Hold {
    let holds = |control| certificate.verdict(control).state.holds();
    let names = certificate.holds_absent_guards || plan.required.contains(&Control::ProtectAbsent);
    Hold { files: holds(Control::Protect), links: holds(Control::ProtectLink), names }
}

fn gaps(plan: &Plan, certificate: &Certificate) -> Vec<Gap> {
    let verdicts = plan.required.iter().map(|&control| (control, certificate.verdict(control)));
    let mut gaps: Vec<Gap> = verdicts
        .filter(|(_, verdict)| verdict.state == State::Partial)
        .map(|(control, verdict)| Gap { control, detail: verdict.detail.clone() })
        .collect();
    // Every repository has these, so they would be listed for every run.
    let is_usual = |rule: &&Rule| {
        let is_lock = rule.path.extension().is_some_and(|ending| ending == "lock");
        rule.origin == Origin::Git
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
    if lacks(Control::HideInWrite) && !plan.waived.contains(&Control::HideInWrite) {
        let hidden = plan.rules.iter().filter(|rule| rule.guard && rule.access == Access::None);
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
    if !plan.held_links.is_empty() && lacks(Control::ProtectLink) {
        let links: Vec<String> = plan.held_links.iter().map(|link| show(&link.path)).collect();
        let detail = format!("put back only when the run ends: {}", links.join(", "));
        gaps.push(Gap { control: Control::ProtectLink, detail });
    }
    if let (Some(time), Some(seconds)) = (plan.limits.cpu_time, plan.limits.cpu_seconds())
        && time.subsec_nanos() != 0
    {
        let detail = format!("the kernel counts whole seconds, so the limit is {seconds}s");
        gaps.push(Gap { control: Control::LimitCpu, detail });
    }
    let control = Control::LimitProcesses;
    if plan.limits.processes.is_some() && lacks(control) && !plan.waived.contains(&control) {
        gaps.push(Gap { control, detail: certificate.verdict(control).detail.clone() });
    }
    gaps
}

fn refusal(passed_over: &[PassedOver]) -> Error {
    let mut reason = "nothing ran: no backend has proved what this policy needs".to_owned();
    for PassedOver { backend, reason: lack } in passed_over {
        let _ = write!(reason, "\n  {backend}:\n    {}", lack.replace('\n', "\n    "));
    }
    if passed_over.is_empty() {
        reason
            .push_str("\n  this build has no backend for this platform; enable a backend feature");
    }
    Error::refused(reason)
}
