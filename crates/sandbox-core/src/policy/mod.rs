//! What the user asks for, before it meets a host.

mod file;
mod limits;
mod network;
mod packed;
mod paths;
mod profile;
mod secret;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) use self::file::Site;
pub use self::file::{PolicyText, Source};
pub use self::limits::Limits;
pub use self::network::Network;
pub(crate) use self::network::Openings;
pub(crate) use self::paths::{Form, PathRule, Place, Verb};
pub(crate) use self::profile::Profile;
pub use self::secret::Secret;
pub(crate) use self::secret::Supply;
use crate::Control;

/// What a command may do.
///
/// The default lets it read the host less the usual credentials, write the current directory and
/// private temp space, and reach no network. Among path rules the deepest decides, whatever their
/// order. Relative paths start at the current directory, and `~` is the caller's home.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    /// The built-in profile that it rests on, if one was named.
    pub(crate) profile: Option<Profile>,
    /// The absolute paths of the files that it was read from.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) backend: Option<String>,
    /// Where a file names the backend. Only the registry can tell whether there is one so called.
    pub(crate) backend_site: Option<Site>,
    pub(crate) image: Option<String>,
    pub(crate) workspace: Option<Place>,
    pub(crate) cwd: Option<Place>,
    pub(crate) scratch: Option<Place>,
    pub(crate) paths: Vec<PathRule>,
    pub(crate) network: Option<Network>,
    pub(crate) openings: Openings,
    pub(crate) judge: Option<crate::hosts::Judge>,
    pub(crate) env: BTreeMap<OsString, Variable>,
    pub(crate) limits: Limits,
    pub(crate) waived: BTreeSet<Control>,
    pub(crate) required: BTreeSet<Control>,
    pub(crate) trace: Option<bool>,
    pub(crate) checkpoint: Option<bool>,
}

/// What a policy says of one variable.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) enum Variable {
    Pass,
    Set(OsString),
    Unset,
}

impl Policy {
    /// The default policy with `dir` as its workspace.
    pub fn workspace(dir: impl Into<PathBuf>) -> Self {
        Policy::default().with_workspace(dir)
    }

    /// A digest that is the same in whatever order the rules were given. It covers the values that
    /// secrets take from this process's variables.
    #[doc(hidden)]
    pub fn digest(&self) -> String {
        let mut sorted = self.clone();
        let Openings { allow_hosts, deny_hosts, allow_http, allow_sockets, secrets, .. } =
            &mut sorted.openings;
        [allow_hosts, deny_hosts, allow_http].into_iter().for_each(|list| list.sort());
        allow_sockets.sort_by(|a, b| a.path.cmp(&b.path));
        let variables = secrets.values().filter_map(Secret::variable);
        let values = Vec::from_iter(variables.map(std::env::var_os));
        sorted.paths.sort_by_cached_key(|rule| format!("{rule:?}"));
        blake3::hash(format!("{sorted:?} {values:?}").as_bytes()).to_string()
    }

    /// Moves the workspace to `dir`.
    pub fn with_workspace(mut self, dir: impl Into<PathBuf>) -> Self {
        self.workspace = Some(Place::given(dir));
        self
    }

    /// Runs on this backend or not at all. `auto` lets the registry choose.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        (self.backend, self.backend_site) = (Some(name.into()), None);
        self
    }

    /// Runs in this container image, and so only on a backend that runs images.
    pub fn image(mut self, name: impl Into<String>) -> Self {
        self.image = Some(name.into());
        self
    }

    /// Starts the command in `dir` instead of the workspace.
    pub fn cwd(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cwd = Some(Place::given(dir));
        self
    }

    /// Keeps temp files and caches in `dir` from run to run. It is made if it is missing.
    pub fn scratch(mut self, dir: impl Into<PathBuf>) -> Self {
        self.scratch = Some(Place::given(dir));
        self
    }

    /// Sets one variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Variable::Set(value.into()));
        self
    }

    /// Passes one of the caller's variables, if it is set.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Variable::Pass);
        self
    }

    /// Withholds a variable that the profile would pass, such as `USER`.
    pub fn unset_env(mut self, name: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Variable::Unset);
        self
    }

    /// Accepts a backend that has not proved `control`. The outcome records the waiver.
    /// [`Control::Write`] cannot be waived.
    pub fn waive(mut self, control: Control) -> Self {
        self.waived.insert(control);
        self
    }

    /// Runs nothing unless `control` is enforced in full, even where the rules alone would accept a
    /// [gap](crate::Gap) in it.
    pub fn require(mut self, control: Control) -> Self {
        self.required.insert(control);
        self
    }

    /// Sees denied writes and connections exactly, even those that the command swallows.
    pub fn trace(mut self) -> Self {
        self.trace = Some(true);
        self
    }

    /// Records the workspace before and after each command, so that its outcome lists what
    /// [changed](crate::Outcome::changes), and that can be shown as a patch or taken back.
    pub fn checkpoint(mut self) -> Self {
        self.checkpoint = Some(true);
        self
    }

    /// As `trace` in a file, where `false` overrides what the file extends.
    #[doc(hidden)]
    pub fn with_trace(self, trace: bool) -> Self {
        Policy { trace: Some(trace), ..self }
    }

    /// The same for `checkpoint`.
    #[doc(hidden)]
    pub fn with_checkpoint(self, checkpoint: bool) -> Self {
        Policy { checkpoint: Some(checkpoint), ..self }
    }

    /// This policy as an extension of `base`. Lists are joined, and of single values its own wins.
    fn over(self, mut base: Policy) -> Policy {
        let farthest = self.paths.iter().map(|rule| rule.distance).max().unwrap_or(0);
        for rule in &mut base.paths {
            rule.distance = rule.distance.saturating_add(farthest).saturating_add(1);
        }
        base.paths.extend(self.paths);
        base.files.extend(self.files);
        base.env.extend(self.env);
        base.waived.extend(self.waived);
        base.required.extend(self.required);
        Policy {
            profile: self.profile.or(base.profile),
            backend_site: if self.backend.is_some() {
                self.backend_site
            } else {
                base.backend_site
            },
            backend: self.backend.or(base.backend),
            image: self.image.or(base.image),
            workspace: self.workspace.or(base.workspace),
            cwd: self.cwd.or(base.cwd),
            scratch: self.scratch.or(base.scratch),
            network: self.network.or(base.network),
            openings: self.openings.with(base.openings),
            judge: self.judge.or(base.judge),
            limits: self.limits.or(base.limits),
            trace: self.trace.or(base.trace),
            checkpoint: self.checkpoint.or(base.checkpoint),
            files: base.files,
            paths: base.paths,
            env: base.env,
            waived: base.waived,
            required: base.required,
        }
    }
}
