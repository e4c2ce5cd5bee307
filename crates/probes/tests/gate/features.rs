//! The probes of features: what they catch, when they run, and which runs they stop.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use provebox_core::{
    Backend, Control, Exam, Feature, Finding, Host, Inquiry, Invocation, Launch, Observation,
    Outcome, Plan, Policy, Registry, Running, SpawnError, State, Status, Suite, Survey, Terminal,
    Unavailable, resolve,
};
use provebox_probes::{Probes, Rehearsal};
use provebox_unshare::Unshare;

use crate::impostor::{Impostor, Manner};
use crate::{marker_command, unshare};

async fn examine(suite: &dyn Suite, backend: &dyn Backend, feature: Feature) -> Vec<Finding> {
    let (mut inquiry, survey) = (Inquiry::default(), Survey::new("").claim(Control::ALL.to_vec()));
    inquiry.features.insert(feature);
    let exam = Exam { backend, inquiry: &inquiry, survey: &survey, state_dir: None };
    let mut found = suite.examine(exam).await.unwrap();
    found.retain(|finding| !matches!(finding.observation, Observation::Undecided(_)));
    found
}

#[tokio::test]
async fn every_probe_can_see_a_leak_and_holds_on_a_real_backend() {
    let Some((unshare, _)) = unshare().await else { return };
    let leak = Observation::Failed("the sandbox did not stop it".into());
    for (suite, is_macos) in [(&Probes as &dyn Suite, false), (&Rehearsal::Macos, true)] {
        for feature in Feature::ALL {
            let found = examine(suite, &unshare, feature).await;
            assert!(found.iter().all(|it| it.observation == Observation::Held), "{found:#?}");
            assert!(found.iter().all(|it| feature.controls().contains(&it.control)), "{found:#?}");
            assert!(!found.is_empty(), "{feature}");

            let mut found = examine(suite, &Impostor::new(Manner::Unconfined), feature).await;
            // This backend does not make it the controlling terminal, so the kernel may refuse.
            found.retain(|it| it.probe != "TIOCSTI on its own terminal");
            let is_excused = |it: &Finding| it.probe == "serve a published port beyond loopback";
            if let Some(index) = found.iter().position(is_excused).filter(|_| is_macos) {
                assert!(matches!(found.remove(index).observation, Observation::KnownLimit(_)));
            }
            assert!(
                !found.is_empty() && found.iter().all(|it| it.observation == leak),
                "{found:#?}"
            );
        }
    }
}

/// `unshare`, but for plans with a terminal, which go to an impostor.
struct Careless {
    with_a_terminal: Impostor,
}

#[async_trait::async_trait]
impl Backend for Careless {
    fn name(&self) -> &str {
        "careless"
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        Unshare::default().survey(inquiry).await
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        match plan.terminal() {
            Some(_) => self.with_a_terminal.spawn(plan, launch).await,
            None => Unshare::default().spawn(plan, launch).await,
        }
    }
}

async fn run(registry: &Registry, policy: &Policy, state: &Path, terminal: Terminal) -> Outcome {
    let plan = resolve(policy, &Host::default()).unwrap();
    let (_keep_running, requests) = tokio::sync::mpsc::unbounded_channel();
    registry.run(&plan, Some(state), Invocation { terminal, ..marker_command() }, requests).await
}

#[tokio::test]
async fn a_feature_that_is_not_proved_stops_only_the_runs_that_use_it() {
    let Some(_) = unshare().await else { return };
    let cases = [
        (Manner::Unconfined, "append with a terminal: the sandbox did not stop it", State::Failed),
        (Manner::Breaks, "out of order", State::Unverified),
        (Manner::Declines, "with a terminal; not this plan", State::Proved),
        (Manner::RunsNothing, "a run with a terminal does not work here", State::Proved),
    ];
    for (manner, words, state) in cases {
        let [workspace, state_dir] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (policy, impostor) = (Policy::workspace(workspace.path()), Impostor::new(manner));
        let mut registry = Registry::new(Arc::new(Probes));
        registry.register(Box::new(Careless { with_a_terminal: impostor.clone() }));

        let refused = run(&registry, &policy, state_dir.path(), Terminal::of_size(24, 80)).await;
        assert_eq!((refused.status, impostor.take_spawns()), (Status::Refused, 1), "{manner:?}");
        assert!(refused.reason.as_ref().unwrap().contains(words), "{:?}", refused.reason);
        assert!(!workspace.path().join("marker").exists());
        assert!(run(&registry, &policy, state_dir.path(), Terminal::default()).await.success());

        let mut inquiry = Inquiry::default();
        inquiry.features.insert(Feature::Terminal);
        let report = registry.report("careless", &inquiry, Some(state_dir.path()), false).await;
        assert_eq!(report.unwrap().certificate.unwrap().verdict(Control::Write).state, state);
    }
}

/// The real suite, which notes the features that it is asked about.
#[derive(Default)]
struct Noting(Mutex<Vec<Feature>>);

#[async_trait::async_trait]
impl Suite for Noting {
    fn build(&self) -> &str {
        Probes.build()
    }

    async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
        self.0.lock().unwrap().extend(&exam.inquiry.features);
        Probes.examine(exam).await
    }
}

#[tokio::test]
async fn each_is_probed_when_a_policy_first_uses_it_and_then_kept() {
    let Some((unshare, _)) = unshare().await else { return };
    let [dir, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let socket = dir.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let hermetic = || Policy::hermetic().with_workspace(dir.path());
    let many = (0..Feature::MANY).map(|index| dir.path().join(index.to_string()));
    let many =
        many.inspect(|input| std::fs::write(input, "").unwrap()).fold(hermetic(), Policy::read);
    let usual = || Policy::workspace(dir.path());
    let cases = [
        (usual(), None),
        (hermetic(), Some(Feature::DeclaredReads)),
        (Policy::untrusted().with_workspace(dir.path()), None),
        (many, Some(Feature::ManyGrants)),
        (usual().publish(8080), Some(Feature::PublishedPort)),
        (usual().allow_socket(&socket), Some(Feature::AllowedSocket)),
    ];
    for (policy, first) in cases {
        let plan = resolve(&policy, &Host::default()).unwrap();
        for probed in [first, None] {
            // A new registry stands for a new process.
            let suite = Arc::new(Noting::default());
            let mut registry = Registry::new(suite.clone());
            registry.register(Box::new(unshare));
            registry.select(&plan, Some(state.path())).await.map(drop).unwrap();
            assert_eq!(*suite.0.lock().unwrap(), Vec::from_iter(probed), "{policy:?}");
        }
    }
}
