//! Putting a certificate together from parts, each probed when it is first needed and then kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::cache::{self, Decided};
use super::key::key;
use super::{Certificate, Exam, Feature, Finding, Observation, State, Suite, Verdict};
use super::{deadline, judge};
use crate::{Control, Inquiry, PerProcess, Unavailable};

/// One backend's parts in this process, by key.
#[derive(Default)]
pub(crate) struct Memory(PerProcess<Mutex<BTreeMap<String, Slot>>>);

type Slot = Arc<tokio::sync::Mutex<Option<Decided>>>;

/// What is kept in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    /// Every control but those below, probed all at once.
    Main,
    /// The limits, probed one at a time.
    Limits,
    /// The openings, probed one at a time.
    Openings,
    Session,
    /// What a feature's probes add to the verdicts of the other parts.
    Feature(Feature),
}

/// The certificate for `exam`: a kept one if that decides all of `wanted`, or else a new one.
/// With no `wanted`, always a new one. Of the limits, the openings and the features it covers only
/// those that were asked about.
pub(crate) async fn certificate(
    suite: &dyn Suite,
    memory: &Memory,
    exam: Exam<'_>,
    wanted: Option<&BTreeSet<Control>>,
) -> Result<Certificate, Unavailable> {
    let examiner = Examiner {
        suite,
        memory,
        exam,
        key: key(&exam, suite.build()),
        is_fresh: wanted.is_none(),
    };
    let (inquiry, claims) = (exam.inquiry, &exam.survey.claims);
    let wanted = wanted.unwrap_or(claims);

    let main = wanted.intersection(claims).copied().filter(|control| !is_on_demand(control));
    let mut verdicts = examiner.verdicts(Part::Main, main.collect()).await?;
    let session = &inquiry.session.then_some(Control::Session).into_iter().collect();
    for (part, asked) in [
        (Part::Limits, &inquiry.limits),
        (Part::Openings, &inquiry.openings),
        (Part::Session, session),
    ] {
        if !asked.is_disjoint(claims) {
            verdicts.extend(examiner.verdicts(part, asked & claims).await?);
        }
    }

    let mut refusal = None;
    for &feature in &inquiry.features {
        // A feature can only take away, so it matters only to a control that holds without it.
        let is_at_stake = |control: &Control| {
            wanted.contains(control) && verdicts.get(control).is_some_and(|it| it.state.holds())
        };
        let at_stake: BTreeSet<_> =
            feature.controls().iter().copied().filter(is_at_stake).collect();
        if at_stake.is_empty() {
            continue;
        }
        match examiner.verdicts(Part::Feature(feature), at_stake.clone()).await {
            Ok(found) => found.into_iter().for_each(|(control, more)| {
                verdicts.entry(control).and_modify(|verdict| verdict.add(more));
            }),
            Err(why) => {
                for (_, verdict) in verdicts.iter_mut().filter(|(it, _)| at_stake.contains(it)) {
                    verdict.detail += &format!("; {}", why.cause);
                }
                refusal = Some(why);
            }
        }
    }

    let certificate = Certificate::new(exam.survey, |control| {
        let detail = || "it is probed when a policy needs it".to_owned();
        verdicts
            .remove(&control)
            .unwrap_or_else(|| Verdict { state: State::Unverified, detail: detail() })
    });
    Ok(Certificate { refusal, ..certificate })
}

fn is_on_demand(control: &Control) -> bool {
    Control::LIMITS.contains(control)
        || Control::OPENINGS.contains(control)
        || *control == Control::Session
}

/// What the parts of one certificate share.
struct Examiner<'a> {
    suite: &'a dyn Suite,
    memory: &'a Memory,
    exam: Exam<'a>,
    key: String,
    is_fresh: bool,
}

impl Examiner<'_> {
    /// The verdicts of `part`: the kept ones if those decide all that is `needed`, or else new ones.
    async fn verdicts(&self, part: Part, needed: BTreeSet<Control>) -> Decided {
        let Examiner { exam, is_fresh, .. } = *self;
        let means = if part == Part::Limits { exam.survey.means.as_str() } else { "" };
        let key = format!("{}part {part:?} {means:?}\n", self.key);
        let settles = |decided: &Decided| {
            let has_all = |kept: &BTreeMap<_, _>| needed.iter().all(|c| kept.contains_key(c));
            !is_fresh && decided.as_ref().map_or(true, has_all)
        };
        let shared = {
            let mut slots = self.memory.0.get().lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(slots.entry(key.clone()).or_default())
        };
        // If another run in this process keeps the slot for too long, we do without it.
        let (mut locked, mut spare) =
            (tokio::time::timeout(deadline::TURN, shared.lock()).await, None);
        let slot = locked.as_deref_mut().unwrap_or(&mut spare);
        let file = exam.state_dir.map(|dir| cache::file_for(dir, &key));
        let load = || cache::load(file.as_deref()?, &key);

        let mut kept = slot.clone().filter(settles).or_else(|| load().filter(settles));
        let mut _turn = None;
        if kept.is_none() {
            _turn = cache::take_turn(file.as_deref(), deadline::TURN).await;
            kept = load().or(slot.clone());
        }
        if let Some(decided) = kept.clone().filter(settles) {
            tracing::debug!(backend = exam.backend.name(), "using the kept certificate");
            return slot.insert(decided).clone();
        }

        let mut known = kept.and_then(Result::ok).unwrap_or_default();
        known.retain(|control, _| !(is_fresh && needed.contains(control)));
        let missing = needed.iter().copied().filter(|it| !known.contains_key(it)).collect();
        let fresh = self.probe(part, missing).await.map(|found| {
            known.extend(found);
            known
        });
        let decided = fresh.clone().map(|mut verdicts| {
            verdicts.retain(|_, verdict| verdict.state != State::Unverified);
            verdicts
        });
        if let Some(Err(error)) = file.map(|file| cache::store(&file, key, decided.clone())) {
            tracing::debug!(%error, "the certificate could not be kept");
        }
        *slot = Some(decided);
        fresh
    }

    /// Runs the probes of `part` that decide the `missing` controls, and any that run with those.
    async fn probe(&self, part: Part, missing: BTreeSet<Control>) -> Decided {
        let Examiner { suite, exam, .. } = *self;
        let mut inquiry = Inquiry { image: exam.inquiry.image.clone(), ..Inquiry::default() };
        let claims = exam.survey.claims.iter().copied();
        let probed = match part {
            Part::Main => claims.filter(|control| !is_on_demand(control)).collect(),
            Part::Limits => {
                inquiry.limits.clone_from(&missing);
                missing
            }
            Part::Openings => {
                inquiry.openings.clone_from(&missing);
                missing
            }
            Part::Session => {
                inquiry.session = true;
                missing
            }
            Part::Feature(feature) => {
                inquiry.features.insert(feature);
                claims.filter(|control| feature.controls().contains(control)).collect()
            }
        };
        tracing::debug!(backend = exam.backend.name(), "running the escape probes");
        let found = deadline::examine(suite, Exam { inquiry: &inquiry, ..exam }).await?;
        let verdict = |control| match part {
            Part::Feature(_) => judge_feature(control, &found),
            _ => judge(control, &found),
        };
        Ok(probed.into_iter().map(|control| (control, verdict(control))).collect())
    }
}

/// Like [`judge`]. Where the host itself forbids all that the feature's probes try, the verdict is
/// `unsupported`, which adds nothing to that of the control's other probes.
fn judge_feature(control: Control, findings: &[Finding]) -> Verdict {
    let mut seen = findings.iter().filter(|it| it.control == control).peekable();
    let verdict = judge(control, findings);
    match seen.peek().is_some()
        && seen.all(|it| matches!(it.observation, Observation::Undecided(_)))
    {
        true => Verdict { state: State::Unsupported, ..verdict },
        false => verdict,
    }
}
