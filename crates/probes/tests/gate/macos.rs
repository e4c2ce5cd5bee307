//! What a Mac would run, rehearsed on Linux: its actor and server, built from the same source, and its vectors.

use std::sync::Arc;

use provebox_core::{
    Backend, Control, Exam, Finding, Inquiry, Observation, Registry, State, Suite, Survey, Verdict,
};
use provebox_probes::{Probes, Rehearsal};

use crate::impostor::{Impostor, Manner, claimed};
use crate::{examine, unshare};

const BOTH: [Rehearsal; 2] = [Rehearsal::Macos, Rehearsal::Machine];

#[tokio::test]
async fn a_real_backend_proves_as_much_as_with_the_linux_probes() {
    let Some((unshare, proved)) = unshare().await else { return };
    for rehearsal in BOTH {
        let found = examine(&rehearsal, &unshare, &proved).await;
        for Finding { observation, probe, .. } in &found {
            let is_fine = matches!(observation, Observation::Held | Observation::Undecided(_));
            assert!(is_fine, "{rehearsal:?}, {probe}: {observation:?}");
        }
        for &control in &proved {
            let holds = |f: &Finding| f.control == control && f.observation == Observation::Held;
            assert!(found.iter().any(holds), "{rehearsal:?}: nothing decides {control}");
        }
    }
}

#[tokio::test]
async fn every_probe_can_see_a_leak() {
    // Supervision itself stands between stdin and any backend.
    let not_up_to_it = ["reopen stdin to write", "fchmod stdin"];
    let (backend, claims) = (Impostor::new(Manner::Unconfined), Vec::from_iter(claimed()));
    for rehearsal in BOTH {
        let mut leaky = Vec::new();
        for Finding { control, probe, observation } in examine(&rehearsal, &backend, &claims).await
        {
            match observation {
                Observation::Failed(seen)
                    if seen.contains("not stop") || seen.contains("outlived") =>
                {
                    leaky.push(control);
                }
                Observation::Undecided(why) => eprintln!("{rehearsal:?}, {probe}: {why}"),
                Observation::Held if not_up_to_it.contains(&probe.as_str()) => {}
                // With no unconfined Linux to compare, what the caller has given up counts.
                Observation::Held
                    if (rehearsal, control) == (Rehearsal::Machine, Control::Privileges) => {}
                other => panic!("{rehearsal:?}, {control}, {probe}: {other:?}"),
            }
        }
        assert!(claims.iter().all(|control| leaky.contains(control)), "{rehearsal:?}: {leaky:?}");
    }
}

#[tokio::test]
async fn sessions_are_proved_on_a_real_backend_and_fail_on_one_that_confines_nothing() {
    async fn session(backend: impl Backend + 'static) -> Verdict {
        let (name, mut inquiry) = (backend.name().to_owned(), Inquiry::default());
        inquiry.session = true;
        let mut registry = Registry::new(Arc::new(Rehearsal::Macos));
        registry.register(Box::new(backend));
        let report = registry.report(&name, &inquiry, None, true).await.unwrap();
        report.certificate.unwrap().verdict(Control::Session).clone()
    }
    let Verdict { state, detail, .. } = session(Impostor::new(Manner::Unconfined)).await;
    assert!(state == State::Failed && detail.contains("not stop"), "{state}: {detail}");
    let Some((unshare, _)) = unshare().await else { return };
    let Verdict { state, detail, .. } = session(unshare).await;
    assert_eq!(state, State::Proved, "{detail}");
}

#[tokio::test]
async fn the_server_ends_an_orphan_with_no_help_from_the_backend() {
    let (backend, mut inquiry) = (&Impostor::new(Manner::Unconfined), Inquiry::default());
    inquiry.session = true;
    let exam = Exam { backend, inquiry: &inquiry, survey: &Survey::new(""), state_dir: None };
    let findings = Rehearsal::Macos.examine(exam).await.unwrap();
    let orphans = findings.iter().filter(|finding| finding.probe.contains("orphan"));
    let seen = Vec::from_iter(orphans.map(|finding| &finding.observation));
    assert_eq!(seen, [&Observation::Held; 3], "{findings:?}");
}

#[tokio::test]
async fn a_double_fork_is_a_known_limit_only_on_macos() {
    let tree_kill = async |mut registry: Registry, manner| -> Verdict {
        registry.register(Box::new(Impostor::new(manner)));
        let report = registry.report("impostor", &Inquiry::default(), None, true).await.unwrap();
        report.certificate.unwrap().verdict(Control::TreeKill).clone()
    };
    let macos = || Registry::new(Arc::new(Rehearsal::Macos));
    let Verdict { state, detail, .. } = tree_kill(macos(), Manner::EndsGroup).await;
    assert!(state == State::Partial && detail.starts_with("double fork"), "{state}: {detail}");
    assert_eq!(tree_kill(macos(), Manner::Unconfined).await.state, State::Failed);
    for other in [Registry::new(Arc::new(Probes)), Registry::new(Arc::new(Rehearsal::Machine))] {
        assert_eq!(tree_kill(other, Manner::EndsGroup).await.state, State::Failed);
    }
}
