//! Supervision: deadlines, cancellation, output caps and status, once for every backend.

mod accounts;
pub(crate) mod cap;
#[cfg(target_os = "linux")]
mod copy;
pub mod files;
mod furniture;
pub(crate) mod limit;
#[cfg(unix)]
mod mirror;
mod relay;
#[cfg(target_os = "linux")]
mod ssh;
mod start;
mod stdio;
#[cfg_attr(not(unix), path = "terminal/windows.rs")]
pub(crate) mod terminal;

use std::borrow::Cow;
use std::ffi::OsString;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until, timeout};

use self::cap::Tail;
pub(crate) use self::furniture::Furniture;
pub(crate) use self::relay::Relay;
pub(crate) use self::start::set_up;
use self::stdio::Streams;
pub(crate) use self::stdio::null;
pub use self::stdio::{Input, Output, pipe, tokio_reader, tokio_writer};
use self::terminal::PrivateTerminal;
pub use self::terminal::Terminal;
use crate::audit::Audit;
use crate::policy::Profile;
use crate::text::{show, word};
use crate::{
    Access, Backend, DenialLog, Exit, Launch, Order, Outcome, Plan, Running, Signal, SpawnError,
    Status, denial,
};
use crate::{DenialSource, Error, Flag, Limit, Remedy};

/// From SIGTERM to SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// How long a backend may take to start a command, or to confirm that a killed tree is gone.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How the system words E2BIG.
pub(crate) const TOO_LONG: &str = "Argument list too long";

/// A command and its streams.
#[derive(Debug)]
pub struct Invocation {
    /// A path, or a name to look up inside the sandbox.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// Its standard input.
    pub stdin: Input,
    /// Its standard output.
    pub stdout: Output,
    /// Its standard error.
    pub stderr: Output,
    /// The caller's hold on its terminal.
    pub terminal: Terminal,
}

impl Invocation {
    /// `plan`, which asks for the probes of a terminal too if this command is to get one.
    pub(crate) fn noted_in<'a>(&self, plan: &'a Plan) -> Cow<'a, Plan> {
        let is_terminal = |output: &Output| matches!(output, Output::File(it) if it.is_terminal());
        let mut plan = Cow::Borrowed(plan);
        if self.terminal.is_asked_for()
            || matches!(&self.stdin, Input::File(file) if file.is_terminal())
            || is_terminal(&self.stdout)
            || is_terminal(&self.stderr)
        {
            plan.to_mut().needs.inquiry.features.insert(crate::Feature::Terminal);
        }
        plan
    }
}

/// What a caller can ask of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Pass a signal on, and let the command decide.
    Signal(Signal),
    /// Stop the command and this process, if the run has a terminal.
    Suspend,
    /// Stop the command alone, or continue it, for a caller that keeps its terminal itself.
    Pause(bool),
    /// End the tree: SIGTERM, a grace, SIGKILL.
    Cancel,
}

/// Why provebox ended a run.
pub(crate) type Cause = (Status, String);
/// When the run's time is up, and how long it had.
type Deadline = Option<(Instant, Duration)>;

/// Runs `invocation` on `backend` with no regard for certificates, which is how the probes make
/// them. Everything else goes through [`Registry::run`](crate::Registry::run).
///
/// Closing `requests`, or dropping the future, ends the tree at once.
pub async fn run(
    backend: &dyn Backend,
    plan: &Plan,
    invocation: Invocation,
    requests: UnboundedReceiver<Request>,
) -> Outcome {
    let context = Context::new(None);
    run_from(context, backend, plan, invocation, requests).await
}

/// What stands around one command.
pub(crate) struct Context<'a> {
    /// It may end the run.
    pub(crate) audit: Option<&'a mut Audit>,
    /// A session's command finds its sandbox prepared.
    pub(crate) is_new_sandbox: bool,
    /// A session fills it itself, since that also sees a terminal which another process keeps.
    pub(crate) screen: Tail,
}

impl<'a> Context<'a> {
    /// For a command in a new sandbox.
    pub(crate) fn new(audit: Option<&'a mut Audit>) -> Self {
        Context { audit, is_new_sandbox: true, screen: Tail::default() }
    }
}

/// Like [`run`], in `context`.
pub(crate) async fn run_from(
    context: Context<'_>,
    backend: &dyn Backend,
    plan: &Plan,
    invocation: Invocation,
    requests: UnboundedReceiver<Request>,
) -> Outcome {
    let attempted = attempt(context, backend, plan, invocation, requests).await;
    let mut outcome = attempted.unwrap_or_else(|early| *early);
    outcome.backend = Some(backend.name().to_owned());
    outcome
}

async fn attempt(
    context: Context<'_>,
    backend: &dyn Backend,
    plan: &Plan,
    invocation: Invocation,
    mut requests: UnboundedReceiver<Request>,
) -> Result<Outcome, Box<Outcome>> {
    check_words(plan, &invocation).map_err(Outcome::from)?;
    let Invocation { program, args, stdin, stdout, stderr, terminal } = invocation;
    let is_joined = matches!(stderr, Output::Stdout);
    let early_signals = take_early_requests(&mut requests)?;
    let furniture = match context.is_new_sandbox {
        true => Furniture::make(plan).await.map_err(Outcome::from)?,
        false => Furniture::default(),
    };
    // A session and a terminal carry only streams.
    #[cfg(target_os = "linux")]
    let (stdin, _copied) = {
        let (mut stdin, mut copied) = (stdin, None);
        if context.is_new_sandbox && !terminal.is_asked_for() {
            copied = copy::replace(plan, &mut stdin).await;
        }
        (stdin, copied)
    };
    let shown = if context.is_new_sandbox { context.screen.clone() } else { Tail::default() };
    let (stdio, mut streams, private) = Streams::open(plan, stdin, stdout, stderr, terminal, shown)
        .map_err(|error| Outcome::error(format!("cannot set up the command's streams: {error}")))?;
    let plan = &*furniture.place(plan, private.as_ref());

    let began = Instant::now();
    let denials = DenialLog::default();
    let launch =
        Launch { program: program.clone(), args: args.clone(), stdio, denials: denials.clone() };
    let started = match context.is_new_sandbox {
        true => set_up(backend, plan, launch).await,
        false => start::spawn(backend, plan, launch).await,
    };
    let running = match started {
        Ok(running) => running,
        Err(error) => {
            streams.finish(async { cancelled() }).await;
            return Err(Box::new(not_started(plan, &program, error)));
        }
    };
    for signal in early_signals {
        running.send(Order::Signal(signal)).await;
    }

    let deadline = plan
        .command
        .limits
        .timeout
        .and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
    let (exit, mut cause) = supervise(
        running.as_ref(),
        deadline,
        &mut streams,
        private.as_ref(),
        context.audit,
        &mut requests,
    )
    .await;
    let elapsed = began.elapsed();
    drop(running);
    let impatience = async {
        match cause.clone() {
            Some(cause) => cause,
            // No command is left to decide what a signal means.
            None => tokio::select! {
                cause = until(deadline) => cause,
                () = async { while let Some(Request::Suspend | Request::Pause(_)) = requests.recv().await {} } => cancelled(),
            },
        }
    };
    let output = streams.finish(impatience).await;
    let abandoned = output.abandoned.is_some();
    cause = cause.or(output.abandoned);
    cause = cause.or(output.overflow.clone().map(|reason| (Status::Limit, reason)));
    cause = cause.or(output.failure.map(|reason| (Status::Error, reason)));
    let exit = exit.unwrap_or_else(|failure| {
        cause = Some((Status::Error, format!("supervision failed: {failure}")));
        Exit::default()
    });

    // If we were stopped, the backend may have kept the deadline for us.
    let overdue = deadline.map(|(_, limit)| limit).filter(|&limit| exit.wall >= Some(limit));
    cause = cause.or(overdue.map(timed_out));
    let is_believed = plan.sandbox.profile != Profile::Untrusted;
    let (limit, reached) =
        limit::reached(plan.limits(), &exit, is_believed).filter(|_| cause.is_none()).unzip();
    cause = cause.or(reached.map(|reason| (Status::Limit, reason)));

    let mut outcome = Outcome::new(Status::Ok, None);
    outcome.limit = limit.or(Some(Limit::Output));
    (outcome.started, outcome.exit_code, outcome.signal) = (true, exit.code, exit.signal);
    (outcome.stdout, outcome.stderr) = (output.stdout, output.stderr);
    outcome.truncated = output.overflow.is_some() || output.is_cut || abandoned;
    outcome.ended_processes = exit.ended_processes;
    outcome.usage.wall = exit.wall.unwrap_or(elapsed);
    (outcome.usage.cpu, outcome.usage.peak_memory) = (exit.cpu, exit.peak_memory);
    // A terminal shows much besides errors, so it is read only to explain a failure.
    let screen = Some(context.screen.take()).filter(|it| !it.is_empty() && exit.code != Some(0));
    let errors = if is_joined { &outcome.stdout } else { &outcome.stderr };
    let errors = screen.as_ref().filter(|_| errors.is_empty()).unwrap_or(errors);
    outcome.denials = denials.merge(denial::find(plan, &args, errors));
    (outcome.status, outcome.reason) = match cause {
        Some((status, reason)) => (status, Some(reason)),
        None if exit.code == Some(0) => (Status::Ok, None),
        None if outcome
            .denials
            .iter()
            .any(|it| is_believed || it.source != DenialSource::Stderr) =>
        {
            (Status::Blocked, None)
        }
        None => (Status::Nonzero, denial::advice(plan, &args, errors)),
    };
    Ok(outcome)
}

/// Waits for the tree to be gone, and ends it when there is a cause.
async fn supervise(
    running: &dyn Running,
    deadline: Deadline,
    streams: &mut Streams,
    private: Option<&PrivateTerminal>,
    audit: Option<&mut Audit>,
    requests: &mut UnboundedReceiver<Request>,
) -> (io::Result<Exit>, Option<Cause>) {
    let mut cause = None;
    // It runs beside the wait, so a backend that is slow to take an order cannot stall that.
    let enforce = async {
        let mut graceful = true;
        let mut alarm = pin!(async {
            match audit {
                Some(audit) => audit.attend(running).await,
                None => pending().await,
            }
        });
        let first = loop {
            tokio::select! {
                cause = until(deadline) => break cause,
                cause = &mut alarm => {
                    graceful = false;
                    break cause;
                }
                reason = streams.caps.overflowed() => break (Status::Limit, reason),
                request = requests.recv() => match request {
                    Some(Request::Signal(signal)) => {
                        let _ = timeout(GRACE, running.send(Order::Signal(signal))).await;
                    }
                    Some(Request::Pause(paused)) => running.pause(paused).await,
                    Some(Request::Suspend) => {
                        if let Some(private) = private {
                            private.suspend(running).await;
                        }
                    }
                    Some(Request::Cancel) | None => {
                        graceful = request.is_some();
                        break cancelled();
                    }
                },
            }
        };
        cause = Some(first);
        if graceful {
            let ask = async {
                running.send(Order::Terminate).await;
                while requests.recv().await.is_some() {}
            };
            let _ = timeout(GRACE, ask).await;
        }
        let kill = async {
            running.send(Order::Kill).await;
            pending::<()>().await;
        };
        let _ = timeout(PATIENCE, kill).await;
    };
    let follow = async {
        match private {
            Some(private) => private.follow(running).await,
            None => pending().await,
        }
    };
    let exit = tokio::select! {
        biased;
        exit = running.wait() => exit,
        never = follow => never,
        () = enforce => Err(io::Error::other("the backend did not confirm that the tree has ended")),
    };
    (exit, cause)
}

async fn until(deadline: Deadline) -> Cause {
    let Some((end, limit)) = deadline else { return pending().await };
    sleep_until(end).await;
    timed_out(limit)
}

pub(crate) fn timed_out(limit: Duration) -> Cause {
    (Status::Timeout, format!("timed out after {}", humantime::format_duration(limit)))
}

pub(crate) fn cancelled() -> Cause {
    (Status::Cancelled, "cancelled by the caller".to_owned())
}

/// The signals sent before the start. A cancel before the start means that nothing runs.
fn take_early_requests(
    requests: &mut UnboundedReceiver<Request>,
) -> Result<Vec<Signal>, Box<Outcome>> {
    let mut signals = Vec::new();
    loop {
        match requests.try_recv() {
            Ok(Request::Signal(signal)) => signals.push(signal),
            Ok(Request::Suspend | Request::Pause(_)) => {}
            Err(tokio::sync::mpsc::error::TryRecvError::Empty) => return Ok(signals),
            _ => {
                let (status, reason) = cancelled();
                return Err(Box::new(Outcome::new(status, Some(reason))));
            }
        }
    }
}

pub(crate) fn check_words(plan: &Plan, invocation: &Invocation) -> Result<(), Error> {
    [&invocation.program]
        .into_iter()
        .chain(&invocation.args)
        .try_for_each(|it| check_word(plan, it))
}

fn check_word(plan: &Plan, word: &OsString) -> Result<(), Error> {
    plan.routes().inspection.keep_out(word, || "the command line".to_owned())?;
    if word.as_encoded_bytes().contains(&0) {
        return Err(Error::invalid(format!(
            "the argument `{}` holds a NUL byte, which no command line can carry; pass it on stdin",
            show(word)
        )));
    }
    Ok(())
}

fn not_started(plan: &Plan, program: &OsString, error: SpawnError) -> Outcome {
    let name = word(program);
    let (status, exec_status, reason) = match error {
        SpawnError::NotFound => {
            let advice = grant_advice(plan, Path::new(program));
            let advice = advice.unwrap_or("check its name, PATH and its interpreter".to_owned());
            (Status::Error, Some(127), format!("{name}: not found in the sandbox; {advice}"))
        }
        SpawnError::NotExecutable(why) if why.starts_with(TOO_LONG) => {
            let advice = "put long text in a file, or pass it on stdin";
            (Status::Error, Some(126), format!("{name}: cannot be run: {why}; {advice}"))
        }
        SpawnError::NotExecutable(why) => {
            let advice = grant_advice(plan, Path::new(program));
            let advice = advice.unwrap_or("check that it is an executable file".to_owned());
            (Status::Error, Some(126), format!("{name}: cannot be run: {why}; {advice}"))
        }
        SpawnError::Unsupported(_) | SpawnError::Unavailable(_) => {
            (Status::Refused, None, format!("nothing ran: {error}"))
        }
        SpawnError::Failed(why) => {
            (Status::Error, None, format!("cannot set up the sandbox: {why}"))
        }
    };
    Outcome { exec_status, ..Outcome::new(status, Some(reason)) }
}

/// The flag to add, if `program` exists on the host and the plan hides it.
fn grant_advice(plan: &Plan, program: &Path) -> Option<String> {
    let path = plan.command.env.get(std::ffi::OsStr::new("PATH"))?;
    let dirs: Vec<_> = match program.components().count() {
        1 => std::env::split_paths(path).collect(),
        _ => vec![plan.command.cwd.clone()],
    };
    let found = dirs
        .iter()
        .map(|dir| plan.command.cwd.join(dir).join(program))
        .find(|file| file.is_file())?;
    (plan.access(&found) == Access::None)
        .then(|| format!("the policy hides it, so add {}", Remedy::new(Flag::Read, found)))
}
