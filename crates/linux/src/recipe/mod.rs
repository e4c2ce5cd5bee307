//! The steps that the init takes before it starts a command.

mod assemble;
mod text;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use provebox_core::Routes;

pub use self::assemble::Parts;
use crate::broker::Broker;
use crate::landlock::Ruleset;
use crate::limits::{Allotment, Resource, Sampled};
use crate::seccomp::Group;

/// How one command is confined. The init takes the phases in this order, and the steps of each from
/// first to last. `Display` prints them so, and nothing else is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe {
    /// The init cuts itself off from the caller. This needs none of the plan's paths.
    pub isolate: Vec<Isolate>,
    /// It makes or checks the command's view of the file system.
    pub arrange: Vec<Arrange>,
    /// It makes what needs its capabilities, and gives those up.
    pub prepare: Vec<Prepare>,
    /// It forks, and the command's process confines itself before it executes the program.
    pub confine: Vec<Confine>,
}

/// A step of the first phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Isolate {
    /// Take stdio from bubblewrap, or another program that made the namespaces and started us.
    TakeOver,
    /// Close every inherited descriptor but stdio.
    CloseInherited,
    /// End the tree if the process that sends this recipe ends.
    WatchCaller,
    /// Continue in a new user namespace, in which the caller has the same ids, and in others. A new
    /// network has its loopback interface up.
    Namespaces {
        /// The others.
        namespaces: Vec<Namespace>,
        /// The caller's effective user id.
        uid: u32,
        /// The caller's effective group id.
        gid: u32,
    },
    /// Become the parent of every orphan, so that each can be found and ended.
    AdoptOrphans,
}

/// A step of the second phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrange {
    /// Put a view together, and make it the root.
    Build(Vec<Piece>),
    /// Check that another program made its mount at this very path, with no link on the way.
    Verify {
        /// The path.
        path: PathBuf,
        /// The device (major number in the upper half) and inode that must be mounted there.
        identity: Option<(u64, u64)>,
    },
    /// Make a mount that such a program made read-only, and leave its devices working.
    Seal(PathBuf),
    /// Add mounts that such a program cannot make, or only slowly. Their sources are in its view.
    Amend(Vec<Piece>),
    /// Swap the host's null device on stdio for the view's read-only one.
    ReopenNull,
}

/// A step of the third phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prepare {
    /// Hand the library sockets of this network namespace, on which it serves these routes.
    OpenChannel(Box<Routes>),
    /// Answer the calls that the filter sends to the broker, from within a Landlock layer.
    Broker(Broker, Option<Ruleset>),
    /// Build the command's Landlock ruleset. The command does not start unless it enters that.
    Ruleset(Ruleset),
    /// Make the terminal on stdio the controlling one.
    TakeTerminal,
    /// Give up every capability.
    DropCapabilities,
    /// Make setuid bits and file capabilities inert.
    NoNewPrivileges,
    /// End the tree this long after its start, in case the caller is stopped then.
    Deadline(std::time::Duration),
    /// End the tree when it is seen to pass one of these limits.
    Sample(Sampled),
    /// Wait until the library serves the routes.
    AwaitService,
}

/// A step of the fourth phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Confine {
    /// Enter the Landlock ruleset.
    EnterRuleset,
    /// Become the terminal's foreground job.
    LeadJob,
    /// Limit each of the command's processes.
    Limit(Resource, u64),
    /// Move to new cgroups. The init stays outside, so no limit can end it.
    JoinCgroups(Vec<Allotment>),
    /// Make this directory if that is allowed, since scripts expect `XDG_CACHE_HOME` to exist.
    MakeCache(PathBuf),
    /// Deny these groups of system calls.
    Filter(Vec<Group>),
    /// Start in this directory.
    Directory(PathBuf),
    /// Start with this environment.
    Environment(BTreeMap<OsString, OsString>),
}

/// A kind of namespace, by its `clone` flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the kernel's names")]
pub enum Namespace {
    Mount = 0x0002_0000,
    Pid = 0x2000_0000,
    Ipc = 0x0800_0000,
    Uts = 0x0400_0000,
    Network = 0x4000_0000,
}

/// A part of a new view. What the host does not have is first made on the stage, an empty tmpfs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Let the stage hold only so many bytes. It comes first.
    Bound(u64),
    /// Make something on the stage.
    Stage(PathBuf, Node),
    /// Add to the view. The first mount is its root.
    Mount(Mount),
}

/// Something to make on the stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// A directory with these permissions.
    Directory(u32),
    /// An empty file that nobody may write.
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

/// A step of any phase, or a part of one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    Isolate(&'a Isolate),
    Arrange(&'a Arrange),
    Piece(&'a Piece),
    Prepare(&'a Prepare),
    Grant(&'a crate::landlock::Grant),
    Confine(&'a Confine),
}

impl Recipe {
    /// The command's variables.
    pub fn environment(&self) -> Option<&BTreeMap<OsString, OsString>> {
        self.confine.iter().rev().find_map(|step| match step {
            Confine::Environment(env) => Some(env),
            _ => None,
        })
    }

    /// What is to be served through the socket channel, if the recipe opens one.
    #[cfg(target_os = "linux")]
    pub(crate) fn routes(&self) -> Option<&Routes> {
        self.prepare.iter().find_map(|step| match step {
            Prepare::OpenChannel(routes) => Some(&**routes),
            _ => None,
        })
    }

    /// The cgroups that it asks for.
    #[cfg(target_os = "linux")]
    pub(crate) fn cgroups(&self) -> Option<&[Allotment]> {
        self.confine.iter().find_map(|step| match step {
            Confine::JoinCgroups(cgroups) => Some(&cgroups[..]),
            _ => None,
        })
    }
}
