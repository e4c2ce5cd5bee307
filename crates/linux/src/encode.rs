//! A recipe in the form that the init reads, and what its reports mean.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use provebox_core::{Exit, Order, Signal, SpawnError};

use crate::broker::Broker;
use crate::landlock::{self, Rights};
use crate::wire::{self, mount, op, order, report};
use crate::{Mount, Namespace, Node, Recipe, Source, Step, seccomp};

const MOUNT_ATTR_RDONLY: u64 = 1;
const MOUNT_ATTR_NOSUID: u64 = 2;
const MOUNT_ATTR_NODEV: u64 = 4;
const MOUNT_ATTR_NOEXEC: u64 = 8;

/// The bytes of one report.
pub const REPORT_BYTES: usize = wire::REPORT_WORDS * 8;

/// A recipe and its command, encoded.
pub struct Encoded<'a> {
    /// What to send first.
    pub bytes: Vec<u8>,
    /// What each record came from.
    origins: Vec<Stage<'a>>,
}

/// The part of starting that a record belongs to.
#[derive(Clone, Copy, Debug)]
enum Stage<'a> {
    Step(&'a Step),
    Fork,
    Execute,
}

/// What the init said.
#[derive(Debug)]
pub enum Report {
    /// The command did not start; [`Encoded::explain`] says why.
    Failed(Failure),
    /// The command's process waits to be put in its cgroups.
    Joining,
    /// The program is executing.
    Started,
    /// A command with a terminal has stopped, or goes on.
    Paused(bool),
    /// The broker denied something of this kind, which so many bytes after the report name.
    Denied(u64, usize),
    /// The whole tree is gone.
    Ended(Exit),
}

/// A record that failed, and Linux's error number.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    record: u64,
    errno: i32,
}

/// `order` as the init reads it.
pub fn order_bytes(order: Order) -> [u8; 2] {
    let (whom, signal) = match order {
        Order::Signal(signal @ (Signal::Interrupt | Signal::Quit)) => (order::FOREGROUND, signal),
        Order::Signal(signal) => (order::COMMAND, signal),
        Order::Terminate => (order::TREE, Signal::Terminate),
        _ => (order::TREE, Signal::Kill),
    };
    [whom, signal.number() as u8]
}

/// The order that stops the command's group, or continues it.
pub fn pause_bytes(paused: bool) -> [u8; 2] {
    const SIGCONT: u8 = 18;
    const SIGTSTP: u8 = 20;
    [order::GROUP, if paused { SIGTSTP } else { SIGCONT }]
}

impl<'a> Encoded<'a> {
    /// All of `recipe` at once, for an init that another program starts with the command's streams.
    pub fn new(recipe: &'a Recipe, program: &OsStr, args: &[OsString]) -> Self {
        Encoded::empty().end_with(&recipe.steps, program, args)
    }

    /// The same, for an init that we start ourselves, and that ends with us.
    #[cfg(target_os = "linux")]
    pub(crate) fn whole(recipe: &'a Recipe, program: &OsStr, args: &[OsString]) -> Self {
        let (opening, rest) = recipe.split();
        Encoded::begin_with(opening).end_with(rest, program, args)
    }

    /// The first `steps` of a recipe, for such an init that has no streams yet.
    #[cfg(target_os = "linux")]
    pub(crate) fn opening(steps: &'a [Step]) -> Self {
        let mut encoded = Encoded::begin_with(steps);
        encoded.record(Stage::Fork, op::GO_ON, [0, 0], [&[], &[]]);
        encoded.measured()
    }

    /// What such an init is sent next.
    #[cfg(target_os = "linux")]
    pub(crate) fn rest(recipe: &'a Recipe, program: &OsStr, args: &[OsString]) -> Self {
        let (opening, rest) = recipe.split();
        let origins = Encoded::opening(opening).origins;
        Encoded { origins, ..Encoded::empty() }.end_with(rest, program, args)
    }

    /// All that an init is sent which only puts the guard on `path` back.
    #[cfg(target_os = "linux")]
    pub(crate) fn guard_again(path: &Path) -> Self {
        let mut encoded = Encoded::empty();
        encoded.record(Stage::Fork, op::GUARD_AGAIN, [0, 0], [bytes(path), &[]]);
        encoded.measured()
    }

    fn empty() -> Self {
        Encoded { bytes: vec![0; 8], origins: Vec::new() }
    }

    fn measured(mut self) -> Self {
        let length = self.bytes.len() as u64 - 8;
        self.bytes[..8].copy_from_slice(&length.to_le_bytes());
        self
    }

    #[cfg(target_os = "linux")]
    fn begin_with(steps: &'a [Step]) -> Self {
        let mut encoded = Encoded::empty();
        for step in steps {
            encoded.step(step);
            if *step == Step::CloseInherited {
                let caller = [std::process::id().into(), 0];
                encoded.record(Stage::Fork, op::WATCH_CALLER, caller, [&[], &[]]);
            }
        }
        encoded
    }

    fn end_with(mut self, steps: &'a [Step], program: &OsStr, args: &[OsString]) -> Self {
        let variable = |name: &str| {
            steps.iter().rev().find_map(|step| match step {
                Step::Environment(env) => env.get(OsStr::new(name)),
                _ => None,
            })
        };
        let cache = variable("XDG_CACHE_HOME").map(Path::new).filter(|dir| dir.ends_with(".cache"));
        for step in steps {
            self.step(step);
            // Scripts expect it to exist. Here it is made confined, and ahead of any filter.
            if let (Step::NoNewPrivileges, Some(dir)) = (step, cache) {
                self.record(Stage::Fork, op::MAKE_CACHE, [0, 0], [bytes(dir), &[]]);
            }
        }
        let argv = list([program].into_iter().chain(args.iter().map(OsString::as_os_str)));
        let candidates = candidates(program.as_encoded_bytes(), variable("PATH"));
        self.record(Stage::Execute, op::EXECUTE, [0, 0], [&candidates, &argv]);
        self.measured()
    }

    /// What is to be served through the gate, if the recipe opens one.
    #[cfg(target_os = "linux")]
    pub(crate) fn routes(&self) -> Option<&'a provebox_core::Routes> {
        self.origins.iter().find_map(|origin| match origin {
            Stage::Step(Step::OpenGate(routes)) => Some(&**routes),
            _ => None,
        })
    }

    /// What `failure` means.
    pub fn explain(&self, Failure { record, errno }: Failure) -> SpawnError {
        const ENOENT: i32 = 2;
        let error = match cfg!(target_os = "linux") {
            true => std::io::Error::from_raw_os_error(errno).to_string(),
            false => format!("Linux error {errno}"),
        };
        match self.stage_of(record) {
            Stage::Execute if errno == ENOENT => SpawnError::NotFound,
            Stage::Execute => SpawnError::NotExecutable(error),
            Stage::Fork => SpawnError::Failed(format!("cannot start a process: {error}")),
            Stage::Step(step) => {
                crate::failure::explain(step, errno, format!("cannot {step}: {error}"))
            }
        }
    }

    /// The cgroups that the recipe asks for.
    #[cfg(target_os = "linux")]
    pub(crate) fn allotments(&self) -> Vec<crate::limits::Allotment> {
        let joins = self.origins.iter().filter_map(|origin| match origin {
            Stage::Step(Step::Join(cgroups)) => Some(cgroups),
            _ => None,
        });
        joins.flatten().cloned().collect()
    }

    fn stage_of(&self, record: u64) -> Stage<'a> {
        usize::try_from(record)
            .ok()
            .and_then(|index| self.origins.get(index))
            .copied()
            .unwrap_or(Stage::Fork)
    }

    fn step(&mut self, step: &'a Step) {
        let mut put =
            |op, numbers, a: &[u8], b: &[u8]| self.record(Stage::Step(step), op, numbers, [a, b]);
        let none = [0, 0];
        match step {
            Step::CloseInherited => {
                put(op::CLOSE_INHERITED, [wire::CONTROL_FD as u64 + 1, 0], b"", b"")
            }
            Step::Isolate { namespaces, uid, gid } => {
                let flags = namespaces.iter().fold(0, |flags, &namespace| flags | namespace as u64);
                let user = Namespace::User as u64;
                put(op::UNSHARE, [flags & user, 0], b"", b"");
                put(op::WRITE_FILE, none, b"/proc/self/setgroups", b"deny");
                put(
                    op::WRITE_FILE,
                    none,
                    b"/proc/self/uid_map",
                    format!("{uid} {uid} 1").as_bytes(),
                );
                put(
                    op::WRITE_FILE,
                    none,
                    b"/proc/self/gid_map",
                    format!("{gid} {gid} 1").as_bytes(),
                );
                put(op::ISOLATE, [flags & !user, 0], b"", b"");
            }
            Step::TakeOver => put(op::TAKE_OVER, none, b"", b""),
            Step::Seal(path) => put(op::SEAL, none, bytes(path), b""),
            Step::HoldLinks(links) => put(op::HOLD_LINKS, none, &list(links), b""),
            Step::AdoptOrphans => put(op::ADOPT_ORPHANS, none, b"", b""),
            Step::OpenGate(routes) => {
                put(
                    op::OPEN_GATE,
                    [provebox_egress::ports_inside(routes).len() as u64, 0],
                    b"",
                    b"",
                );
            }
            Step::AwaitGate => put(op::AWAIT_GATE, none, b"", b""),
            Step::BeginView => put(op::BEGIN_VIEW, none, b"", b""),
            Step::Stage(path, node) => {
                let (mode, text) = match node {
                    Node::Directory(mode) => (0o040_000 | mode, &[][..]),
                    Node::File => (0o100_000, &[][..]),
                    Node::Link(text) => (0o120_000, bytes(text)),
                };
                put(op::STAGE, [mode.into(), 0], bytes(path), text);
            }
            Step::Mount(mount) => {
                let (source, numbers) = mount_fields(mount);
                put(op::MOUNT, numbers, source, bytes(&mount.target));
            }
            Step::Verify { path, identity } => {
                put(
                    op::VERIFY,
                    identity.map_or(none, |(device, inode)| [device, inode]),
                    bytes(path),
                    b"",
                );
            }
            Step::EnterView => put(op::ENTER_VIEW, none, b"", b""),
            Step::ReopenNull => put(op::REOPEN_NULL, none, b"", b""),
            Step::Landlock { abi } => {
                put(op::RULESET, [landlock::handled(*abi), landlock::scopes(*abi)], b"", b"");
            }
            Step::BrokerLandlock { abi, reads } => {
                let handled =
                    landlock::handled(*abi) & if *reads { !0 } else { !Rights::Read.bits() };
                put(op::BROKER_RULESET, [handled, landlock::scopes(*abi)], b"", b"");
            }
            Step::Broker(Broker { duties, flags, reach, places }) => {
                put(op::BROKER, [*flags, *reach], &places.encode(), &seccomp::acts(duties));
            }
            Step::Allow { path, rights, optional } => {
                put(op::ALLOW, [rights.bits(), (*optional).into()], bytes(path), b"");
            }
            Step::AllowEntries { dir, rights, except } => {
                put(op::ALLOW_ENTRIES, [rights.bits(), 0], bytes(dir), &list(except));
            }
            Step::AllowTerminal => put(op::ALLOW_TERMINAL, [Rights::Device.bits(), 0], b"", b""),
            Step::Limit(resource, most) => put(op::LIMIT, [*resource as u64, *most], b"", b""),
            Step::Terminal => put(op::TERMINAL, none, b"", b""),
            Step::Join(_) => put(op::JOIN, none, b"", b""),
            Step::DropCapabilities => put(op::DROP_CAPABILITIES, none, b"", b""),
            Step::NoNewPrivileges => put(op::NO_NEW_PRIVILEGES, none, b"", b""),
            Step::Filter(groups) => put(op::FILTER, none, &seccomp::program(groups), b""),
            Step::Directory(dir) => put(op::DIRECTORY, none, bytes(dir), b""),
            Step::Environment(env) => {
                let pairs = env.iter().map(|(name, value)| [&**name, value].join(OsStr::new("=")));
                put(op::ENVIRONMENT, none, &list(pairs), b"");
            }
        }
    }

    fn record(&mut self, origin: Stage<'a>, op: u64, [x, y]: [u64; 2], [a, b]: [&[u8]; 2]) {
        let header = [op, x, y, a.len() as u64, b.len() as u64].map(u64::to_le_bytes);
        for part in [header.as_flattened(), a, &[0], b, &[0]] {
            self.bytes.extend_from_slice(part);
        }
        self.origins.push(origin);
    }
}

impl Report {
    /// Reads one report.
    pub fn decode(bytes: &[u8; REPORT_BYTES]) -> Option<Self> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Some(match word(0) {
            report::FAILED => Report::Failed(Failure { record: word(1), errno: word(2) as i32 }),
            report::JOINING => Report::Joining,
            report::STARTED => Report::Started,
            report::PAUSED => Report::Paused(word(1) != 0),
            report::DENIED if word(2) <= crate::broker::wire::denied::MAX_BYTES as u64 => {
                Report::Denied(word(1), word(2) as usize)
            }
            report::ENDED => {
                let mut exit = match word(1) as i32 {
                    status if status & 0x7f == 0 => Exit::code(status >> 8 & 0xff),
                    status => Exit::signal(status & 0x7f),
                };
                exit.wall = Some(Duration::from_micros(word(2)));
                exit.cpu = Some(Duration::from_micros(word(3)));
                exit.peak_memory = Some(word(4).saturating_mul(1024));
                Report::Ended(exit)
            }
            _ => return None,
        })
    }
}

/// A mount's source, and its attributes and flags.
fn mount_fields(mount: &Mount) -> (&[u8], [u64; 2]) {
    let when = |condition, bits| if condition { bits } else { 0 };
    let (source, flags) = match &mount.source {
        Source::Host => (bytes(&mount.target), 0),
        Source::Elsewhere(path) => (bytes(path), 0),
        Source::HostLink => (bytes(&mount.target), mount::LINK),
        Source::Staged(path) => (bytes(path), mount::STAGED),
        Source::Proc => (&b"proc"[..], mount::FRESH),
        Source::Terminals => (&b"devpts"[..], mount::FRESH),
    };
    let attributes = MOUNT_ATTR_NOSUID
        | when(!mount.writable, MOUNT_ATTR_RDONLY)
        | when(!mount.devices, MOUNT_ATTR_NODEV)
        | when(flags == mount::FRESH, MOUNT_ATTR_NOEXEC);
    (source, [attributes, flags | when(mount.optional, mount::OPTIONAL)])
}

/// The paths to try for `program`, as a list.
fn candidates(program: &[u8], search_path: Option<&OsString>) -> Vec<u8> {
    if program.contains(&b'/') || program.is_empty() {
        return [program, b"\0"].concat();
    }
    let dirs = search_path
        .into_iter()
        .flat_map(|path| path.as_encoded_bytes().split(|&byte| byte == b':'));
    dirs.flat_map(|dir| [if dir.is_empty() { b"." } else { dir }, b"/", program, b"\0"].concat())
        .collect()
}

fn list(strings: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut list = Vec::new();
    for string in strings {
        list.extend_from_slice(string.as_ref().as_encoded_bytes());
        list.push(0);
    }
    list
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}
