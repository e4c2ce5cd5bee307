//! What the sandbox was seen to deny, and the flag that would allow it.

mod guess;
mod hint;
mod learn;
mod log;
mod missing;
mod offer;
mod stderr;

use std::ffi::OsStr;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use provebox_git::{git_directory_around, is_guarded};
use serde::Serialize;

pub(crate) use self::guess::{advice, find};
pub use self::hint::{Hint, Remedy};
pub use self::learn::learn;
pub use self::log::DenialLog;
use crate::plan::real_path;
use crate::text::show;
use crate::{Access, FileKind, Flag, Network, Origin, Plan, host};

const ROOT_ADVICE: &str =
    "root keeps no capabilities in the sandbox, so it cannot write another user's files";

/// Something that the sandbox kept a command from doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Denial {
    /// What the command tried.
    pub kind: DenialKind,
    /// The path or address, with terminal controls escaped.
    pub target: String,
    /// How provebox knows.
    pub source: DenialSource,
    /// What would allow it, usually a flag.
    pub hint: String,
    /// The option that the hint says to add, if it names one.
    pub remedy: Option<Remedy>,
    /// Whether the policy guards the target, so that no option would help.
    #[serde(skip)]
    is_guarded: bool,
}

/// What a command tried to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DenialKind {
    /// Create, change, move or remove a path.
    Write,
    /// Read a path.
    Read,
    /// Reach a host.
    Network,
    /// Connect to a Unix socket.
    Socket,
}

/// How provebox knows of a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DenialSource {
    /// A guess from the command's own messages, kept because the plan does deny that target.
    Stderr,
    /// The command changed a guarded path that nothing held. The hint says what was done about it.
    Audit,
    /// The allow-list proxy refused the request.
    Proxy,
    /// The broker refused the system call.
    Broker,
}

impl Denial {
    /// For a backend: a denial with a hint of its own. Terminal controls in `target` are escaped.
    pub fn new(
        kind: DenialKind,
        target: impl AsRef<OsStr>,
        source: DenialSource,
        hint: impl Into<String>,
    ) -> Self {
        Denial {
            kind,
            target: show(target),
            source,
            hint: hint.into(),
            remedy: None,
            is_guarded: false,
        }
    }

    /// A denial with one of the usual hints.
    #[doc(hidden)]
    pub fn with_hint(
        kind: DenialKind,
        target: impl AsRef<OsStr>,
        source: DenialSource,
        hint: &Hint,
    ) -> Self {
        let is_guarded = matches!(hint, Hint::RemoveGuard(_) | Hint::Git | Hint::State);
        Denial {
            remedy: hint.remedy().cloned(),
            is_guarded,
            ..Denial::new(kind, target, source, hint.to_string())
        }
    }

    /// For a backend: a denied write to `path`, with the usual hint. `None` if `plan` allows it.
    pub fn write(plan: &Plan, path: &Path, source: DenialSource) -> Option<Self> {
        of_path(
            plan,
            path,
            Act { writes: Some(true), moves: true, is_new_directory: false },
            source,
        )
    }

    /// A denied attempt to make, move or remove the name `path`, which takes a grant on its
    /// directory. A new directory needs only a grant of its own.
    #[doc(hidden)]
    pub fn entry(
        plan: &Plan,
        path: &Path,
        is_new_directory: bool,
        source: DenialSource,
    ) -> Option<Self> {
        let (parent, name) = (real_path(path.parent()?).path, path.file_name()?);
        let (path, denial) = (parent.join(name), Denial::write(plan, &parent, source));
        let rule = plan.rule_for(&path);
        let is_for_git = is_guarded(plan.sandbox.guards.git.scope(), &path);
        let denial = match denial {
            _ if is_for_git => return Denial::write(plan, &path, source),
            Some(denial) if !rule.guard && rule.access >= plan.rule_for(&parent).access => denial,
            _ => return Denial::write(plan, &path, source),
        };
        if !denial.is_guarded && !path.exists() {
            return of_path(
                plan,
                &path,
                Act { writes: Some(true), moves: true, is_new_directory },
                source,
            );
        }
        Some(Denial { target: show(&path), ..denial })
    }

    /// A denied connection straight to `address`, with the usual hint.
    #[doc(hidden)]
    pub fn address(address: SocketAddr, source: DenialSource) -> Self {
        let ip = address.ip().to_canonical();
        let remedy = match ip.is_loopback() {
            true if ip == Ipv4Addr::LOCALHOST => {
                Remedy::new(Flag::AllowPort, address.port().to_string())
            }
            true => Remedy::network(Network::Loopback),
            false => Remedy::network(Network::Open),
        };
        let target = SocketAddr::new(ip, address.port()).to_string();
        Denial::with_hint(DenialKind::Network, target, source, &Hint::Add(remedy))
    }

    /// A denied connection to the Unix socket at `path`, with the usual hint.
    #[doc(hidden)]
    pub fn socket(path: &Path, source: DenialSource) -> Self {
        let hint = Hint::Add(Remedy::new(Flag::AllowSocket, path));
        Denial::with_hint(DenialKind::Socket, path, source, &hint)
    }

    fn is_about(&self, kind: DenialKind, target: &str) -> bool {
        self.kind == kind && self.target == target
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let act = match (self.source, self.kind) {
            (DenialSource::Audit, _) => "changed the guarded path",
            (_, DenialKind::Write) => "could not write",
            (_, DenialKind::Read) => "could not read",
            (_, DenialKind::Network | DenialKind::Socket) => "could not reach",
        };
        write!(f, "it {act} {} ({})", self.target, self.hint)
    }
}

/// What is known of an act on a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Act {
    writes: Option<bool>,
    /// Whether it may have been to move or remove the path.
    moves: bool,
    is_new_directory: bool,
}

/// The denial of `act` on `path`, if the plan denies it.
fn of_path(plan: &Plan, path: &Path, act: Act, source: DenialSource) -> Option<Denial> {
    let Act { writes, moves, is_new_directory } = act;
    let real = real_path(&plan.command.cwd.join(path));
    let rule = plan.rule_for(&real.path);
    let (kind, flag) = match (rule.access, writes) {
        (Access::Write, _) if moves && plan.pinned().contains(real.path.as_path()) => {
            return Some(Denial::with_hint(DenialKind::Write, &real.path, source, &Hint::Pinned));
        }
        (Access::Write, _) | (Access::Read, Some(false)) => return None,
        (Access::None, Some(false) | None) => (DenialKind::Read, Flag::Read),
        // With no verb in the message, it was a write unless reading fails on the host too.
        (Access::Read, None) if !is_readable(&real.path, real.kind) => return None,
        (_, Some(true) | None) => (DenialKind::Write, Flag::Write),
    };
    // Models follow a hint without thinking, so none may offer these.
    let is_for_git = || {
        rule.origin == Origin::Git && rule.guard
            || is_guarded(plan.sandbox.guards.git.scope(), &real.path)
    };
    if kind == DenialKind::Write && rule.origin != Origin::State && is_for_git() {
        return Some(Denial::with_hint(kind, &real.path, source, &Hint::Git));
    }
    // Git writes all over its directory, and the guards in there stay on.
    let git_dir =
        git_directory_around(&real.path).filter(|_| kind == DenialKind::Write && !rule.guard);
    let grant = git_dir.as_deref().unwrap_or(&real.path);
    let hint = match rule.origin {
        Origin::State => Hint::State,
        Origin::Editor => Hint::Editor,
        Origin::User
            if rule.guard || rule.access == Access::None && rule.path.parent().is_some() =>
        {
            Hint::RemoveGuard(rule.path.clone())
        }
        _ if kind == DenialKind::Read || rule.guard && rule.path == real.path => {
            Hint::Add(Remedy::new(flag, grant))
        }
        _ => offer::write(plan, grant, is_new_directory),
    };
    let mut denial = Denial::with_hint(kind, &real.path, source, &hint);
    if kind == DenialKind::Write && is_foreign_to_root(&real.path) {
        denial.hint = format!("{hint}; but {ROOT_ADVICE}");
    }
    Some(denial)
}

/// `path`, or the nearest directory that exists.
fn writable_parent(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

/// Whether permission bits let this user, without capabilities, read `path` or find it missing.
fn is_readable(path: &Path, kind: FileKind) -> bool {
    match path.metadata() {
        Ok(metadata) => {
            let (owner, mode) = host::ownership(&metadata);
            mode & if owner == host::uid() { 0o400 } else { 0o004 } != 0
        }
        Err(error) => kind == FileKind::Absent && error.kind() == std::io::ErrorKind::NotFound,
    }
}

fn is_foreign_to_root(path: &Path) -> bool {
    let foreign = |(owner, mode): (u32, u32)| owner != 0 && mode & 0o002 == 0;
    host::uid() == 0
        && writable_parent(path).metadata().is_ok_and(|file| foreign(host::ownership(&file)))
}
