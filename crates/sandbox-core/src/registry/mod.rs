//! The gate: a command runs on the first backend that proved what its plan needs, or not at all.

mod gaps;
mod refusal;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use self::gaps::{gaps, hold};
pub(crate) use self::refusal::Refusal;
use self::refusal::{Lack, Shortfall};
use crate::audit::{Audit, Hold};
use crate::certify::{self, Memory};
use crate::plan::Needs;
use crate::run::{Context, run_from};
use crate::{
    Backend, Certificate, Control, Error, Exam, Gap, Inquiry, Invocation, Outcome, Plan, Request,
    Session, Suite, Unavailable,
};
use crate::{checkpoint, text};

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
    lack: Lack,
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
        let (mut passed_over, mut native_is_available) = (Vec::new(), false);
        for entry in self.candidates(plan)? {
            let backend = entry.backend.name().to_owned();
            let lack = match self.consider(entry, plan, state_dir, native_is_available).await {
                Err(lack) => lack,
                Ok(certificate) => {
                    tracing::debug!(backend, "selected");
                    let enforced = plan.needs.required.iter().copied().collect();
                    let (gaps, hold) = (gaps(plan, &certificate), hold(plan, &certificate));
                    let selection = Selection { backend, enforced, gaps, passed_over, hold };
                    return Ok((entry.backend.as_ref(), selection));
                }
            };
            native_is_available |= !entry.backend.runs_images()
                && matches!(lack, Lack::Unproved(_) | Lack::Feature(_));
            let reason = lack.to_string();
            tracing::debug!(backend, lack = reason, "passed over");
            passed_over.push(PassedOver { backend, reason, lack });
        }
        Err(Refusal(passed_over).into())
    }

    /// The certificate of `entry`, if that has all that `plan` needs.
    async fn consider(
        &self,
        entry: &Entry,
        plan: &Plan,
        state_dir: Option<&Path>,
        native_is_available: bool,
    ) -> Result<Certificate, Lack> {
        match (plan.image(), entry.backend.runs_images()) {
            (Some(_), false) => return Err(Lack::NoImages),
            (None, true) if native_is_available => return Err(Lack::NotAsked),
            _ => {}
        }
        let Needs { inquiry, required, .. } = &plan.needs;
        let certified = self.certify(entry, inquiry, state_dir, Some(required)).await;
        let certificate = certified.map_err(Lack::Unavailable)?;
        let unproved = Shortfall::of(plan, &certificate).map(Lack::Unproved);
        unproved.or(certificate.refusal.clone().map(Lack::Feature)).map_or(Ok(certificate), Err)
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
        let mut outcome = match self.select(plan, state_dir).await {
            Err(refusal) => Outcome::from(refusal),
            Ok((backend, selection)) => {
                let watched = watched(backend, plan, selection.hold, invocation, requests);
                let mut outcome = watched.await.unwrap_or_else(|early| *early);
                if outcome.started {
                    (outcome.enforced, outcome.gaps) = (selection.enforced, selection.gaps);
                }
                outcome
            }
        };
        outcome.waived = plan.waived();
        crate::log::outcome(&outcome);
        outcome
    }

    /// Opens a session under `plan`, which was resolved for one, on the selected backend.
    pub async fn open(&self, plan: &Plan) -> Result<Session, Error> {
        crate::log::plan(plan, "a session".as_ref());
        let (backend, selection) = self.select(plan, plan.state_dir()).await?;
        let mut audit = Audit::begin(plan, selection.hold).await?;
        let server = self.suite.server(backend);
        let session = Session::start(backend, plan, server, Some(selection), &mut audit).await;
        if let Some(unused) = audit {
            unused.end(&mut Outcome::error("")).await;
        }
        session
    }

    /// The backend that `plan` names, or else those that keep the host's file system and then those
    /// that run images.
    fn candidates(&self, plan: &Plan) -> Result<Vec<&Entry>, Error> {
        let Some(name) = &plan.needs.backend else {
            let mut entries: Vec<&Entry> = self.entries.iter().map(Arc::as_ref).collect();
            entries.sort_by_key(|entry| entry.backend.runs_images());
            return Ok(entries);
        };
        match (self.named(name), &plan.needs.backend_site) {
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
        let survey = &certify::survey(self.suite.as_ref(), backend, inquiry).await?;
        let exam = Exam { backend, inquiry, survey, state_dir };
        certify::certificate(self.suite.as_ref(), &entry.memory, exam, wanted).await
    }
}

/// Runs a command under the git watcher. A checkpoint's end comes last, to see what that set aside.
async fn watched(
    backend: &dyn Backend,
    plan: &Plan,
    hold: Hold,
    invocation: Invocation,
    mut requests: UnboundedReceiver<Request>,
) -> Result<Outcome, Box<Outcome>> {
    let mut audit = Audit::begin(plan, hold).await.map_err(Outcome::from)?;
    let (recording, mut outcome) = match checkpoint::begin(plan, &invocation, &mut requests).await {
        Ok(recording) => {
            let context = Context::new(audit.as_mut());
            (recording, run_from(context, backend, plan, invocation, requests).await)
        }
        Err(early) => (None, *early),
    };
    if let Some(audit) = audit {
        audit.end(&mut outcome).await;
    }
    checkpoint::end(recording, &mut outcome).await;
    Ok(outcome)
}
