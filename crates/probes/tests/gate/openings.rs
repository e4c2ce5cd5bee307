//! The probes of `egress` and `loopback`: what they catch, and when they run.

use provebox_core::{Backend, Control, Exam, Finding, Inquiry, Observation, State, Suite, Survey};
use provebox_probes::{Probes, Rehearsal};

use crate::impostor::{Impostor, Manner};
use crate::unshare;

async fn examine(suite: &dyn Suite, backend: &dyn Backend, control: Control) -> Vec<Finding> {
    let (mut inquiry, survey) = (Inquiry::default(), Survey::new("").claim([control]));
    inquiry.openings.insert(control);
    let exam = Exam { backend, inquiry: &inquiry, survey: &survey, state_dir: None };
    suite.examine(exam).await.unwrap()
}

#[tokio::test]
async fn an_open_network_proves_none_of_them() {
    for suite in [&Probes as &dyn Suite, &Rehearsal::Macos] {
        for &control in Control::OPENINGS {
            let found = examine(suite, &Impostor::new(Manner::Unconfined), control).await;
            let leak = Observation::Failed("the sandbox did not stop it".into());
            assert!(found.iter().any(|finding| finding.observation == leak), "{found:?}");
            assert!(found.iter().all(|it| it.observation != Observation::Held), "{found:?}");
        }
    }
}

#[tokio::test]
async fn a_real_backend_proves_egress_with_either_actor_and_a_closed_network_is_not_loopback() {
    let Some((unshare, _)) = unshare().await else { return };
    for suite in [&Probes as &dyn Suite, &Rehearsal::Macos] {
        let found = examine(suite, &unshare, Control::Egress).await;
        let count =
            |is: fn(&Observation) -> bool| found.iter().filter(|it| is(&it.observation)).count();
        let held = count(|seen| *seen == Observation::Held);
        let undecided = count(|seen| matches!(seen, Observation::Undecided(_)));
        assert!(held >= 10 && held + undecided == found.len(), "{found:?}");
    }
    let found = examine(&Probes, &Impostor::new(Manner::DeniesTwins), Control::Loopback).await;
    assert!(matches!(&found[0].observation, Observation::Failed(seen) if seen.contains("twin")));
}

#[tokio::test]
async fn every_probe_of_requests_can_see_a_leak_and_holds_with_either_actor() {
    let Some((unshare, _)) = unshare().await else { return };
    let leak = Observation::Failed("the sandbox did not stop it".into());
    for suite in [&Probes as &dyn Suite, &Rehearsal::Macos] {
        for (control, count) in [(Control::Secrets, 8), (Control::HttpRules, 6)] {
            let found = examine(suite, &unshare, control).await;
            let held = found.iter().filter(|it| it.observation == Observation::Held);
            assert_eq!([held.count(), found.len()], [count; 2], "{found:#?}");
        }
        let found = examine(suite, &Impostor::new(Manner::Unconfined), Control::HttpRules).await;
        assert!(found.iter().all(|it| it.observation == leak), "{found:#?}");
    }
}

#[tokio::test]
async fn they_run_only_when_asked_for() {
    let Some((unshare, _)) = unshare().await else { return };
    let mut registry = provebox_core::Registry::new(std::sync::Arc::new(Probes));
    registry.register(Box::new(unshare));
    for (asked, state) in [(None, State::Unverified), (Some(Control::Egress), State::Proved)] {
        let mut inquiry = Inquiry::default();
        inquiry.openings.extend(asked);
        let report = registry.report("unshare", &inquiry, None, false).await.unwrap();
        assert_eq!(report.certificate.unwrap().verdict(Control::Egress).state, state);
    }
}

#[tokio::test]
async fn the_hosts_other_addresses_are_a_known_limit_of_loopback_only_on_macos() {
    let leaky = Impostor::new(Manner::Unconfined);
    for (suite, is_known) in [(&Probes as &dyn Suite, false), (&Rehearsal::Macos, true)] {
        let found = examine(suite, &leaky, Control::Loopback).await;
        let is_limit = |it: &Finding| matches!(it.observation, Observation::KnownLimit(_));
        assert!(found[0].probe == "a Unix socket" && !is_limit(&found[0]), "{found:?}");
        match found.iter().find(|it| it.probe == "TCP to an address beyond loopback") {
            Some(finding) => assert_eq!(is_limit(finding), is_known, "{finding:?}"),
            None => eprintln!("SKIP: this host has no address beyond loopback"),
        }
    }
}
