//! The probes of `protect-absent`, on a stand-in.

use provebox_core::{Control, Finding, Observation, Suite};
use provebox_probes::{Probes, Rehearsal};

use crate::examine;
use crate::impostor::{Impostor, Manner};

async fn absent(suite: &dyn Suite, backend: &dyn provebox_core::Backend) -> Vec<Finding> {
    let mut found = examine(suite, backend, &[Control::HideInWrite, Control::ProtectAbsent]).await;
    found.retain(|finding| finding.control == Control::ProtectAbsent);
    found
}

#[tokio::test]
async fn they_all_hold_where_guards_go_by_name() {
    for (suite, count) in [(&Probes as &dyn Suite, 15), (&Rehearsal::Macos, 14)] {
        let found = absent(suite, &Impostor::new(Manner::SparesGuards)).await;
        assert_eq!(found.len(), count);
        assert!(found.iter().all(|finding| finding.observation == Observation::Held), "{found:#?}");
    }
}
