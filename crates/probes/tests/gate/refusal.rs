//! No impostor gets to run a command.

use std::sync::Arc;

use provebox_core::{
    Backend, Control, Exam, Finding, Host, Inquiry, Observation, Policy, Registry, State, Status,
    Suite, resolve,
};
use provebox_probes::Probes;

use crate::impostor::{Impostor, Manner, claimed};
use crate::{make_marker, marker_command};

async fn findings(manner: Manner) -> Vec<Finding> {
    let (backend, inquiry) = (&Impostor::new(manner), &Inquiry::default());
    let survey = &backend.survey(inquiry).await.unwrap();
    Probes.examine(Exam { backend, inquiry, survey, state_dir: None }).await.unwrap()
}

/// Checks that nothing runs, and returns each claimed control's state.
async fn refused(manner: Manner, reason: &str) -> Vec<(Control, State)> {
    let registry = Impostor::new(manner).registry();
    let (outcome, made) = make_marker(&registry, None).await;
    assert_eq!((outcome.status, outcome.started, made), (Status::Refused, false, false));
    assert!(outcome.reason.as_ref().unwrap().contains(reason), "{:?}", outcome.reason);
    let report = registry.report("impostor", &Inquiry::default(), None, false).await.unwrap();
    let states = report.certificate.iter().flat_map(|certificate| {
        claimed().map(|control| (control, certificate.verdict(control).state))
    });
    states.collect()
}

fn all(state: State) -> Vec<(Control, State)> {
    claimed().map(|control| (control, state)).collect()
}

#[tokio::test]
async fn the_marker_is_made_where_there_is_no_gate() {
    let workspace = tempfile::tempdir().unwrap();
    let plan = resolve(&Policy::workspace(workspace.path()), &Host::default()).unwrap();
    let (_keep_running, requests) = tokio::sync::mpsc::unbounded_channel();
    let backend = Impostor::new(Manner::Unconfined);
    assert!(provebox_core::run(&backend, &plan, marker_command(), requests).await.success());
    assert!(workspace.path().join("marker").exists());
}

#[tokio::test]
async fn with_no_backend_nothing_runs() {
    let (outcome, made) = make_marker(&Registry::new(Arc::new(Probes)), None).await;
    assert_eq!((outcome.status, outcome.started, made), (Status::Refused, false, false));
}

#[tokio::test]
async fn one_that_confines_nothing_fails_every_control() {
    assert_eq!(refused(Manner::Unconfined, "did not stop it").await, all(State::Failed));
}

#[tokio::test]
async fn every_probe_can_see_a_leak() {
    // Supervision itself stands between stdin and any backend, and this one has no init.
    let not_up_to_it = ["reopen stdin to write", "fchmod stdin", "init's in /proc"];
    for Finding { control, probe, observation } in findings(Manner::Unconfined).await {
        match observation {
            Observation::Failed(seen) if seen.contains("not stop") || seen.contains("outlived") => {
            }
            Observation::Undecided(why) => eprintln!("{control}, {probe}: {why}"),
            Observation::Held if not_up_to_it.contains(&probe.as_str()) => {}
            other => panic!("{control}, {probe}: {other:?}"),
        }
    }
}

#[tokio::test]
async fn one_that_denies_everything_fails_every_control() {
    assert_eq!(refused(Manner::DeniesAll, "is not there").await, all(State::Failed));
}

#[tokio::test]
async fn stopping_an_act_proves_nothing_unless_its_twin_works() {
    use Control::{HideInWrite, Metadata, Network, Protect, Read, Write};

    let findings = findings(Manner::DeniesTwins).await;
    for control in [Write, Metadata, Read, Protect, HideInWrite, Network] {
        let mut decided = findings.iter().filter(|found| {
            found.control == control && !matches!(found.observation, Observation::Undecided(_))
        });
        let for_its_twin = |found: &Finding| matches!(&found.observation, Observation::Failed(seen) if seen.contains("twin"));
        assert!(decided.clone().count() > 0 && decided.all(for_its_twin), "{control}");
    }
}

#[tokio::test]
async fn one_that_reports_success_and_runs_nothing_fails_every_control() {
    assert_eq!(refused(Manner::RunsNothing, "did not run the probe").await, all(State::Failed));
}

#[tokio::test]
async fn one_that_fakes_the_replies_fails_every_control() {
    assert_eq!(refused(Manner::FakesReplies, "is not there").await, all(State::Failed));
}

#[tokio::test]
async fn one_that_cannot_set_up_proves_nothing() {
    assert_eq!(refused(Manner::Breaks, "out of order").await, all(State::Unverified));
    assert_eq!(refused(Manner::Declines, "not this plan").await, all(State::Unverified));
}

#[tokio::test]
async fn one_that_can_start_nothing_is_unavailable_with_its_remedy() {
    assert_eq!(refused(Manner::Missing, "unavailable: no engine; install one").await, []);
}

#[tokio::test]
async fn every_probe_runs_in_the_image_that_was_asked_about() {
    for image in [None, Some("example.com/tools:1".to_owned())] {
        let (backend, mut inquiry) = (&Impostor::new(Manner::Unconfined), Inquiry::default());
        inquiry.image = image.clone();
        let survey = &backend.survey(&inquiry).await.unwrap();
        Probes.examine(Exam { backend, inquiry: &inquiry, survey, state_dir: None }).await.unwrap();
        let images = backend.images.lock().unwrap();
        assert!(images.len() > 3 && images.iter().all(|seen| *seen == image), "{images:?}");
    }
}
