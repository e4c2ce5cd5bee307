//! Sessions: one sandbox that runs many commands.
//!
//! The sandbox's only command is a small server, which starts the others as its children and carries
//! their streams over its own. So any backend can hold a session. To supervision the server is in
//! turn a backend, and each command gets the deadline, the caps and the outcome of a single run.
//!
//! Once a command has run, the server may be its puppet. So what it says is bounded, and a session
//! whose server does not confirm that a tree is gone is ended.

mod bindings;
mod command;
mod files;
mod install;
mod life;
mod link;
mod streams;
#[cfg_attr(not(unix), path = "windows.rs")]
mod terminal;
#[cfg(test)]
mod tests;
mod wire;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Mutex, Notify, watch};

use self::bindings::Bindings;
use self::command::Entrance;
pub use self::files::{Entry, FileType, Metadata};
pub(crate) use self::install::SERVERS;
use self::life::{Ending, Life};
use self::link::Link;
use crate::audit::{Audit, Checker, tell};
use crate::registry::Selection;
use crate::run::{self, Context, Furniture};
use crate::{
    Backend, DenialLog, Error, Flag, Invocation, Launch, Limit, Outcome, Overrides, Plan, Request,
    Running, Status, checkpoint, pipe,
};

/// The server, a spare monitor, a command, its monitor, and two that are starting or ending.
const FEWEST_PROCESSES: u64 = 6;

/// A sandbox that lasts. Dropping it ends all that runs there.
pub struct Session {
    shared: Arc<Shared>,
}

/// What the session's own task and its commands share.
struct Shared {
    plan: Plan,
    backend: String,
    selection: Option<Selection>,
    /// The server's executable.
    server: PathBuf,
    /// Whether the server has another system's error numbers.
    is_foreign: bool,
    link: Arc<Link>,
    /// What the proxy and the broker deny.
    denials: DenialLog,
    checker: Option<Arc<Checker>>,
    running: Weak<dyn Running>,
    bindings: Bindings,
    /// Held while a file is written, so that two contents never mix.
    writing: Mutex<()>,
    stop: Notify,
    /// Why it was stopped, if its owner did not ask for that.
    lapse: OnceLock<String>,
    /// The limit that ended it, if one did.
    limit: OnceLock<Limit>,
    /// It is set once nothing of the session is left.
    ending: watch::Sender<Option<Ending>>,
}

impl Session {
    /// Opens one on `backend` with no regard for certificates, which is how the probes make them.
    /// Everything else goes through [`Registry::open`](crate::Registry::open).
    pub async fn open(backend: &dyn Backend, plan: &Plan, server: &[u8]) -> Result<Self, Error> {
        Session::start(backend, plan, server, None, &mut None).await
    }

    /// It takes `audit` if it succeeds.
    pub(crate) async fn start(
        backend: &dyn Backend,
        plan: &Plan,
        server: &[u8],
        selection: Option<Selection>,
        audit: &mut Option<Audit>,
    ) -> Result<Self, Error> {
        if plan.limits().processes.is_some_and(|most| most < FEWEST_PROCESSES) {
            return Err(Error::invalid(format!(
                "{}: a session needs at least {FEWEST_PROCESSES}, since its server counts too",
                Flag::Processes
            )));
        }
        let server = install::server(plan, server)?;
        let furniture = Furniture::make(plan).await?;
        let plan = furniture.place(plan, None).into_owned();
        let mut servers_plan = plan.clone();
        let limits = &mut servers_plan.command.limits;
        (limits.cpu_time, limits.total_cpu_time, limits.timeout) = (None, None, None);
        let bindings =
            Bindings::of(&plan, selection.as_ref().map(|it| it.hold).unwrap_or_default());
        let denials = DenialLog::default();
        let no_streams = |error| Error::failed(format_args!("cannot make a pipe: {error}"));
        let mut patience = install::Patience::default();
        let (running, requests, answers) = loop {
            let [(stdin, requests), (answers, stdout)] =
                [pipe().map_err(no_streams)?, pipe().map_err(no_streams)?];
            let stdio = [stdin, stdout, run::null().map_err(no_streams)?];
            let launch =
                Launch { denials: denials.clone(), ..Launch::new(&server, [""; 0], stdio) };
            match run::set_up(backend, &servers_plan, launch).await {
                Ok(running) => break (Arc::from(running), requests, answers),
                Err(error) => patience.bear(error, &server).await?,
            }
        };
        let requests = crate::tokio_writer(requests).map_err(no_streams)?;
        let answers = crate::tokio_reader(answers).map_err(no_streams)?;

        let (link, outbox) = Link::new();
        let shared = Arc::new(Shared {
            backend: backend.name().to_owned(),
            is_foreign: backend.runs_images() && !cfg!(target_os = "linux"),
            checker: audit.as_mut().map(Audit::checker),
            running: Arc::downgrade(&running),
            writing: Mutex::default(),
            stop: Notify::new(),
            lapse: OnceLock::new(),
            limit: OnceLock::new(),
            ending: watch::Sender::new(None),
            plan,
            selection,
            bindings,
            server,
            link,
            denials,
        });
        let life = Life { running, audit: audit.take(), furniture, requests, answers, outbox };
        tokio::spawn(life.run(Arc::clone(&shared)));
        Ok(Session { shared })
    }

    /// The plan that it enforces.
    pub fn plan(&self) -> &Plan {
        &self.shared.plan
    }

    /// The name of its backend.
    pub fn backend(&self) -> &str {
        &self.shared.backend
    }

    /// Runs `invocation`, and obeys `requests` meanwhile.
    /// `paused` tells whether a command with a terminal is stopped.
    pub fn run(
        &self,
        overrides: &Overrides,
        invocation: Invocation,
        mut requests: UnboundedReceiver<Request>,
        paused: watch::Sender<bool>,
    ) -> impl Future<Output = Outcome> + Send + use<> {
        let (shared, plan) = (Arc::clone(&self.shared), self.plan().for_command(overrides));
        let entrance = Entrance::new(&self.shared, overrides, &invocation, paused);
        async move {
            let findings = DenialLog::default();
            let earlier =
                shared.checker.as_ref().map(|checker| checker.findings.forward_to(&findings));
            let begun = match plan {
                Ok(plan) => {
                    checkpoint::begin(&plan, &invocation, &mut requests).await.map(|it| (plan, it))
                }
                Err(error) => Err(Box::new(error.into())),
            };
            let (recording, mut outcome) = match begun {
                Ok((plan, it)) => {
                    (it, shared.supervise(&plan, entrance, invocation, requests).await)
                }
                Err(early) => (None, Outcome { backend: Some(shared.backend.clone()), ..*early }),
            };
            if let Some((checker, earlier)) = shared.checker.as_ref().zip(earlier) {
                let walk = if outcome.started { checker.walk().await } else { Ok(None) };
                tell(&mut outcome, walk, earlier, findings.to_vec());
            }
            checkpoint::end(recording, &mut outcome).await;
            crate::log::outcome(&outcome);
            outcome
        }
    }

    /// Whether a command could start now. If not, it waits for the end, and says why that came.
    pub fn verify(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let shared = Arc::clone(&self.shared);
        async move { shared.verify().await.map_err(Error::broken) }
    }

    /// Begins to end all that runs there.
    pub fn stop(&self) {
        self.shared.stop.notify_one();
    }

    /// Waits until nothing of the session is left, and says why it ended. The error is for an ending
    /// that nobody asked for, or after which something may be left.
    pub fn ended(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let shared = Arc::clone(&self.shared);
        async move {
            match shared.ending().await {
                (Status::Cancelled, _) => Ok(()),
                (_, reason) => Err(Error::broken(reason)),
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("backend", &self.backend()).finish_non_exhaustive()
    }
}

impl Shared {
    async fn verify(&self) -> Result<(), String> {
        if let Some(running) = self.running.upgrade().filter(|_| !self.link.is_closed()) {
            let Err(why) = self.bindings.mend(&self.plan, &*running).await else { return Ok(()) };
            self.lapse.get_or_init(|| why);
            self.stop.notify_one();
        }
        Err(self.ending().await.1)
    }

    async fn supervise(
        &self,
        plan: &Plan,
        entrance: Entrance,
        invocation: Invocation,
        requests: UnboundedReceiver<Request>,
    ) -> Outcome {
        if let Err(why) = self.verify().await {
            let reason = format!("nothing ran: {why}; start a new one");
            return Outcome { backend: Some(self.backend.clone()), ..Outcome::error(reason) };
        }
        let context =
            Context { audit: None, is_new_sandbox: false, screen: entrance.screen.clone() };
        let mut outcome = run::run_from(context, &entrance, plan, invocation, requests).await;
        entrance.explain(&mut outcome);
        outcome.waived = plan.waived();
        if let Some(selection) = self.selection.as_ref().filter(|_| outcome.started) {
            (outcome.enforced, outcome.gaps) = (selection.enforced.clone(), selection.gaps.clone());
        }
        outcome
    }

    async fn ending(&self) -> Ending {
        let mut endings = self.ending.subscribe();
        let ending = endings.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        ending.expect("we hold the sender")
    }
}
