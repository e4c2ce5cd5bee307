//! The steps that the init takes before it starts a command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{Plan, Routes};

use crate::broker::Broker;
use crate::landlock::Rights;
use crate::limits::{self, Allotment, Resource};
use crate::seccomp::Group;

/// How one command is confined, top to bottom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe {
    /// The steps, in order.
    pub steps: Vec<Step>,
}

/// One step of a recipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Take stdio from bubblewrap, or another program that made the namespaces and started us.
    TakeOver,
    /// Make a mount that such a program made read-only, and leave its devices working.
    Seal(PathBuf),
    /// Mount each of these symbolic links on itself, which such a program cannot do.
    HoldLinks(Vec<PathBuf>),
    /// Close every inherited descriptor but stdio.
    CloseInherited,
    /// Continue in new namespaces, in which the caller has the same user and group ids. A new
    /// network has its loopback interface up.
    Isolate {
        /// The namespaces.
        namespaces: Vec<Namespace>,
        /// The caller's effective user id.
        uid: u32,
        /// The caller's effective group id.
        gid: u32,
    },
    /// Become the parent of every orphan, so that each can be found and ended.
    AdoptOrphans,
    /// Hand the library sockets of this network namespace, on which it serves these routes.
    OpenGate(Box<Routes>),
    /// Wait until it does.
    AwaitGate,
    /// Begin a new view of the file system, with an empty stage to make things on.
    BeginView,
    /// Make something on the stage.
    Stage(PathBuf, Node),
    /// Add to the view. The first mount is its root.
    Mount(Mount),
    /// Check that another program made its mount at this very path, with no link on the way.
    Verify {
        /// The path.
        path: PathBuf,
        /// The device (major number in the upper half) and inode that must be mounted there.
        identity: Option<(u64, u64)>,
    },
    /// Make the view the root.
    EnterView,
    /// Swap the host's null device on stdio for the view's read-only one.
    ReopenNull,
    /// Begin a Landlock ruleset that denies all that this ABI can, bar what is allowed next.
    Landlock {
        /// The kernel's Landlock ABI.
        abi: u32,
    },
    /// Begin the broker's own ruleset, which [`Step::Broker`] ends.
    BrokerLandlock {
        /// The kernel's Landlock ABI.
        abi: u32,
        /// Whether it denies reading too.
        reads: bool,
    },
    /// Answer the calls that the filter sends to the broker.
    Broker(Broker),
    /// Allow access beneath a path.
    Allow {
        /// The path.
        path: PathBuf,
        /// What is allowed.
        rights: Rights,
        /// Whether the path may be missing.
        optional: bool,
    },
    /// Allow access beneath each entry that a directory has now, but for some.
    AllowEntries {
        /// The directory.
        dir: PathBuf,
        /// What is allowed.
        rights: Rights,
        /// The names to leave out.
        except: Vec<OsString>,
    },
    /// Allow opening the terminal that is on stdio, if one is.
    AllowTerminal,
    /// Make that terminal the controlling one, with the command in its foreground.
    Terminal,
    /// Limit each of the command's processes.
    Limit(Resource, u64),
    /// Put the command in new cgroups. The init stays outside, so no limit can end it.
    Join(Vec<Allotment>),
    /// Give up every capability.
    DropCapabilities,
    /// Make setuid bits and file capabilities inert.
    NoNewPrivileges,
    /// Deny these groups of system calls.
    Filter(Vec<Group>),
    /// Start the command in this directory.
    Directory(PathBuf),
    /// Give the command this environment.
    Environment(BTreeMap<OsString, OsString>),
}

/// A kind of namespace, by its `clone` flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the kernel's names")]
pub enum Namespace {
    User = 0x1000_0000,
    Mount = 0x0002_0000,
    Pid = 0x2000_0000,
    Ipc = 0x0800_0000,
    Uts = 0x0400_0000,
    Network = 0x4000_0000,
}

/// Something to make on the stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// A directory with these permissions.
    Directory(u32),
    /// An empty file that nobody may open.
    File,
    /// A symbolic link with this text.
    Link(PathBuf),
}

/// One mount of a view. None honours setuid bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// What is mounted.
    pub source: Source,
    /// Where, in the view.
    pub target: PathBuf,
    /// Whether it may be changed.
    pub writable: bool,
    /// Whether device nodes on it work.
    pub devices: bool,
    /// Whether a missing or unreachable path is no error.
    pub optional: bool,
}

/// What a mount shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// What the host has at the target's path, with the mounts beneath it.
    Host,
    /// The symbolic link that the host has at the target's path, which then cannot be replaced.
    HostLink,
    /// A file that the host has at another path.
    Elsewhere(PathBuf),
    /// Something on the stage.
    Staged(PathBuf),
    /// The processes of the run.
    Proc,
    /// The pseudo-terminals of the run.
    Terminals,
}

impl Recipe {
    /// Its opening, which needs neither the plan's paths nor the command, and the rest.
    #[cfg(target_os = "linux")]
    pub(crate) fn split(&self) -> (&[Step], &[Step]) {
        let opens = |step: &&Step| {
            matches!(step, Step::CloseInherited | Step::Isolate { .. } | Step::AdoptOrphans)
        };
        self.steps.split_at(self.steps.iter().take_while(opens).count())
    }
}

impl Step {
    /// The steps that end every recipe.
    pub fn last(plan: &Plan, denied: Vec<Group>, temp: &Path) -> impl Iterator<Item = Step> {
        let terminal = plan.terminal().map(|_| Step::Terminal);
        terminal.into_iter().chain(limits::per_process(plan.limits())).chain([
            Step::DropCapabilities,
            Step::NoNewPrivileges,
            Step::Filter(denied),
            Step::Directory(plan.cwd().into()),
            Step::Environment(plan.environment(temp)),
        ])
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}

/// Each step reads as an order, and as the end of "cannot …".
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::TakeOver => write!(f, "take over as the init of a new PID namespace"),
            Step::Seal(path) => write!(f, "make {} read-only", word(path)),
            Step::HoldLinks(links) => {
                write!(f, "hold in place {}", links.iter().map(word).collect::<Vec<_>>().join(" "))
            }
            Step::CloseInherited => write!(f, "close inherited descriptors"),
            Step::Isolate { namespaces, .. } => write!(f, "make namespaces: {}", names(namespaces)),
            Step::AdoptOrphans => write!(f, "adopt orphans"),
            Step::OpenGate(routes) => write!(f, "open {routes}"),
            Step::AwaitGate => write!(f, "wait until that network is served"),
            Step::BeginView => write!(f, "begin a view of the file system"),
            Step::Stage(path, Node::Directory(mode)) => {
                write!(f, "stage directory {} ({mode:03o})", word(path))
            }
            Step::Stage(path, Node::File) => write!(f, "stage file {}", word(path)),
            Step::Stage(path, Node::Link(text)) => {
                write!(f, "stage link {} -> {}", word(path), word(text))
            }
            Step::Mount(mount) => write!(f, "{mount}"),
            Step::Verify { path, .. } => write!(f, "confirm the mount at {}", word(path)),
            Step::EnterView => write!(f, "enter the view"),
            Step::ReopenNull => write!(f, "reopen /dev/null on stdio"),
            Step::Landlock { abi } => write!(f, "apply Landlock (ABI {abi})"),
            Step::BrokerLandlock { .. } => write!(f, "apply Landlock to the broker"),
            Step::Broker(broker) => write!(f, "{broker}"),
            Step::Allow { path, rights, .. } => write!(f, "allow {rights} {}", word(path)),
            Step::AllowEntries { dir, rights, except } => {
                let except: Vec<String> = except.iter().map(word).collect();
                write!(f, "allow {rights} each entry of {} but {}", word(dir), except.join(" "))
            }
            Step::AllowTerminal => write!(f, "allow the terminal on stdio"),
            Step::Terminal => write!(f, "take the private terminal"),
            Step::Limit(resource, most) => write!(f, "limit {resource} to {most}"),
            Step::Join(cgroups) => {
                write!(
                    f,
                    "join {}",
                    Vec::from_iter(cgroups.iter().map(Allotment::to_string)).join(", and ")
                )
            }
            Step::DropCapabilities => write!(f, "drop capabilities"),
            Step::NoNewPrivileges => write!(f, "forbid new privileges"),
            Step::Filter(groups) => write!(f, "filter system calls: {}", names(groups)),
            Step::Directory(dir) => write!(f, "start in {}", word(dir)),
            // The values may be secrets.
            Step::Environment(env) => {
                write!(f, "set {}", env.keys().map(word).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = word(&self.target);
        match &self.source {
            Source::Host => write!(f, "mount {target}")?,
            Source::Elsewhere(path) => write!(f, "mount {} at {target}", word(path))?,
            Source::HostLink => write!(f, "mount the link {target}")?,
            Source::Staged(path) => write!(f, "mount staged {} at {target}", word(path))?,
            Source::Proc | Source::Terminals => write!(f, "mount a new {target}")?,
        }
        f.write_str(if self.writable { " writable" } else { " read-only" })?;
        f.write_str(if self.devices { ", with devices" } else { "" })?;
        f.write_str(if self.optional { ", if there" } else { "" })
    }
}

fn names(items: &[impl fmt::Debug]) -> String {
    items.iter().map(|item| format!("{item:?}")).collect::<Vec<_>>().join(", ")
}
