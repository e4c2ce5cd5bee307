//! The server as a backend, for one command.

use std::ffi::OsStr;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::Shared;
use super::link::{Progress, Slot, lock};
use super::streams::Streams;
use super::wire::{MAX_COMMANDS, MAX_REQUEST, kind, step, whom, word};
use crate::run::cap::{Caps, Tail};
use crate::run::{Cause, GRACE, TOO_LONG, timed_out};
use crate::text::word as quoted;
use crate::{
    Access, Backend, Control, Exit, Flag, Inquiry, Invocation, Launch, Limit, Order, Outcome,
    Overrides, Plan, Running, Signal, SpawnError, Status, Survey, Unavailable,
};

/// How long a reader may take over the last output of a command that was told to end.
const LINGER: Duration = Duration::from_secs(1);

/// The way into a session, for one command.
pub(super) struct Entrance {
    shared: Arc<Shared>,
    overrides: Overrides,
    wants_terminal: bool,
    paused: watch::Sender<bool>,
    pub(super) screen: Tail,
    /// Why we ended the command, where supervision cannot know.
    cause: Arc<OnceLock<Cause>>,
}

struct Command {
    shared: Arc<Shared>,
    slot: Arc<Slot>,
    is_told_to_end: watch::Sender<bool>,
    caps: Mutex<Caps>,
    cause: Arc<OnceLock<Cause>>,
}

impl Entrance {
    pub(super) fn new(
        shared: &Arc<Shared>,
        overrides: &Overrides,
        invocation: &Invocation,
        paused: watch::Sender<bool>,
    ) -> Self {
        let (shared, overrides) = (Arc::clone(shared), overrides.clone());
        let wants_terminal = invocation.terminal.is_asked_for();
        let (screen, cause) = Default::default();
        Entrance { shared, overrides, wants_terminal, paused, screen, cause }
    }

    /// Adds to `outcome` what supervision does not know of the command's end.
    pub(super) fn explain(&self, outcome: &mut Outcome) {
        let Some((status, reason)) = self.cause.get().cloned() else { return };
        outcome.truncated |= status != Status::Timeout && outcome.started;
        match (outcome.status, &mut outcome.reason) {
            (Status::Timeout | Status::Cancelled | Status::Limit, Some(first))
                if *first != reason =>
            {
                *first += &format!("; {reason}");
            }
            _ => {
                let is_sessions = self.shared.ending.borrow().as_ref() == self.cause.get();
                outcome.limit = Some(
                    *self.shared.limit.get().filter(|_| is_sessions).unwrap_or(&Limit::Output),
                );
                (outcome.status, outcome.reason) = (status, Some(reason));
            }
        }
    }

    fn words(&self, plan: &Plan, launch: (&OsStr, &[std::ffi::OsString]), request: &mut Vec<u8>) {
        let mut add = |tag, parts: &[&OsStr]| {
            request.push(tag);
            request.extend(parts.iter().flat_map(|part| part.as_encoded_bytes()).chain(&[0]));
        };
        add(word::ARGUMENT, &[launch.0]);
        launch.1.iter().for_each(|arg| add(word::ARGUMENT, &[arg]));
        // By name each time, since an earlier command may have made it anew.
        add(word::DIRECTORY, &[plan.cwd().as_os_str()]);
        if let Some(seconds) = plan.limits().cpu_seconds() {
            add(word::CPU_TIME, &[seconds.min(i64::MAX as u64).to_string().as_ref()]);
        }
        // A waiver lets it go where the server cannot sample.
        let is_kept = plan.required().contains(&Control::LimitTotalCpu)
            || plan.rule_for("/proc").access != Access::None;
        if let Some(micros) = plan.limits().total_cpu_micros().filter(|_| is_kept) {
            add(word::TOTAL_CPU_TIME, &[micros.to_string().as_ref()]);
        }
        for name in self.overrides.env.keys() {
            match plan.command.env.get(name) {
                Some(value) => add(word::VARIABLE, &[name, "=".as_ref(), value]),
                None => add(word::VARIABLE, &[name]),
            }
        }
    }

    fn failure(&self, plan: &Plan, step: u8, number: u32) -> SpawnError {
        let error = self.shared.os_error(number);
        match (step, error.kind()) {
            (step::EXECUTE, io::ErrorKind::NotFound) => SpawnError::NotFound,
            (step::EXECUTE, _) => SpawnError::NotExecutable(error.to_string()),
            (step::DIRECTORY, _) => {
                SpawnError::Failed(format!("cannot start in {}: {error}", quoted(plan.cwd())))
            }
            _ => SpawnError::Failed(format!(
                "the session cannot start a process: {error}; end some of its others, since {} \
                 covers them all, and it takes at most {MAX_COMMANDS} commands at a time",
                Flag::Processes
            )),
        }
    }
}

#[async_trait]
impl Backend for Entrance {
    fn name(&self) -> &str {
        &self.shared.backend
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new(""))
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let Launch { program, args, stdio, denials, .. } = launch;
        let failed = |error| SpawnError::Failed(format!("cannot carry its streams: {error}"));
        let (mut streams, mut request) =
            Streams::new(stdio, self.wants_terminal).map_err(failed)?;
        let (caps, most) = (Caps::new(), plan.limits().max_output.filter(|_| !self.wants_terminal));
        streams.screen_cap = Some(caps.cap("the terminal", most, None).noting(self.screen.clone()));
        self.words(plan, (&program, &args), &mut request);
        if request.len() > MAX_REQUEST {
            let most = MAX_REQUEST >> 20;
            return Err(SpawnError::NotExecutable(format!("{TOO_LONG}, over {most} MiB")));
        }
        // What was denied between commands is nothing to this one.
        self.shared.denials.forward_to(&denials);
        let Some(slot) = self.shared.link.enter(&request, streams, self.paused.clone()) else {
            return Err(SpawnError::Failed(self.shared.ending().await.1));
        };
        let (shared, cause) = (Arc::clone(&self.shared), Arc::clone(&self.cause));
        let command = Command {
            shared,
            slot,
            cause,
            caps: caps.into(),
            is_told_to_end: watch::Sender::new(false),
        };
        lock(&command.slot.streams).feed(&command.slot.line).map_err(failed)?;

        // Supervision's deadline begins only once the command has started.
        let limit = plan.limits().timeout.unwrap_or(Duration::MAX);
        let answer = || command.progress(|progress| *progress != Progress::Asked);
        if timeout(limit.saturating_add(GRACE), answer()).await.is_err() {
            let _ = self.cause.set(timed_out(limit));
            command.slot.kill();
        }
        match answer().await {
            Progress::Failed(step, number) => Err(self.failure(plan, step, number)),
            _ => Ok(Box::new(command)),
        }
    }
}

impl Command {
    /// The kernel kills the largest process first, so its end may be reported before the session's.
    async fn look_for_the_memory_limit(&self, exit: &Exit) {
        let kill = Signal::Kill.number();
        if self.shared.plan.limits().memory.is_some()
            && (exit.signal == Some(kill) || exit.code == Some(128 + kill))
            && !*self.is_told_to_end.borrow()
            && let Ok(ending @ (Status::Limit, _)) = timeout(GRACE, self.shared.ending()).await
        {
            let _ = self.cause.set(ending);
        }
    }

    async fn progress(&self, is_enough: impl FnMut(&Progress) -> bool) -> Progress {
        self.slot.progress.subscribe().wait_for(is_enough).await.map_or(Progress::Lost, |it| *it)
    }
}

#[async_trait]
impl Running for Command {
    async fn wait(&self) -> io::Result<Exit> {
        let mut caps = self.caps.lock().await;
        let enforce_cap = async {
            let _ = self.cause.set((Status::Limit, caps.overflowed().await));
            self.send(Order::Terminate).await;
            sleep(GRACE).await;
            self.slot.kill();
            std::future::pending().await
        };
        let progress = tokio::select! {
            biased;
            never = enforce_cap => never,
            progress = self.progress(|progress| *progress != Progress::Started) => progress,
        };
        let exit = match progress {
            Progress::Ended(exit) => {
                self.look_for_the_memory_limit(&exit).await;
                exit
            }
            _ => {
                let _ = self.cause.set(self.shared.ending().await);
                Exit::signal(Signal::Kill.number())
            }
        };
        if self.shared.plan.traces() {
            // The broker's reports come on another socket. They were sent first, so this is enough.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        }
        let streams = std::mem::take(&mut *lock(&self.slot.streams));
        // With no relay between them, a stalled reader would have kept the command from ending.
        let impatience = async {
            let mut orders = self.is_told_to_end.subscribe();
            tokio::select! {
                _ = orders.wait_for(|&is_told| is_told) => {}
                _ = self.shared.ending() => {}
            }
            sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            result = streams.finish() => {
                result.map_err(|error| io::Error::other(format!("output was lost: {error}")))?;
            }
            () = impatience => {
                let _ = self.cause.set((Status::Cancelled, "nobody read the last of its output".into()));
            }
        }
        Ok(exit)
    }

    async fn send(&self, order: Order) {
        let has_ended = *self.slot.progress.borrow() != Progress::Started;
        self.is_told_to_end
            .send_modify(|is| *is |= has_ended || !matches!(order, Order::Signal(_)));
        let (whom, signal) = match order {
            _ if has_ended => return,
            Order::Signal(signal @ (Signal::Interrupt | Signal::Quit)) => {
                (whom::FOREGROUND, signal)
            }
            Order::Signal(signal) => (whom::COMMAND, signal),
            Order::Terminate => (whom::TREE, Signal::Terminate),
            Order::Kill => return self.slot.kill(),
        };
        self.slot.line.say(kind::SIGNAL, whom, signal.number() as usize);
    }

    async fn stopped(&self) {
        let _ = self.slot.paused.subscribe().wait_for(|&paused| paused).await;
    }

    async fn pause(&self, paused: bool) {
        const SIGCONT: usize = 18;
        const SIGTSTP: usize = 20;
        self.slot.paused.send_modify(|is_paused| *is_paused &= paused);
        self.slot.line.say(kind::SIGNAL, whom::GROUP, if paused { SIGTSTP } else { SIGCONT });
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.slot.kill();
    }
}

impl Shared {
    /// The error that the server means by `number`. Unix systems agree only on the oldest ones.
    pub(super) fn os_error(&self, number: u32) -> io::Error {
        match number {
            11 if self.is_foreign => io::ErrorKind::WouldBlock.into(),
            36 if self.is_foreign => io::ErrorKind::InvalidFilename.into(),
            39 if self.is_foreign => io::ErrorKind::DirectoryNotEmpty.into(),
            35.. if self.is_foreign => io::Error::other(format!("Linux's error {number}")),
            _ => io::Error::from_raw_os_error(number as i32),
        }
    }
}
