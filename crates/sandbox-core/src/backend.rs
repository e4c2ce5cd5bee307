//! What a way of confining commands must provide.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Control, DenialLog, Feature, Plan};

/// One way of confining a command.
///
/// Nothing that a backend says is trusted: it is selected only after the escape probes, run
/// through [`spawn`](Backend::spawn), have confirmed its claims on this host.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// The name that selects it, such as `landlock`.
    fn name(&self) -> &str;

    /// Whether it runs commands in a container image. That changes the file system, so such a
    /// backend is chosen only by name, when an image is named, or when no other is available.
    fn runs_images(&self) -> bool {
        false
    }

    /// What it claims on this host. This is called before every run, so it must be cheap; a fault
    /// that only starting a command reveals belongs in [`SpawnError::Unavailable`].
    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable>;

    /// How it would enforce `plan`, for a person to read.
    fn describe(&self, plan: &Plan) -> String;

    /// Starts the command under `plan`, and returns once its program is executing.
    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError>;
}

/// A command that has started. Dropping it must end the whole tree.
#[async_trait]
pub trait Running: Send + Sync {
    /// Waits until the command has ended, then ends what it left running, and returns when
    /// nothing is left. It is called once. An error says why that could not be confirmed.
    async fn wait(&self) -> io::Result<Exit>;

    /// Carries out `order` while [`wait`](Running::wait) is pending. After the command has ended
    /// it does nothing.
    async fn send(&self, order: Order);

    /// For a run with a [terminal](Plan::terminal): returns when the command is stopped, and at
    /// once if it is already. Without this, Ctrl-Z does not suspend the caller.
    async fn stopped(&self) {
        std::future::pending().await
    }

    /// For such a run: sends the command's process group SIGTSTP if `paused`, and otherwise SIGCONT.
    async fn pause(&self, paused: bool) {
        let _ = paused;
    }

    /// For a session: from now on, reports also the denials that it has reported before.
    #[doc(hidden)]
    async fn forget_denials(&self) {}

    /// Mounts `path` with `access` again, if the host has replaced the file that was there. Returns
    /// whether it is held now.
    #[doc(hidden)]
    async fn guard_again(&self, _path: &Path, _access: crate::Access) -> bool {
        false
    }
}

/// The part of a request that can change what a backend offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inquiry {
    /// The container image that the policy names.
    pub image: Option<String>,
    /// The [limits](Control::LIMITS) that matter. If there is none, a survey need not find out
    /// which of them the host can give.
    pub limits: BTreeSet<Control>,
    /// Which of the [openings](Control::OPENINGS) matter.
    #[doc(hidden)]
    pub openings: BTreeSet<Control>,
    /// What the run uses that has probes of its own.
    #[doc(hidden)]
    pub features: BTreeSet<Feature>,
    /// Whether [`Control::Session`] matters.
    #[doc(hidden)]
    pub session: bool,
}

impl Inquiry {
    /// One for which every control matters.
    #[doc(hidden)]
    pub fn of_everything() -> Self {
        let [limits, openings] =
            [Control::LIMITS, Control::OPENINGS].map(|all| all.iter().copied().collect());
        Inquiry { image: None, limits, openings, features: Feature::ALL.into(), session: true }
    }
}

/// What a backend claims on one host.
#[derive(Clone, Debug)]
#[must_use]
pub struct Survey {
    pub(crate) fingerprint: String,
    pub(crate) means: String,
    pub(crate) claims: BTreeSet<Control>,
    pub(crate) lacks: BTreeMap<Control, String>,
    pub(crate) caveats: BTreeMap<Control, String>,
    pub(crate) holds_absent_guards: bool,
}

impl Survey {
    /// A survey with no claims. `fingerprint` must change whenever something that the backend
    /// relies on does, such as a program's version or a kernel setting: certificates are kept
    /// under it.
    pub fn new(fingerprint: impl Into<String>) -> Self {
        Survey {
            fingerprint: fingerprint.into(),
            means: String::new(),
            claims: BTreeSet::new(),
            lacks: BTreeMap::new(),
            caveats: BTreeMap::new(),
            holds_absent_guards: false,
        }
    }

    /// Claims `controls`.
    pub fn claim(mut self, controls: impl IntoIterator<Item = Control>) -> Self {
        self.claims.extend(controls);
        self
    }

    /// Does not claim `control`, and says why and what would help.
    pub fn lack(mut self, control: Control, why: impl Into<String>) -> Self {
        self.claims.remove(&control);
        self.lacks.insert(control, why.into());
        self
    }

    /// Admits a hole in `control` that no probe looks for. If the probes pass, it is then partial
    /// instead of proved, and outcomes list `hole` as a gap.
    pub fn caveat(mut self, control: Control, hole: impl Into<String>) -> Self {
        self.caveats.insert(control, hole.into());
        self
    }

    /// Names the mechanism behind the limits, such as a cgroup path. When it changes, only the limits
    /// are probed again.
    #[doc(hidden)]
    pub fn limiting_by(mut self, means: impl Into<String>) -> Self {
        self.means = means.into();
        self
    }

    /// Says that [`Control::ProtectAbsent`], where it is proved, holds for plans that do not require
    /// it too.
    #[doc(hidden)]
    pub fn holding_absent_guards(self) -> Self {
        Survey { holds_absent_guards: true, ..self }
    }

    /// Whether `control` is claimed.
    pub fn claims(&self, control: Control) -> bool {
        self.claims.contains(&control)
    }
}

/// Why a backend cannot be used on this host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}; {remedy}")]
#[non_exhaustive]
pub struct Unavailable {
    /// What is wrong.
    pub cause: String,
    /// What the user can do about it.
    pub remedy: String,
}

impl Unavailable {
    /// Both parts are clauses with no full stop.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Unavailable { cause: cause.into(), remedy: remedy.into() }
    }
}

/// The command to start. Its directory and environment are in the [`Plan`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Launch {
    /// A path, or a name to look up on the plan's `PATH` inside the sandbox.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// Its stdin, stdout and stderr. Each is a pipe, a socket, the plan's terminal, the null
    /// device, or a file that the plan lets it write. Keep no copy open once the command has ended.
    pub stdio: [File; 3],
    /// Where to report what the command is denied, if the backend can see that.
    pub denials: DenialLog,
}

impl Launch {
    /// One for a backend's own tests, with a new log of denials.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        stdio: [File; 3],
    ) -> Self {
        let (program, args) = (program.into(), args.into_iter().map(Into::into).collect());
        Launch { program, args, stdio, denials: DenialLog::default() }
    }
}

/// Why a command did not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// The program does not exist inside the sandbox.
    #[error("not found")]
    NotFound,
    /// The program exists but cannot be executed.
    #[error("{0}")]
    NotExecutable(String),
    /// The backend cannot enforce or carry some part of this request, which the text names.
    #[error("{0}")]
    Unsupported(String),
    /// The backend cannot start any command on this host, and trying again will not help.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// Setting up failed this time.
    #[error("{0}")]
    Failed(String),
}

/// What supervision asks of a running command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Deliver a signal: `Interrupt` and `Quit` to the command's process group, as a terminal
    /// would, and the others to the command alone.
    Signal(Signal),
    /// Ask the whole tree to end, with SIGTERM.
    Terminate,
    /// End the whole tree now.
    Kill,
}

/// A signal that a caller can send to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGHUP.
    Hangup,
    /// SIGINT.
    Interrupt,
    /// SIGQUIT.
    Quit,
    /// SIGKILL.
    Kill,
    /// SIGTERM.
    Terminate,
}

impl Signal {
    /// The one with this [number](Signal::number).
    #[doc(hidden)]
    pub fn from_number(number: i32) -> Option<Self> {
        let all =
            [Signal::Hangup, Signal::Interrupt, Signal::Quit, Signal::Kill, Signal::Terminate];
        all.into_iter().find(|signal| signal.number() == number)
    }

    /// Its number, which is the same on every Unix.
    pub fn number(self) -> i32 {
        match self {
            Signal::Hangup => 1,
            Signal::Interrupt => 2,
            Signal::Quit => 3,
            Signal::Kill => 9,
            Signal::Terminate => 15,
        }
    }
}

/// How a command ended, and what its tree used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// From the program's start to its end, if the backend measures that itself.
    pub wall: Option<Duration>,
    /// User and system time of the whole tree.
    pub cpu: Option<Duration>,
    /// Peak resident memory, in bytes.
    pub peak_memory: Option<u64>,
    /// Whether some of the tree was killed for passing the limit on memory.
    pub out_of_memory: bool,
    /// Whether it was killed for passing a sampled limit on processes.
    pub(crate) too_many_processes: bool,
    /// How many other processes were still running when the command ended, and were killed.
    pub ended_processes: u64,
}

impl Exit {
    /// The command exited with `code`.
    pub fn code(code: i32) -> Self {
        Exit { code: Some(code), ..Exit::default() }
    }

    /// Signal `number` ended the command.
    pub fn signal(number: i32) -> Self {
        Exit { signal: Some(number), ..Exit::default() }
    }

    /// A wait status, above which the init or a session's server has put what it found by sampling.
    #[doc(hidden)]
    pub fn from_status(status: u32) -> Self {
        let exit = match status as i32 & 0x7f {
            0 => Exit::code(status as i32 >> 8 & 0xff),
            signal => Exit::signal(signal),
        };
        let [out_of_memory, too_many_processes] = [16, 17].map(|bit| status >> bit & 1 != 0);
        Exit { out_of_memory, too_many_processes, ..exit }
    }
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(number) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Exit::signal(number);
        }
        Exit { code: status.code(), ..Exit::default() }
    }
}
