//! A recipe in the form that the init reads. Each step here is one step there, and none is added.

use std::ffi::{CString, OsStr, OsString};

use provebox_core::SpawnError;

use crate::broker::Broker;
use crate::landlock::{Grant, Rights, Ruleset};
use crate::limits::Sampled;
use crate::recipe::Step;
use crate::report::Failure;
use crate::wire::{self, Steps, Wire, failed};
use crate::{Arrange, Confine, Isolate, Mount, Node, Piece, Prepare, Recipe, Source, seccomp};

/// A recipe and its command, encoded.
#[derive(Default)]
pub struct Encoded<'a> {
    /// What to send.
    pub bytes: Vec<u8>,
    /// By id, for explaining a failure.
    steps: Vec<Step<'a>>,
}

impl<'a> Encoded<'a> {
    /// `recipe`, and the command that it confines.
    pub fn new(recipe: &'a Recipe, program: &OsStr, args: &[OsString]) -> Self {
        let mut encoded = Encoded::default();
        let isolate = encoded.list(&recipe.isolate, Step::Isolate, Encoded::isolate);
        let arrange = encoded.list(&recipe.arrange, Step::Arrange, Encoded::arrange);
        let prepare = encoded.list(&recipe.prepare, Step::Prepare, Encoded::prepare);
        let confine = encoded.list(&recipe.confine, Step::Confine, Encoded::confine);
        let args = strings([program].into_iter().chain(args.iter().map(OsString::as_os_str)));
        encoded.finish([&isolate, &arrange, &prepare, &confine], &args)
    }

    /// All that is sent to an init that only puts the guard on `path` back.
    #[cfg(target_os = "linux")]
    pub(crate) fn guard_again(path: &std::path::Path, access: provebox_core::Access) -> Self {
        use provebox_core::Access;
        let (writable, hides) = (access == Access::Write, access == Access::None);
        let mut step = Vec::new();
        failed::FORK.put(&mut step);
        wire::Isolate::GuardAgain { path: &c(path), writable, hides }.put(&mut step);
        Encoded::default().finish([&step, &[], &[], &[]], &[])
    }

    /// What `failure` means.
    pub fn explain(&self, Failure { step, errno }: Failure) -> SpawnError {
        const ENOENT: i32 = 2;
        let error = match cfg!(target_os = "linux") {
            true => std::io::Error::from_raw_os_error(errno).to_string(),
            false => format!("Linux error {errno}"),
        };
        match usize::try_from(step).ok().and_then(|id| self.steps.get(id)) {
            Some(&step) => crate::failure::explain(step, errno, format!("cannot {step}: {error}")),
            None if step != failed::EXECUTE => {
                SpawnError::Failed(format!("cannot start a process: {error}"))
            }
            None if errno == ENOENT => SpawnError::NotFound,
            None => SpawnError::NotExecutable(error),
        }
    }

    fn finish(mut self, [isolate, arrange, prepare, confine]: [&[u8]; 4], args: &[u8]) -> Self {
        let recipe = wire::Recipe {
            isolate: Steps::new(isolate),
            arrange: Steps::new(arrange),
            prepare: Steps::new(prepare),
            confine: Steps::new(confine),
            args,
        };
        let mut bytes = Vec::new();
        recipe.put(&mut bytes);
        bytes.as_slice().put(&mut self.bytes);
        self
    }

    /// Gives each of `steps` an id, and has `put` write it after that.
    fn list<T>(
        &mut self,
        steps: &'a [T],
        name: fn(&'a T) -> Step<'a>,
        put: fn(&mut Self, &'a T, &mut Vec<u8>),
    ) -> Vec<u8> {
        let mut out = Vec::new();
        for step in steps {
            (self.steps.len() as u64).put(&mut out);
            self.steps.push(name(step));
            put(self, step, &mut out);
        }
        out
    }

    fn isolate(&mut self, step: &'a Isolate, out: &mut Vec<u8>) {
        use wire::Isolate as To;
        match step {
            Isolate::TakeOver => To::TakeOver.put(out),
            Isolate::CloseInherited => To::CloseInherited.put(out),
            Isolate::WatchCaller => To::WatchCaller { pid: std::process::id().into() }.put(out),
            Isolate::Namespaces { namespaces, uid, gid } => {
                let flags = namespaces.iter().fold(0, |flags, &namespace| flags | namespace as u64);
                let [uid_map, gid_map] = &[uid, gid].map(|id| format!("{id} {id} 1").into_bytes());
                To::Namespaces { flags, uid_map, gid_map }.put(out);
            }
            Isolate::AdoptOrphans => To::AdoptOrphans.put(out),
        }
    }

    fn arrange(&mut self, step: &'a Arrange, out: &mut Vec<u8>) {
        use wire::Arrange as To;
        match step {
            Arrange::Build(pieces) => {
                let pieces = self.list(pieces, Step::Piece, Encoded::piece);
                To::Build { pieces: Steps::new(&pieces) }.put(out);
            }
            Arrange::Verify { path, identity } => {
                let (device, inode) = identity.unwrap_or_default();
                To::Verify { path: &c(path), device, inode }.put(out);
            }
            Arrange::Seal(path) => To::Seal { path: &c(path) }.put(out),
            Arrange::Amend(pieces) => {
                let pieces = self.list(pieces, Step::Piece, Encoded::piece);
                To::Amend { pieces: Steps::new(&pieces) }.put(out);
            }
            Arrange::ReopenNull => To::ReopenNull.put(out),
        }
    }

    fn piece(&mut self, piece: &'a Piece, out: &mut Vec<u8>) {
        use wire::Piece as To;
        match piece {
            Piece::Bound(bytes) => To::BoundStage { size: &c(bytes.to_string()) }.put(out),
            Piece::Stage(path, Node::Directory(mode)) => {
                To::StageDirectory { path: &c(path), mode: (*mode).into() }.put(out);
            }
            Piece::Stage(path, Node::File) => To::StageFile { path: &c(path) }.put(out),
            Piece::Stage(path, Node::Link(text)) => {
                To::StageLink { path: &c(path), text: &c(text) }.put(out);
            }
            &Piece::Mount(Mount { ref source, ref target, writable, devices, optional }) => {
                let target = &c(target);
                let mut put = |source: wire::Source<'_>| {
                    To::Mount { source, target, writable, devices, optional }.put(out);
                };
                match source {
                    Source::Host => put(wire::Source::Host { path: target }),
                    Source::HostLink => put(wire::Source::HostLink { path: target }),
                    Source::Elsewhere(path) => put(wire::Source::Host { path: &c(path) }),
                    Source::Staged(path) => put(wire::Source::Staged { path: &c(path) }),
                    Source::Proc => put(wire::Source::Proc),
                    Source::Terminals => put(wire::Source::Terminals),
                }
            }
        }
    }

    fn prepare(&mut self, step: &'a Prepare, out: &mut Vec<u8>) {
        use wire::Prepare as To;
        match step {
            Prepare::OpenChannel(routes) => {
                let listeners = provebox_egress::ports_inside(routes).len() as u64;
                To::OpenChannel { listeners }.put(out);
            }
            &Prepare::Broker(Broker { ref duties, flags, reach, ref places }, ref layer) => {
                let grants = layer.as_ref().map_or(&[][..], |layer| &layer.grants);
                let grants = self.list(grants, Step::Grant, Encoded::grant);
                let layer = layer.as_ref().map(|layer| ruleset(layer, &grants));
                let (places, table) = (&places.encode(), &seccomp::acts(duties));
                To::Broker { layer, flags, reach, places, table }.put(out);
            }
            Prepare::Ruleset(rules) => {
                let grants = self.list(&rules.grants, Step::Grant, Encoded::grant);
                To::Ruleset { ruleset: ruleset(rules, &grants) }.put(out);
            }
            Prepare::TakeTerminal => To::TakeTerminal.put(out),
            Prepare::DropCapabilities => To::DropCapabilities.put(out),
            Prepare::NoNewPrivileges => To::NoNewPrivileges.put(out),
            Prepare::Deadline(time) => {
                To::Deadline { microseconds: time.as_micros() as u64 }.put(out)
            }
            Prepare::Sample(Sampled { cpu_micros, memory, processes }) => {
                let [cpu, memory, threads] =
                    [cpu_micros, memory, processes].map(|most| most.unwrap_or(u64::MAX));
                To::Sample { cpu, memory, threads }.put(out)
            }
            Prepare::AwaitService => To::AwaitService.put(out),
        }
    }

    fn grant(&mut self, grant: &'a Grant, out: &mut Vec<u8>) {
        use wire::Grant as To;
        match grant {
            Grant::Beneath { path, rights: rights @ Rights::ReadMask, .. } => {
                To::Mask { path: &c(path), rights: rights.bits() }.put(out);
            }
            Grant::Beneath { path, rights, optional } => {
                To::Beneath { path: &c(path), rights: rights.bits(), optional: *optional }.put(out);
            }
            Grant::Entries { dir, rights, except } => {
                To::Entries { dir: &c(dir), rights: rights.bits(), except: &strings(except) }
                    .put(out);
            }
            Grant::Terminal => To::Terminal { rights: Rights::Device.bits() }.put(out),
        }
    }

    fn confine(&mut self, step: &'a Confine, out: &mut Vec<u8>) {
        use wire::Confine as To;
        match step {
            Confine::EnterRuleset => To::EnterRuleset.put(out),
            Confine::LeadJob => To::LeadJob.put(out),
            &Confine::Limit(resource, most) => {
                To::Limit { resource: resource as u64, most }.put(out)
            }
            Confine::JoinCgroups(_) => To::JoinCgroups.put(out),
            Confine::MakeCache(dir) => To::MakeCache { path: &c(dir) }.put(out),
            Confine::Filter(groups) => To::Filter { program: &seccomp::program(groups) }.put(out),
            Confine::Directory(dir) => To::Directory { path: &c(dir) }.put(out),
            Confine::Environment(env) => {
                let pairs = env.iter().map(|(name, value)| [&**name, value].join(OsStr::new("=")));
                To::Environment { variables: &strings(pairs) }.put(out);
            }
        }
    }
}

fn ruleset<'w>(ruleset: &Ruleset, grants: &'w [u8]) -> wire::Ruleset<'w> {
    wire::Ruleset {
        handled: ruleset.handled(),
        scopes: ruleset.scopes(),
        grants: Steps::new(grants),
    }
}

fn strings(strings: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut list = Vec::new();
    for string in strings {
        list.extend_from_slice(string.as_ref().as_encoded_bytes());
        list.push(0);
    }
    list
}

/// No file has a NUL in its path, and none has the empty path that stands in for such a one.
fn c(path: impl AsRef<OsStr>) -> CString {
    CString::new(path.as_ref().as_encoded_bytes()).unwrap_or_default()
}
