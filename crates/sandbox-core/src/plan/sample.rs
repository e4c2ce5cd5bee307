//! Plans for a made-up host, so that a backend's rendering can be tested on any OS.

use super::collapse::{Entry, collapse};
use super::profile;
use super::{CommandPart, FileKind, Link, Needs, Origin, Plan, SandboxPart};
use crate::policy::Verb;
use crate::{Network, Policy};

/// Makes a [`Plan`] for a backend's tests, with no look at the real host.
///
/// It stands for a made-up host whose workspace is `/home/u/ws` and whose one credential is `/home/u/.ssh`.
///
/// A path that ends in `/` is a directory, in `@` a link, in `?` absent, and otherwise a file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sample {
    entries: Vec<Entry>,
    links: Vec<Link>,
    network: Network,
}

impl Sample {
    /// The default policy on Linux.
    pub fn linux() -> Self {
        Sample::new(false)
    }

    /// The default policy on macOS.
    pub fn macos() -> Self {
        Sample::new(true)
    }

    fn new(macos: bool) -> Self {
        Sample { entries: profile::fixed(true, macos), links: Vec::new(), network: Network::None }
            .add(Verb::Write, "/home/u/ws/", Origin::Workspace)
            .add(Verb::Hide, "/home/u/.ssh/", Origin::Credential)
    }

    /// Adds one rule of each kind, nested in the ways that backends find hard.
    #[doc(hidden)]
    pub fn intricate(self) -> Self {
        self.read("/tmp/in/data")
            .write("/srv/log")
            .protect("/home/u/ws/a/b/keep")
            .hide("/home/u/ws/secrets/")
            .read("/home/u/ws/secrets/public/key")
            .hide("/srv/private/")
            .write("/srv/private/out/")
    }

    /// Adds a read rule.
    pub fn read(self, path: &str) -> Self {
        self.add(Verb::Read, path, Origin::User)
    }

    /// Adds a write rule.
    pub fn write(self, path: &str) -> Self {
        self.add(Verb::Write, path, Origin::User)
    }

    /// Adds a protect rule.
    pub fn protect(self, path: &str) -> Self {
        self.add(Verb::Protect, path, Origin::User)
    }

    /// Adds a hide rule.
    pub fn hide(self, path: &str) -> Self {
        self.add(Verb::Hide, path, Origin::User)
    }

    /// Adds a link that a grant goes through.
    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.links.push(Link { path: path.into(), target: target.into() });
        self
    }

    /// Sets the network mode.
    pub fn network(self, network: Network) -> Self {
        Sample { network, ..self }
    }

    /// The plan.
    pub fn plan(self) -> Plan {
        let sandbox = SandboxPart {
            workspace: "/home/u/ws".into(),
            rules: collapse(self.entries),
            links: self.links,
            network: self.network,
            ..SandboxPart::default()
        };
        let env = [("PATH".into(), "/usr/bin:/bin".into())].into();
        let command = CommandPart { cwd: sandbox.workspace.clone(), env, ..CommandPart::default() };
        let mut plan = Plan { sandbox: sandbox.into(), needs: Needs::default(), command };
        plan.needs = Needs::of(&plan, &Policy::default(), false);
        plan
    }

    fn add(mut self, verb: Verb, path: &str, origin: Origin) -> Self {
        let marks = [('/', FileKind::Directory), ('@', FileKind::Link), ('?', FileKind::Absent)];
        let marked = marks.iter().find_map(|&(mark, kind)| Some((path.strip_suffix(mark)?, kind)));
        let (path, kind) = marked.unwrap_or((path, FileKind::File));
        let path = if path.is_empty() { "/" } else { path };
        self.entries.push(Entry::new(verb, origin, path, kind));
        self
    }
}
