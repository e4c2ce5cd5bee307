//! The parts of a request that a backend enforces in another way than the default policy.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Access, Control, Origin, Plan};

/// Something that only some runs use. It has probes of its own, which run when it is first needed.
/// What they find counts towards the [controls](Feature::controls) that it could weaken, for the
/// runs that use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    /// A private terminal.
    Terminal,
    /// A profile that reads only what is declared: `hermetic` or `untrusted`.
    DeclaredReads,
    /// Such a profile with at least [`MANY`](Feature::MANY) read grants.
    ManyGrants,
    /// A port that is published to the host.
    PublishedPort,
    /// One of the host's Unix sockets.
    AllowedSocket,
}

impl Feature {
    /// Every feature.
    pub const ALL: [Feature; 5] = [
        Feature::Terminal,
        Feature::DeclaredReads,
        Feature::ManyGrants,
        Feature::PublishedPort,
        Feature::AllowedSocket,
    ];

    /// From this many read grants on, a backend may enforce them together instead of one by one.
    pub const MANY: usize = 64;

    /// The controls that its probes test.
    pub fn controls(self) -> &'static [Control] {
        match self {
            Feature::Terminal => &[Control::Write, Control::HostProcesses],
            Feature::DeclaredReads | Feature::ManyGrants => {
                &[Control::Write, Control::Metadata, Control::Read]
            }
            Feature::PublishedPort => &[Control::Egress],
            Feature::AllowedSocket => &[Control::Ipc],
        }
    }

    /// Those that `plan` uses. A terminal is not among them, since the command's streams decide that.
    pub(crate) fn of(plan: &Plan) -> BTreeSet<Feature> {
        let is_declared = !plan.sandbox.profile.is_open();
        let grants =
            plan.rules().iter().filter(|it| it.access == Access::Read && it.origin == Origin::User);
        let uses = [
            (Feature::DeclaredReads, is_declared),
            (Feature::ManyGrants, is_declared && grants.count() >= Feature::MANY),
            (Feature::PublishedPort, !plan.routes().published.is_empty()),
            (Feature::AllowedSocket, !plan.sandbox.sockets.is_empty()),
        ];
        uses.into_iter().filter_map(|(feature, is_used)| is_used.then_some(feature)).collect()
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Feature::Terminal => "a terminal",
            Feature::DeclaredReads => "declared reads",
            Feature::ManyGrants => "many read grants",
            Feature::PublishedPort => "a published port",
            Feature::AllowedSocket => "an allowed socket",
        })
    }
}
