//! Certificates: what the probes found out about one backend on one host.

mod cache;
mod deadline;
mod feature;
mod key;
mod parts;

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub(crate) use deadline::survey;
pub use feature::Feature;
pub(crate) use parts::{Memory, certificate};

use crate::{Backend, Control, Inquiry, Survey, Unavailable};

/// The escape probes.
#[async_trait]
pub trait Suite: Send + Sync {
    /// Names the build that holds these probes. A certificate is kept under it, so it must differ
    /// whenever the code of the probes or of a backend does.
    fn build(&self) -> &str;

    /// The executable of a session's server for `backend`. It is empty if this build has none.
    fn server(&self, _backend: &dyn Backend) -> &'static [u8] {
        &[]
    }

    /// Whether this build's proxy can open TLS, as secrets and rules on requests need.
    fn opens_tls(&self) -> bool {
        false
    }

    /// Runs the probes of the limits, the openings, sessions or the one feature that the inquiry names or, if
    /// it names none, those of every other claimed control. An error means that the backend said it
    /// can start no command on this host, or none with that feature.
    async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable>;
}

/// One backend to examine.
#[derive(Clone, Copy)]
pub struct Exam<'a> {
    /// The backend.
    pub backend: &'a dyn Backend,
    /// What it was asked.
    pub inquiry: &'a Inquiry,
    /// What it answered.
    pub survey: &'a Survey,
    /// A directory of this user's, for fixtures that fit nowhere else.
    pub state_dir: Option<&'a Path>,
}

/// What one probe saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The control that it tests.
    pub control: Control,
    /// The act that it tried, such as `append`.
    pub probe: String,
    /// What came of it.
    pub observation: Observation,
}

/// What came of one probe. Each text says what was seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The act worked unconfined; confined it was tried and left no effect; its twin worked.
    Held,
    /// The act left an effect, was never tried, or its permitted twin did not work.
    Failed(String),
    /// The act left an effect, through a limit of the platform that the probe knows.
    KnownLimit(String),
    /// The host itself forbids the act, so the probe decides nothing.
    Undecided(String),
    /// The probe could not be carried out this time, so the control stays unverified.
    Interrupted(String),
}

/// The probes' verdicts for one backend on one host. Only running the probes makes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Certificate {
    verdicts: BTreeMap<Control, Verdict>,
    #[serde(skip)]
    pub(crate) holds_absent_guards: bool,
    /// Why the backend would not or could not run the probes of a [`Feature`] that was asked about. It then gets
    /// no command that uses the feature, and its verdicts stand for all others.
    #[serde(skip)]
    pub(crate) refusal: Option<Unavailable>,
}

/// The verdict on one control.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether it holds.
    pub state: State,
    /// The evidence, or what is missing and what would help.
    pub detail: String,
}

/// Whether a control holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Every probe that could decide agreed, in both directions.
    Proved,
    /// It holds but for a named limit of the platform. Commands run, and outcomes list the gap.
    Partial,
    /// It was claimed, and a probe disagreed.
    Failed,
    /// The backend does not claim it.
    Unsupported,
    /// It was claimed, and no probe could decide.
    Unverified,
}

impl State {
    /// Whether a command that needs the control may run.
    pub fn holds(self) -> bool {
        matches!(self, State::Proved | State::Partial)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            State::Proved => "proved",
            State::Partial => "partial",
            State::Failed => "failed",
            State::Unsupported => "unsupported",
            State::Unverified => "unverified",
        })
    }
}

impl Certificate {
    /// The verdict on `control`.
    pub fn verdict(&self, control: Control) -> &Verdict {
        &self.verdicts[&control]
    }

    /// Every control's verdict, in the order of [`Control::ALL`].
    pub fn verdicts(&self) -> impl Iterator<Item = (Control, &Verdict)> {
        self.verdicts.iter().map(|(control, verdict)| (*control, verdict))
    }

    /// Takes each claimed control's verdict from `claimed`; the others are unsupported.
    fn new(survey: &Survey, mut claimed: impl FnMut(Control) -> Verdict) -> Self {
        let verdict = |control| match survey.lacks.get(&control) {
            _ if survey.claims(control) => match (claimed(control), survey.caveats.get(&control)) {
                (Verdict { state: State::Proved, .. }, Some(hole)) => {
                    Verdict { state: State::Partial, detail: hole.clone() }
                }
                (verdict, _) => verdict,
            },
            Some(why) => Verdict { state: State::Unsupported, detail: why.clone() },
            None => Verdict {
                state: State::Unsupported,
                detail: "this backend does not offer it".to_owned(),
            },
        };
        let controls = Control::ALL.iter().copied();
        let verdicts: BTreeMap<_, _> = controls.clone().zip(controls.map(verdict)).collect();
        let holds_absent_guards =
            survey.holds_absent_guards && verdicts[&Control::ProtectAbsent].state.holds();
        Certificate { verdicts, holds_absent_guards, refusal: None }
    }
}

impl Verdict {
    /// Adds what a feature's probes found. The worse of the two decides.
    fn add(&mut self, more: Verdict) {
        let rank = |state| match state {
            State::Unsupported => 0,
            State::Proved => 1,
            State::Partial => 2,
            State::Unverified => 3,
            State::Failed => 4,
        };
        if more.state == self.state {
            self.detail = format!("{}; {}", self.detail, more.detail);
        } else if rank(more.state) > rank(self.state) {
            *self = more;
        }
    }
}

/// Weighs the findings on one control. The worst one decides.
fn judge(control: Control, findings: &[Finding]) -> Verdict {
    let (mut held, mut failed, mut interrupted) = (Vec::new(), Vec::new(), Vec::new());
    let (mut limits, mut undecided) = (Vec::new(), Vec::new());
    for Finding { probe, observation, .. } in findings.iter().filter(|f| f.control == control) {
        match observation {
            Observation::Held => held.push((probe, None)),
            Observation::Failed(seen) => failed.push((probe, Some(seen))),
            Observation::Interrupted(seen) => interrupted.push((probe, Some(seen))),
            Observation::KnownLimit(seen) => limits.push((probe, Some(seen))),
            Observation::Undecided(seen) => undecided.push((probe, Some(seen))),
        }
    }
    let (state, evidence) = match () {
        () if !failed.is_empty() => (State::Failed, failed),
        () if !interrupted.is_empty() => (State::Unverified, interrupted),
        () if held.is_empty() => (State::Unverified, undecided),
        () if !limits.is_empty() => (State::Partial, limits),
        () => (State::Proved, held),
    };
    let groups = evidence.chunk_by(|a, b| a.1 == b.1).map(|group| {
        let probes: Vec<&str> = group.iter().map(|(probe, _)| probe.as_str()).collect();
        match group[0].1 {
            Some(seen) => format!("{}: {seen}", probes.join(", ")),
            None => format!("held against {}", probes.join(", ")),
        }
    });
    let detail = groups.reduce(|a, b| a + "; " + &b);
    Verdict { state, detail: detail.unwrap_or("no probe tests it on this platform".to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::Observation::*;
    use super::*;

    #[test]
    fn the_worst_finding_decides() {
        let seen = || "seen".to_owned();
        let cases = [
            (vec![], State::Unverified),
            (vec![Undecided(seen())], State::Unverified),
            (vec![KnownLimit(seen())], State::Unverified),
            (vec![Held, Undecided(seen())], State::Proved),
            (vec![Held, KnownLimit(seen())], State::Partial),
            (vec![Held, Interrupted(seen())], State::Unverified),
            (vec![Held, Interrupted(seen()), Failed(seen())], State::Failed),
        ];
        for (observations, state) in cases {
            let finding =
                |observation| Finding { control: Control::Env, probe: "p".into(), observation };
            let findings: Vec<_> = observations.into_iter().map(finding).collect();
            assert_eq!(judge(Control::Env, &findings).state, state, "{findings:?}");
            assert_eq!(judge(Control::Read, &findings).state, State::Unverified);
        }
    }
}
