//! `unshare` and `landlock` prove what they claim, and fail a control once its mechanism is gone.
#![cfg(target_os = "linux")]

mod both;
mod landlock;
mod reach;
mod requests;
mod session;
mod unshare;

use std::sync::Arc;

use provebox::backend::async_trait;
use provebox_core::{
    Backend, Certificate, Control, Inquiry, Launch, Plan, Registry, Running, Scratch, SpawnError,
    State, Survey, Unavailable, Verdict,
};
use provebox_linux::broker::Support;
use provebox_linux::landlock::Ruleset;
use provebox_linux::limits::TreeLimits;
use provebox_linux::seccomp::Group;
use provebox_linux::{Confine, Prepare, Recipe};
use provebox_probes::Probes;

/// What a probe says when the forbidden act had its effect.
const SIGNS: [&str; 3] = ["did not stop", "did not report", "outlived"];

type Edit = fn(&Plan, &mut Recipe);

/// A real backend, and the host that it renders for.
#[derive(Clone, Copy, Debug)]
enum Original {
    Unshare { abi: u32, broker: Support },
    Landlock { abi: u32, broker: Support },
}

/// A real backend, with its recipe edited.
struct Mutant {
    original: Original,
    claims: Vec<Control>,
    edit: Edit,
}

#[async_trait]
impl Backend for Mutant {
    fn name(&self) -> &str {
        "mutant"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new("").claim(self.claims.clone()))
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let tree = &TreeLimits::default();
        let (mut recipe, scratch) = match self.original {
            Original::Unshare { abi, broker } => {
                use provebox_unshare::{Facts, render};
                (
                    render(
                        plan,
                        &Facts { landlock_abi: abi, broker, ..Facts::current() },
                        tree,
                        None,
                    ),
                    None,
                )
            }
            Original::Landlock { abi, broker } => {
                use provebox_landlock::{Facts, render};
                let scratch = Scratch::new().unwrap();
                let facts = Facts { abi, broker, ..Facts::current(scratch.path()) };
                (render(plan, &facts, tree, None), Some(scratch))
            }
        };
        (self.edit)(plan, &mut recipe);
        provebox_linux::launch(plan, &recipe, launch, scratch).await
    }
}

impl Original {
    /// Checks that it proves `claims` as it is.
    async fn proves(self, claims: Vec<Control>) {
        let mutant = Mutant { original: self, claims: claims.clone(), edit: |_, _| {} };
        let certificate = certify(mutant).await.unwrap();
        for control in claims {
            let Verdict { state, detail, .. } = certificate.verdict(control);
            assert_eq!(*state, State::Proved, "{self:?}, {control}: {detail}");
        }
    }

    /// Checks that after `edit`, `control` fails because `probe` saw an effect.
    async fn leaks(self, control: Control, probe: &str, edit: Edit) {
        let mutant = Mutant { original: self, claims: vec![control], edit };
        let certificate = certify(mutant).await.unwrap();
        let Verdict { state, detail, .. } = certificate.verdict(control);
        assert_eq!(*state, State::Failed, "{self:?}: {detail}");
        let seen = detail.split("; ").filter_map(|group| group.rsplit_once(": "));
        let mut leaked = seen
            .filter(|(_, what)| SIGNS.iter().any(|sign| what.contains(sign)))
            .flat_map(|(probes, _)| probes.split(", "));
        assert!(leaked.any(|name| name == probe), "{self:?}: {probe} saw no leak: {detail}");
    }
}

async fn certify(backend: impl Backend) -> Result<Certificate, Unavailable> {
    let name = backend.name().to_owned();
    let mut registry = Registry::new(Arc::new(Probes));
    registry.register(Box::new(backend));
    registry.report(&name, &Inquiry::default(), None, true).await.unwrap().certificate
}

/// The controls that `backend` claims here, all of which it must prove. None if it is missing.
/// The limits, the openings and sessions are left out, since they are probed apart.
async fn proved(backend: impl Backend) -> Vec<Control> {
    let name = backend.name().to_owned();
    let certificate = match certify(backend).await {
        Ok(certificate) => certificate,
        Err(why) => {
            let expected = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
            assert!(!expected.split(',').any(|it| it == name), "{name} is expected: {why}");
            eprintln!("SKIP: {name} is unavailable: {why}");
            return Vec::new();
        }
    };
    let claimed = certificate.verdicts().filter(|(_, verdict)| verdict.state != State::Unsupported);
    let claimed = claimed.filter(|(control, _)| !Control::LIMITS.contains(control));
    let claimed = claimed.filter(|(control, _)| !Control::OPENINGS.contains(control));
    let claimed = claimed.filter(|(control, _)| *control != Control::Session);
    let check = |(control, verdict): (Control, &Verdict)| {
        assert_eq!(verdict.state, State::Proved, "{control}: {}", verdict.detail);
        control
    };
    claimed.map(check).collect()
}

fn unfilter(recipe: &mut Recipe, group: Group) {
    for step in &mut recipe.confine {
        if let Confine::Filter(groups) = step {
            groups.retain(|other| *other != group);
        }
    }
}

fn remove_landlock(recipe: &mut Recipe) {
    recipe.prepare.retain(|step| !matches!(step, Prepare::Ruleset(_)));
    recipe.confine.retain(|step| *step != Confine::EnterRuleset);
}

fn ruleset(recipe: &mut Recipe) -> Option<&mut Ruleset> {
    recipe.prepare.iter_mut().find_map(|step| match step {
        Prepare::Ruleset(ruleset) => Some(ruleset),
        _ => None,
    })
}

fn keep_capabilities(recipe: &mut Recipe) {
    recipe.prepare.retain(|step| *step != Prepare::DropCapabilities);
}
