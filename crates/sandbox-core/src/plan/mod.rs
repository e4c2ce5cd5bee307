//! A policy resolved against one host.

mod agent;
mod checks;
mod collapse;
mod credentials;
mod crippling;
mod environment;
mod git;
mod glob;
mod inspection;
mod locate;
mod needs;
mod network;
mod parts;
mod profile;
mod program;
mod realpath;
mod resolve;
mod sample;
mod stores;
#[cfg(all(test, unix))]
mod tests;
mod untrusted;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub(crate) use agent::Caches;
pub use environment::passed as passed_variables;
pub(crate) use glob::check as check_glob;
pub use glob::covers as glob_covers;
pub use inspection::{Inspection, Roots, TRUST_VARIABLES};
pub use network::{Routes, Upstream};
pub use parts::Overrides;
pub(crate) use parts::{CommandPart, Guards, Needs, SandboxPart};
pub use realpath::follow;
pub(crate) use realpath::{canonical, real_path};
pub(crate) use resolve::resolve_unchecked;
#[cfg(unix)]
pub(crate) use resolve::workspace;
pub use resolve::{resolve, resolve_for};
pub use sample::Sample;
#[cfg(unix)]
pub(crate) use stores::{Store, Way};
pub(crate) use untrusted::is_secret_value;

use crate::{Control, Limits, Network, paths};

/// A policy resolved once against the host: real paths, collapsed rules, the final environment.
///
/// [`Plan::access`] is the reference for what a command may do with a path. A backend may show
/// less than the rule of [`Origin::Default`] allows, and never more than any rule does.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) sandbox: Arc<SandboxPart>,
    pub(crate) needs: Needs,
    pub(crate) command: CommandPart,
}

/// What a command may do with a path. There will be no other kind, so a backend can match on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Neither read its content nor change it.
    None,
    /// Read and execute it.
    Read,
    /// Read, execute and change it.
    Write,
}

/// The access to a path and all beneath it, down to the next rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// An absolute path with no link among its directories.
    pub path: PathBuf,
    /// What the command may do there.
    pub access: Access,
    /// What was at the path when the plan was made.
    pub kind: FileKind,
    /// Why the rule exists.
    pub origin: Origin,
    /// Whether it withholds something inside a write grant. Then neither the path nor any
    /// directory that leads to it may be moved or removed.
    pub guard: bool,
    /// The policy file that the rule is written in.
    pub(crate) file: Option<Arc<Path>>,
}

/// What a rule's path names. There will be no other kind, so a backend can match on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A directory.
    Directory,
    /// A regular file, device, socket or FIFO.
    File,
    /// A symbolic link that leads to a guarded path, and so must not be replaced.
    Link,
    /// Nothing yet.
    Absent,
}

/// Why a rule exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The profile's rule for `/`.
    Default,
    /// Part of every sandbox: `/proc`, `/dev` with its harmless devices, and `/tmp`. Where the
    /// access is [`Access::None`], a backend may put a private directory in the host's place.
    System,
    /// The workspace.
    Workspace,
    /// A place where credentials are usually kept.
    Credential,
    /// The system's programs, libraries and settings, for a profile that reads only what is
    /// declared.
    Runtime,
    /// The installation of the program to run, or of its interpreter.
    Program,
    /// A git directory of the workspace, or what tells git to run something.
    Git,
    /// Where temp files are kept from run to run.
    Scratch,
    /// provebox's own state and the files that configure the run, which no command may change. Those
    /// that hold a secret are hidden too.
    State,
    /// The user named the path.
    User,
    /// Settings from which an editor, a shell or an agent runs code outside the sandbox.
    Editor,
    /// The workspace's own caches, or a store of the host's that they link into.
    Cache,
}

/// A symbolic link that a granted path goes through. A backend that builds its own view of the
/// file system makes it again there, so that the path works as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Link {
    /// Where the link is.
    pub path: PathBuf,
    /// Its text.
    pub target: PathBuf,
}

impl Plan {
    /// What the command may do with `path`, after following links on the host as they are now. A
    /// relative path starts at [`cwd`](Plan::cwd).
    pub fn access(&self, path: impl AsRef<Path>) -> Access {
        self.rule_for(real_path(&self.command.cwd.join(path)).path).access
    }

    /// The deepest rule at or above the real, absolute `path`. It does not look at the host.
    pub fn rule_for(&self, path: impl AsRef<Path>) -> &Rule {
        rule_for(&self.sandbox.rules, path.as_ref())
    }

    /// All rules, each after those above it. The first is for `/`.
    pub fn rules(&self) -> &[Rule] {
        &self.sandbox.rules
    }

    /// The writable directories that lead to an existing guard. Their content may change, but
    /// moving one would take the guarded path away with it.
    pub fn pinned(&self) -> BTreeSet<&Path> {
        let guards =
            self.sandbox.rules.iter().filter(|rule| rule.guard && rule.kind != FileKind::Absent);
        let movable = |dir: &&Path| {
            let rule = self.rule_for(dir);
            rule.access == Access::Write && rule.path != *dir
        };
        guards.flat_map(|rule| rule.path.ancestors().skip(1)).filter(movable).collect()
    }

    /// Whether a path that is hidden by name lies at or beneath `dir`, or above it.
    #[doc(hidden)]
    pub fn is_near_a_secret(&self, dir: &Path) -> bool {
        paths::deepest(&self.sandbox.guards.secrets, |it| it, dir).is_some()
            || !paths::beneath(&self.sandbox.guards.secrets, |it| it, dir).is_empty()
    }

    /// The links that granted paths go through.
    pub fn links(&self) -> &[Link] {
        &self.sandbox.links
    }

    /// The container image to run in, if the policy names one.
    pub fn image(&self) -> Option<&str> {
        self.needs.inquiry.image.as_deref()
    }

    /// A directory of this user's that no command can write, where a backend may cache things.
    #[doc(hidden)]
    pub fn state_dir(&self) -> Option<&Path> {
        self.sandbox.state_dir.as_deref()
    }

    /// The private terminal that was made for this run, if one of its streams is that. A backend
    /// makes it the command's controlling terminal, with the command in the foreground.
    pub fn terminal(&self) -> Option<&Path> {
        self.command.terminal.as_deref()
    }

    /// Readable files, each with a file of the host's to show in its place if the backend can.
    #[doc(hidden)]
    pub fn stand_ins(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.command.stand_ins.iter().map(|(path, source)| (path.as_path(), source.as_path()))
    }

    /// Where the command's environment says that its tools are installed.
    #[doc(hidden)]
    pub fn toolchains(&self) -> Vec<PathBuf> {
        environment::toolchains(&self.command.env)
    }

    /// The workspace's real path.
    pub fn workspace(&self) -> &Path {
        &self.sandbox.workspace
    }

    /// The real path of the directory that the command starts in.
    pub fn cwd(&self) -> &Path {
        &self.command.cwd
    }

    /// How much of the network is in reach.
    pub fn network(&self) -> Network {
        self.sandbox.network
    }

    /// The command's whole environment, given the private directory `temp` that the backend
    /// provides, as the command will see it.
    pub fn environment(&self, temp: &Path) -> BTreeMap<OsString, OsString> {
        let is_writable = |dir: &Path| self.rule_for(dir).access == Access::Write;
        let tmp = Path::new("/tmp");
        let has_tmp = temp == tmp || is_writable(tmp) || is_writable(Path::new("/private/tmp"));
        let temp = self.sandbox.scratch.as_deref().unwrap_or(temp);
        let mut env =
            environment::with_temp(self.command.env.clone(), temp, !self.sandbox.profile.is_open());
        if !has_tmp {
            environment::avoid_tmp(&mut env, temp);
        }
        if let Some(Caches { dir, stores }) = &self.sandbox.caches {
            env.extend(stores.iter().map(|(it, _)| (it.variable.into(), dir.join(it.dir).into())));
        }
        if self.sandbox.moves_npm_cache {
            environment::move_npm_cache(&mut env);
        }
        env
    }

    /// The directory that keeps temp files from run to run. It has a rule of its own, and
    /// [`environment`](Plan::environment) names it in the place of the backend's.
    pub fn scratch(&self) -> Option<&Path> {
        self.sandbox.scratch.as_deref()
    }

    /// What the run may use.
    pub fn limits(&self) -> &Limits {
        &self.command.limits
    }

    /// The bytes that a temp directory in memory may hold, if that is bounded.
    #[doc(hidden)]
    pub fn temp_size(&self) -> Option<u64> {
        (self.sandbox.profile == crate::policy::Profile::Untrusted).then_some(untrusted::TEMP_SIZE)
    }

    /// Whether denials are to be seen exactly, even those that the command swallows.
    pub fn traces(&self) -> bool {
        self.sandbox.trace
    }

    /// Whether the workspace is recorded before and after the command.
    #[doc(hidden)]
    pub fn makes_checkpoints(&self) -> bool {
        self.command.checkpoint
    }

    /// What resolving left out and why, such as a policy file's grant on a path that is not there.
    pub fn notes(&self) -> &[String] {
        &self.sandbox.notes
    }

    /// This plan with each path put through `place`, for a sandbox that names paths otherwise.
    #[doc(hidden)]
    pub fn relocated<E>(&self, place: impl Fn(&Path) -> Result<PathBuf, E>) -> Result<Plan, E> {
        let mut plan = self.clone();
        let sandbox = Arc::make_mut(&mut plan.sandbox);
        let rules = sandbox.rules.iter_mut().map(|rule| &mut rule.path);
        let links = sandbox.links.iter_mut().flat_map(|link| [&mut link.path, &mut link.target]);
        let places =
            [&mut sandbox.workspace, &mut plan.command.cwd].into_iter().chain(&mut sandbox.scratch);
        for path in rules.chain(links).chain(places) {
            *path = paths::plain(&place(path)?).into_owned();
        }
        sandbox.rules.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }

    /// This plan as it applies inside an image, where what no rule names is the image's own.
    #[doc(hidden)]
    pub fn with_readable_root(&self) -> Plan {
        let mut plan = self.clone();
        let root = &mut Arc::make_mut(&mut plan.sandbox).rules[0];
        root.access = root.access.max(Access::Read);
        plan
    }

    /// The controls that a backend must have proved to run this plan.
    pub fn required(&self) -> &BTreeSet<Control> {
        &self.needs.required
    }

    /// The guards of the profile whose paths do not exist. They require no control: what a command
    /// makes there is set aside or reported.
    pub(crate) fn watched(&self) -> impl Iterator<Item = &Rule> {
        let absent = |rule: &&Rule| rule.guard && rule.kind == FileKind::Absent;
        self.sandbox.rules.iter().filter(absent).filter(|rule| rule.origin != Origin::User)
    }

    /// Whether `rule` hides a credential that a backend may leave readable, with a gap.
    pub(crate) fn is_optional(&self, rule: &Rule) -> bool {
        rule.origin == Origin::Credential
            && self.sandbox.guards.more_credentials.contains(&rule.path)
    }

    /// Whether only the `protect` control stands between the command and provebox's own state.
    pub(crate) fn exposes_state(&self) -> bool {
        self.sandbox.guards.state.iter().any(|path| self.rule_for(path).guard)
    }

    /// The first file of a secret that lies inside a write grant.
    pub(crate) fn exposed_secret(&self) -> Option<&Path> {
        let is_one =
            |it: &&Rule| it.guard && it.origin == Origin::State && it.access == Access::None;
        let rules = self.sandbox.guards.state.iter().map(|path| self.rule_for(path));
        rules
            .filter(|_| !self.routes().inspection.secrets.is_empty())
            .find(is_one)
            .map(|it| &*it.path)
    }
}

fn rule_for<'a>(rules: &'a [Rule], path: &Path) -> &'a Rule {
    paths::deepest(rules, |rule| &rule.path, &paths::plain(path)).unwrap_or(&rules[0])
}
