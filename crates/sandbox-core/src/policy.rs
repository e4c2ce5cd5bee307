//! What the user asks for, before it meets a host.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::{Control, Error, text};

/// What a command may do.
///
/// The default lets it read the host less the usual credentials, write the current directory and
/// private temp space, and reach no network. Among path rules the deepest decides, whatever their
/// order. Relative paths start at the current directory, and `~` is the caller's home.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    pub(crate) backend: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) paths: Vec<PathRule>,
    pub(crate) network: Network,
    /// `None` passes the caller's value.
    pub(crate) env: BTreeMap<OsString, Option<OsString>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_output: Option<u64>,
    pub(crate) waived: BTreeSet<Control>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathRule {
    pub(crate) verb: Verb,
    pub(crate) path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Write,
    Protect,
    Hide,
}

impl Verb {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Verb::Read => "--read",
            Verb::Write => "--write",
            Verb::Protect => "--protect",
            Verb::Hide => "--hide",
        }
    }

    pub(crate) fn is_grant(self) -> bool {
        matches!(self, Verb::Read | Verb::Write)
    }
}

/// How much of the network a command can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Network {
    /// Nothing outside the run.
    #[default]
    None,
    /// All that the caller can reach over IP.
    Open,
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "none" => Ok(Network::None),
            "open" => Ok(Network::Open),
            _ => Err(Error::invalid(text::unknown("network mode", name, ["none", "open"]))),
        }
    }
}

impl Policy {
    /// The default policy with `dir` as its workspace.
    pub fn workspace(dir: impl Into<PathBuf>) -> Self {
        Policy::default().with_workspace(dir)
    }

    /// Moves the workspace to `dir`.
    pub fn with_workspace(mut self, dir: impl Into<PathBuf>) -> Self {
        self.workspace = Some(dir.into());
        self
    }

    /// Runs on this backend or not at all. `auto` lets the registry choose.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        self.backend = Some(name.into()).filter(|name| name != "auto");
        self
    }

    /// Runs in this container image, and so only on a backend that runs images.
    pub fn image(mut self, name: impl Into<String>) -> Self {
        self.image = Some(name.into());
        self
    }

    /// Starts the command in `dir` instead of the workspace.
    pub fn cwd(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cwd = Some(dir.into());
        self
    }

    /// Makes `path` readable. It neither gives write access nor takes it away.
    pub fn read(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Read, path.into())
    }

    /// Makes a tree or one file readable and writable.
    pub fn write(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Write, path.into())
    }

    /// Keeps `path` from being changed, moved or created, even inside a write grant. It never
    /// makes a hidden path readable.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Protect, path.into())
    }

    /// Protects `path` and keeps its content from being read.
    pub fn hide(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Hide, path.into())
    }

    /// Sets how much of the network is in reach.
    pub fn network(mut self, mode: Network) -> Self {
        self.network = mode;
        self
    }

    /// Sets one variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Some(value.into()));
        self
    }

    /// Passes one of the caller's variables, if it is set.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), None);
        self
    }

    /// Ends the run this long after the command started.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Ends the run when stdout or stderr exceeds this many bytes. Without it, captured streams
    /// are capped at 8 MiB and others not at all. A stream piped to the caller is never capped.
    pub fn max_output(mut self, bytes: u64) -> Self {
        self.max_output = Some(bytes);
        self
    }

    /// Accepts a backend that has not proved `control`. The outcome records the waiver.
    /// [`Control::Write`] cannot be waived.
    pub fn waive(mut self, control: Control) -> Self {
        self.waived.insert(control);
        self
    }

    fn rule(mut self, verb: Verb, path: PathBuf) -> Self {
        self.paths.push(PathRule { verb, path });
        self
    }
}
