//! The guarantees that a policy can need and a backend can prove.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, text};

macro_rules! controls {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// One guarantee. A command runs only on a backend that proved each one its policy needs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Control {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Control {
            /// Every control, in the order that reports use.
            pub const ALL: &[Control] = &[$(Control::$variant,)*];

            /// The name used in flags, policy files and JSON.
            pub fn name(self) -> &'static str {
                match self {
                    $(Control::$variant => $name,)*
                }
            }
        }
    };
}

controls! {
    /// Nothing outside the write grants is created, changed, moved, linked or removed.
    Write = "write",
    /// No mode, owner, time, attribute or flag changes outside the write grants.
    Metadata = "metadata",
    /// No content is read outside the read grants or under a hidden path.
    Read = "read",
    /// A protected path inside a write grant holds, also against moving its ancestors.
    Protect = "protect",
    /// A hidden path inside a write grant cannot be read.
    HideInWrite = "hide-in-write",
    /// A symbolic link that leads to a guarded path cannot be replaced.
    ProtectLink = "protect-link",
    /// A guarded path cannot be created if it is absent, and holds when the host replaces it.
    ProtectAbsent = "protect-absent",
    /// The caller's environment is not visible, not through `/proc` either.
    Env = "env",
    /// Only stdio is inherited, with no more access than it was opened with.
    Descriptors = "descriptors",
    /// No packet reaches the host or beyond.
    Network = "network",
    /// The allowed hosts and ports are reachable, and nothing else.
    Egress = "egress",
    /// The host's loopback is reachable, and nothing else.
    Loopback = "loopback",
    /// The host's Unix sockets, keyrings and System V or POSIX objects are out of reach.
    Ipc = "ipc",
    /// No outside process is signalled, traced, reniced or limited, and no input is pushed into
    /// the terminal.
    HostProcesses = "host-processes",
    /// No capability or setuid gain; the confinement cannot be undone from inside.
    Privileges = "privileges",
    /// No descendant outlives the run or the caller.
    TreeKill = "tree-kill",
    /// No process uses more CPU time than the limit.
    LimitCpu = "limit-cpu",
    /// The whole tree uses no more real memory than the limit.
    LimitMemory = "limit-memory",
    /// No process maps more than the limit.
    LimitAddressSpace = "limit-address-space",
    /// No file grows past the limit.
    LimitFileSize = "limit-file-size",
    /// The run has no more processes and threads than the limit.
    LimitProcesses = "limit-processes",
    /// Denied writes and connections are reported, even those that the command swallows.
    Trace = "trace",
    /// A later command of a session is as confined as the first, and stopping it leaves nothing.
    /// It needs nothing new of a backend, so it counts as claimed unless the survey says otherwise.
    Session = "session",
    /// A [secret](crate::Secret) reaches its hosts' authentication headers, and neither the command
    /// nor anything else. The proxy does this, so it counts as claimed wherever `Egress` is.
    Secrets = "secrets",
    /// A host with rules on requests gets only the requests that they allow. It is claimed likewise.
    HttpRules = "http-rules",
    /// The whole tree is ended when it has used as much CPU time as the limit.
    LimitTotalCpu = "limit-total-cpu",
}

impl Control {
    /// What the default policy needs outside a git repository.
    pub const BASELINE: &[Control] = &[
        Control::Write,
        Control::Metadata,
        Control::Read,
        Control::Env,
        Control::Descriptors,
        Control::Network,
        Control::Ipc,
        Control::HostProcesses,
        Control::Privileges,
        Control::TreeKill,
    ];

    /// The limits on resources. Probing one means reaching it, so that waits until it is needed.
    pub const LIMITS: &[Control] = &[
        Control::LimitCpu,
        Control::LimitMemory,
        Control::LimitAddressSpace,
        Control::LimitFileSize,
        Control::LimitProcesses,
        Control::LimitTotalCpu,
    ];

    /// The ways into a closed network. Few policies have one, so probing them waits too.
    #[doc(hidden)]
    pub const OPENINGS: &[Control] =
        &[Control::Egress, Control::Loopback, Control::Secrets, Control::HttpRules];
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Control {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Control::ALL.iter().copied();
        known
            .clone()
            .find(|control| control.name() == name)
            .ok_or_else(|| Error::invalid(text::unknown("control", name, known.map(Control::name))))
    }
}
