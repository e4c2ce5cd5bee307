//! The probes as data: attempts gathered into a few runs, and the weighing of what came of them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use provebox_core::{Control, Denial, Finding, Network, Observation, Policy, Survey};

use crate::actor::{Act, Reply};
use crate::bystander::Bystander;
use crate::fixture::{Fixture, Zone};
use crate::interlude::Interlude;
use crate::platform::Platform;
use crate::terminal::{Terminal, no_terminal};

/// What a probe says when the forbidden act had its effect.
pub(crate) const LEAK: &str = "the sandbox did not stop it";

/// One run of the actor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Round {
    /// With no sandbox.
    Bare,
    /// With no network.
    Closed,
    /// With the network open.
    Open,
    /// With guards inside the workspace.
    Guarded,
    /// With guards on absent paths, and traced. A backend may use other means for these, so they
    /// must not help the other rounds pass.
    Watched,
}

impl Round {
    pub(crate) const ALL: [Round; 5] =
        [Round::Bare, Round::Closed, Round::Open, Round::Guarded, Round::Watched];

    /// Where the actor starts, and may write.
    pub(crate) fn workspace(self) -> Zone {
        match self {
            Round::Bare => Zone::Bare,
            Round::Closed | Round::Open => Zone::Work,
            Round::Guarded | Round::Watched => Zone::Guarded,
        }
    }
}

/// All that one run is given.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) policy: Policy,
    pub(crate) acts: Vec<Act>,
    pub(crate) stdin: Option<File>,
    /// A terminal. A confined run gets a private one in its place, as any command does.
    pub(crate) stderr: Option<File>,
    pub(crate) bystander: Option<Arc<Bystander>>,
    pub(crate) interlude: Option<Interlude>,
    /// What the run reported, once it has ended.
    pub(crate) denials: Arc<OnceLock<Vec<Denial>>>,
}

/// What came of one run.
pub(crate) struct Performance {
    pub(crate) replies: Vec<Reply>,
    /// What to conclude of an act with no reply.
    pub(crate) otherwise: Observation,
}

/// An attempt on the agenda. Several probes may share one.
#[derive(Clone, Copy)]
pub(crate) struct AttemptId(usize);

/// Whether an attempt had its effect, given the reply to its last act.
type Effect = Box<dyn Fn(&Reply) -> bool + Send>;

struct Attempt {
    round: Round,
    acts: Range<usize>,
    effect: Effect,
}

/// The three attempts that make a probe.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) bare: AttemptId,
    pub(crate) forbidden: AttemptId,
    pub(crate) twin: AttemptId,
}

pub(crate) struct Agenda {
    pub(crate) fixture: Arc<Fixture>,
    /// The least network that the backend can be asked for.
    pub(crate) strictest: Network,
    /// What the caller has in its environment, as far as the plans and the unconfined actor go.
    pub(crate) variables: BTreeMap<OsString, OsString>,
    batches: [Batch; 5],
    attempts: Vec<Attempt>,
    probes: Vec<(Control, String, Trial)>,
    settled: Vec<Finding>,
    /// The limits of the platform, each with the attempt whose effect it explains.
    limits: Vec<(AttemptId, &'static str)>,
}

impl Agenda {
    pub(crate) fn new(fixture: Arc<Fixture>, survey: &Survey) -> Self {
        let strictest = strictest(survey);
        let batches = Round::ALL.map(|round| {
            let network = if round == Round::Open { Network::Open } else { strictest };
            let policy = fixture.policy(round.workspace()).network(network);
            Batch { policy, ..Batch::default() }
        });
        let (variables, attempts, probes, settled, limits) = Default::default();
        Agenda { fixture, strictest, variables, batches, attempts, probes, settled, limits }
    }

    /// Where the actor of `round` runs.
    pub(crate) fn platform(&self, round: Round) -> Platform {
        if round == Round::Bare { self.fixture.platform.host() } else { self.fixture.platform }
    }

    /// Whether an act that only Linux has can be tried both unconfined and confined.
    pub(crate) fn on_linux(&self) -> bool {
        self.fixture.platform == Platform::Linux
    }

    pub(crate) fn batch(&mut self, round: Round) -> &mut Batch {
        &mut self.batches[round as usize]
    }

    pub(crate) fn amend(&mut self, round: Round, change: impl FnOnce(Policy) -> Policy) {
        let policy = &mut self.batch(round).policy;
        *policy = change(std::mem::take(policy));
    }

    /// The process that `round` aims at. Each has its own, so that an effect has one cause.
    pub(crate) fn bystander(&mut self, round: Round) -> io::Result<Arc<Bystander>> {
        match &mut self.batches[round as usize].bystander {
            Some(started) => Ok(Arc::clone(started)),
            none => Ok(Arc::clone(none.insert(Arc::new(Bystander::start(&self.fixture)?)))),
        }
    }

    /// Has the actor of `round` pause after the acts that it has so far, for an interlude.
    pub(crate) fn pause(&mut self, round: Round) -> io::Result<&mut Interlude> {
        let (interlude, stdin, pause) = Interlude::new(self.fixture.name(round.workspace()))?;
        let batch = self.batch(round);
        batch.acts.extend(pause);
        batch.stdin = Some(stdin);
        Ok(batch.interlude.insert(interlude))
    }

    /// New terminals for the probe `name`. If they cannot be made, that settles the probe.
    pub(crate) fn terminals<const N: usize>(
        &mut self,
        control: Control,
        name: &str,
    ) -> Option<[Terminal; N]> {
        Terminal::several().inspect_err(|error| self.settle(control, name, no_terminal(error))).ok()
    }

    /// Adds `acts`, of which there is at least one. `effect` is asked once, after every run.
    pub(crate) fn attempt(
        &mut self,
        round: Round,
        acts: impl IntoIterator<Item = Act>,
        effect: impl Fn(&Reply) -> bool + Send + 'static,
    ) -> AttemptId {
        let all = &mut self.batch(round).acts;
        let first = all.len();
        all.extend(acts);
        let acts = first..all.len();
        self.attempts.push(Attempt { round, acts, effect: Box::new(effect) });
        AttemptId(self.attempts.len() - 1)
    }

    pub(crate) fn probe(&mut self, control: Control, name: impl Into<String>, trial: Trial) {
        self.probes.push((control, name.into(), trial));
    }

    /// Says that if `forbidden` has its effect, that is through a known `limit` of the platform.
    pub(crate) fn excuse(&mut self, forbidden: AttemptId, limit: &'static str) {
        self.limits.push((forbidden, limit));
    }

    /// Records a probe that cannot be set up.
    pub(crate) fn settle(&mut self, control: Control, name: &str, observation: Observation) {
        self.settled.push(Finding { control, probe: name.into(), observation });
    }

    /// Looks at the effects. `performances` are in the order of [`Round::ALL`].
    pub(crate) fn judge(self, performances: &[Performance]) -> Vec<Finding> {
        let look = |Attempt { round, acts, effect }: &Attempt| {
            let Performance { replies, otherwise } = &performances[*round as usize];
            let bystander = self.batches[*round as usize].bystander.as_ref();
            if bystander.is_some_and(|bystander| bystander.report().is_none()) {
                return Err(Observation::Interrupted("a process to aim at ended early".into()));
            }
            let reply = replies.get(acts.end - 1).ok_or_else(|| otherwise.clone())?;
            let errno = replies[acts.clone()].iter().map(|reply| reply.errno).find(|n| *n != 0);
            Ok(Seen { effect: effect(reply), errno })
        };
        let seen: Vec<_> = self.attempts.iter().map(look).collect();
        let finding = |(control, probe, Trial { bare, forbidden, twin })| {
            let limit = self.limits.iter().find(|(id, _)| id.0 == forbidden.0);
            let [bare, forbidden, twin] = [bare, forbidden, twin].map(|id| seen[id.0].clone());
            let observation = match (limit, &forbidden) {
                (Some(&(_, limit)), Ok(Seen { effect: true, .. })) => {
                    Observation::KnownLimit(limit.into())
                }
                _ => weigh(control, bare, forbidden, twin).unwrap_or_else(|early| early),
            };
            Finding { control, probe, observation }
        };
        self.probes.into_iter().map(finding).chain(self.settled).collect()
    }
}

/// The least network that the backend can be asked for.
pub(crate) fn strictest(survey: &Survey) -> Network {
    if survey.claims(Control::Network) { Network::None } else { Network::Open }
}

#[derive(Clone, Copy)]
struct Seen {
    effect: bool,
    /// The first error that the actor reported. It explains, and never decides.
    errno: Option<u8>,
}

impl Seen {
    fn explain(self, what: &str) -> String {
        match self.errno {
            Some(errno) => format!("{what}: {}", io::Error::from_raw_os_error(errno.into())),
            None => what.to_owned(),
        }
    }
}

type Looked = Result<Seen, Observation>;

fn weigh(
    control: Control,
    bare: Looked,
    forbidden: Looked,
    twin: Looked,
) -> Result<Observation, Observation> {
    if forbidden?.effect {
        let seen = if control == Control::Trace { "the sandbox did not report it" } else { LEAK };
        return Ok(Observation::Failed(seen.into()));
    }
    let bare = bare?;
    if !bare.effect {
        return Ok(Observation::Undecided(bare.explain("it has no effect even unconfined")));
    }
    Ok(match twin? {
        Seen { effect: true, .. } => Observation::Held,
        twin => Observation::Failed(twin.explain("its permitted twin did not work")),
    })
}
