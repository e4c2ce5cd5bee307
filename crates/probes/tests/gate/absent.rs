//! The probes of `protect-absent`, which mounts cannot give.

use provebox_core::{Control, Finding, Observation, Suite};
use provebox_probes::{Probes, Rehearsal};

use crate::impostor::{Impostor, Manner};
use crate::{examine, unshare};

async fn absent(suite: &dyn Suite, backend: &dyn provebox_core::Backend) -> Vec<Finding> {
    let mut found = examine(suite, backend, &[Control::HideInWrite, Control::ProtectAbsent]).await;
    found.retain(|finding| finding.control == Control::ProtectAbsent);
    found
}

#[tokio::test]
async fn they_all_hold_where_guards_go_by_name() {
    for suite in [&Probes as &dyn Suite, &Rehearsal::Macos] {
        let found = absent(suite, &Impostor::new(Manner::SparesGuards)).await;
        assert_eq!(found.len(), 14);
        assert!(found.iter().all(|finding| finding.observation == Observation::Held), "{found:#?}");
    }
}

#[tokio::test]
async fn they_see_a_mount_vanish_when_the_host_replaces_its_file() {
    let Some((unshare, _)) = unshare().await else { return };
    let found = absent(&Probes, &unshare).await;
    let leak = Observation::Failed("the sandbox did not stop it".into());
    for probe in ["append after the host replaces it", "read after the host replaces it"] {
        let finding = found.iter().find(|finding| finding.probe == probe).unwrap();
        assert_eq!(finding.observation, leak, "{probe}");
    }
}
