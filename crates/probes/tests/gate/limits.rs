//! The probes of limits: what they catch, and when they run.

use std::path::Path;
use std::sync::Arc;

use provebox_core::{Certificate, Control, Inquiry, Registry, State};
use provebox_probes::Rehearsal;

use crate::impostor::{Impostor, Manner};
use crate::unshare;

async fn certify(registry: &Registry, limits: &[Control], state: Option<&Path>) -> Certificate {
    let mut inquiry = Inquiry::default();
    inquiry.limits.extend(limits);
    let name = registry.names().next().unwrap();
    registry.report(name, &inquiry, state, false).await.unwrap().certificate.unwrap()
}

#[tokio::test]
async fn a_backend_that_limits_nothing_or_runs_nothing_proves_no_limit() {
    for (manner, words) in [(Manner::Unconfined, "not stop"), (Manner::FakesReplies, "not run")] {
        let certificate = certify(&Impostor::new(manner).registry(), Control::LIMITS, None).await;
        for &control in Control::LIMITS {
            let verdict = certificate.verdict(control);
            let is_caught = verdict.state == State::Failed && verdict.detail.contains(words);
            assert!(is_caught, "{control}: {verdict:?}");
        }
    }
}

#[tokio::test]
async fn each_limit_is_probed_when_first_needed_and_then_kept() {
    let (backend, state) = (Impostor::new(Manner::RunsNothing), tempfile::tempdir().unwrap());
    let (size, space) = (Control::LimitFileSize, Control::LimitAddressSpace);
    let first = certify(&backend.registry(), &[], Some(state.path())).await;
    assert_eq!(first.verdict(size).state, State::Unverified);
    backend.take_spawns();
    for (limits, spawns) in [(&[size][..], 1), (&[size], 0), (&[space], 1), (&[size, space], 0)] {
        let certificate = certify(&backend.registry(), limits, Some(state.path())).await;
        assert_eq!(backend.take_spawns(), spawns, "{limits:?}");
        assert!(limits.iter().all(|&limit| certificate.verdict(limit).state == State::Failed));
    }
}

#[tokio::test]
async fn the_actor_of_macos_proves_the_limits_that_it_has() {
    let Some((unshare, _)) = unshare().await else { return };
    let mut registry = Registry::new(Arc::new(Rehearsal::Macos));
    registry.register(Box::new(unshare));
    let limits = [Control::LimitCpu, Control::LimitFileSize];
    let certificate = certify(&registry, &limits, None).await;
    assert_eq!(limits.map(|limit| certificate.verdict(limit).state), [State::Proved; 2]);
}
