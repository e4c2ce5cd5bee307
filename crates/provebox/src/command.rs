//! Building one command.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use provebox_core::{
    Backend, Error, Explanation, Invocation, Outcome, Output, Overrides, Plan, Sample, Terminal,
};
use tokio::sync::watch;

use crate::child::{Pipes, Run};
use crate::session::Entrance;
use crate::{Child, Sandbox, Stdio, blocking};

/// A command to run in a [`Sandbox`] or a [`Session`](crate::Session), built like `tokio::process::Command`.
///
/// Dropping one of its futures, or its [`Child`], ends the command's whole tree.
#[derive(Clone, Debug)]
pub struct Command {
    sandbox: Sandbox,
    session: Option<Entrance>,
    /// It hears when a session's command stops and goes on.
    paused: Option<watch::Sender<bool>>,
    program: OsString,
    args: Vec<OsString>,
    overrides: Overrides,
    stdio: [Option<Stdio>; 3],
    merges_stderr: bool,
    terminal: Option<(u16, u16)>,
}

/// What the streams that were not set are connected to.
#[derive(Clone, Copy)]
pub(crate) enum Defaults {
    Capture,
    Inherit,
}

impl Command {
    pub(crate) fn new(sandbox: Sandbox, session: Option<Entrance>, program: OsString) -> Self {
        let overrides = Overrides { program: Some(program.clone()), ..Overrides::default() };
        Command {
            sandbox,
            session,
            paused: None,
            program,
            overrides,
            args: Vec::new(),
            stdio: [None, None, None],
            merges_stderr: false,
            terminal: None,
        }
    }

    /// Adds an argument. No shell ever sees it.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable for this command.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.envs([(name, value)])
    }

    /// Sets variables for this command.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.overrides.env.insert(name.as_ref().into(), Some(value.as_ref().into()));
        }
        self
    }

    /// Withholds a variable from this command, as [`Policy::unset_env`](crate::Policy::unset_env) does.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.overrides.env.insert(name.as_ref().into(), None);
        self
    }

    /// Starts this command in `dir`. In a session, a relative one starts where its commands do.
    pub fn current_dir(&mut self, dir: impl Into<PathBuf>) -> &mut Self {
        self.overrides.cwd = Some(dir.into());
        self
    }

    /// Ends this command `limit` after it started, in place of the policy's timeout.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.overrides.limits.timeout = Some(limit);
        self
    }

    /// Like [`Policy::max_output`](crate::Policy::max_output), for this command.
    pub fn max_output(&mut self, bytes: u64) -> &mut Self {
        self.overrides.limits.max_output = Some(bytes);
        self
    }

    /// Like [`Policy::keep_output`](crate::Policy::keep_output), for this command.
    pub fn keep_output(&mut self, bytes: u64) -> &mut Self {
        self.overrides.limits.keep_output = Some(bytes);
        self
    }

    /// Gives this command a [checkpoint](crate::Policy::checkpoint) or none, whatever the policy says.
    pub fn checkpoint(&mut self, is_on: bool) -> &mut Self {
        self.overrides.checkpoint = Some(is_on);
        self
    }

    /// Has `tell` told the percentage that a slow checkpoint has reached, and `None` when that is over.
    #[doc(hidden)]
    pub fn on_progress(&mut self, tell: impl Fn(Option<u8>) + Send + Sync + 'static) -> &mut Self {
        self.overrides.progress = Some(provebox_core::Progress(std::sync::Arc::new(tell)));
        self
    }

    /// Connects standard input.
    pub fn stdin(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.stdio[0] = Some(stdio.into());
        self
    }

    /// Connects standard output.
    pub fn stdout(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.stdio[1] = Some(stdio.into());
        self
    }

    /// Connects standard error. Denials are read from it only if it is captured.
    pub fn stderr(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.stdio[2] = Some(stdio.into());
        self
    }

    /// Sends standard error wherever standard output goes, in the order in which the two are written.
    #[doc(hidden)]
    pub fn merge_stderr(&mut self) -> &mut Self {
        (self.merges_stderr, self.stdio[2]) = (true, None);
        self
    }

    /// Gives it a terminal of this size, for a program that prompts, draws or colours its output.
    ///
    /// What stdin holds is typed at the terminal, and its end is Ctrl-D. What the terminal shows
    /// goes to stdout, and so do the errors unless [`stderr`](Command::stderr) is set.
    ///
    /// ```
    /// # use provebox::{Policy, Sandbox, Stdio};
    /// # async fn example() {
    /// let mut repl = Sandbox::new(Policy::workspace(".")).command("python3");
    /// let child = repl.terminal(24, 80).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    /// child.handle().resize(40, 120);
    /// # }
    /// ```
    ///
    /// A command whose streams include a terminal needs no such call. It always gets a private one
    /// in that one's place, with its size and modes.
    pub fn terminal(&mut self, rows: u16, columns: u16) -> &mut Self {
        self.terminal = Some((rows, columns));
        self
    }

    /// Runs it to its end. Unless set otherwise, it has no input and its output is captured.
    ///
    /// Nothing happens until the future is first polled. The policy is resolved then, on the polling
    /// thread, so relative paths and the environment are those of that moment.
    pub fn output(&self) -> impl Future<Output = Outcome> + Send + use<> {
        self.clone().finish(Defaults::Capture)
    }

    /// Runs it to its end. Unless set otherwise, it has the caller's streams.
    pub fn status(&self) -> impl Future<Output = Outcome> + Send + use<> {
        self.clone().finish(Defaults::Inherit)
    }

    /// Starts it. Unless set otherwise, it has the caller's streams. If it cannot start, its pipes
    /// are closed and [`Child::wait`] says why. The policy is resolved before this returns.
    pub fn spawn(&self) -> Child {
        Child::new(self.start(Defaults::Inherit))
    }

    /// The policy as it would be resolved for this command now. It is the sandbox's own plan, with
    /// the program's installation added. A session's plan is settled, and gains nothing.
    pub fn plan(&self) -> Result<Plan, Error> {
        if let Some(session) = &self.session {
            return session.get()?.plan().for_command(&self.overrides);
        }
        let Sandbox { policy, registry } = &self.sandbox;
        provebox_core::resolve_for(policy, &registry.host(), &self.overrides)
    }

    /// Like [`Sandbox::explain`], with the program's installation. It does not run the command.
    pub async fn explain(&self) -> Result<Explanation, Error> {
        let server = Overrides { is_session: true, ..Overrides::default() };
        self.sandbox.explain_for(self.session.as_ref().map_or(&self.overrides, |_| &server)).await
    }

    /// Tells whether this command of a session, if it has a terminal, is stopped.
    #[doc(hidden)]
    pub fn watch_pauses(&mut self) -> watch::Receiver<bool> {
        self.paused.get_or_insert_default().subscribe()
    }

    /// Makes its terminal and relays, and hands those to `courier`, which has it run in a sandbox
    /// elsewhere. Neither this command's policy nor the registry has any part in that.
    #[doc(hidden)]
    pub fn spawn_through(&self, courier: impl Backend) -> Child {
        Child::new(self.start_with(Defaults::Inherit, |invocation| {
            Ok(Run::start(invocation, |invocation, requests| async move {
                provebox_core::run(&courier, &Sample::linux().plan(), invocation, requests).await
            }))
        }))
    }

    /// The same command, for callers with no executor.
    pub fn blocking(&self) -> blocking::Command<'_> {
        blocking::Command(self)
    }

    async fn finish(self, defaults: Defaults) -> Outcome {
        let (run, _) = self.start(defaults);
        run.wait().await
    }

    pub(crate) fn start(&self, defaults: Defaults) -> (Run, Pipes) {
        self.start_with(defaults, |invocation| {
            if let Some(session) = &self.session {
                let (session, paused) = (session.get()?, self.paused.clone().unwrap_or_default());
                return Ok(Run::start(invocation, |invocation, requests| {
                    session.run(&self.overrides, invocation, requests, paused)
                }));
            }
            let Sandbox { policy, registry } = &self.sandbox;
            let (gate, host) = (registry.gate.clone(), registry.host());
            let plan = provebox_core::resolve_for(policy, &host, &self.overrides)?;
            Ok(Run::start(invocation, |invocation, requests| async move {
                gate.run(&plan, host.state_dir.as_deref(), invocation, requests).await
            }))
        })
    }

    fn start_with(
        &self,
        defaults: Defaults,
        start: impl FnOnce(Invocation) -> Result<Run, Error>,
    ) -> (Run, Pipes) {
        match self.invocation(defaults) {
            Ok((invocation, pipes)) => {
                (start(invocation).unwrap_or_else(|error| Run::ended(error.into())), pipes)
            }
            Err(error) => {
                let reason = format!("cannot set up the command's streams: {error}");
                (Run::ended(Outcome::error(reason)), Pipes::default())
            }
        }
    }

    fn invocation(&self, defaults: Defaults) -> io::Result<(Invocation, Pipes)> {
        let [stdin, stdout, stderr] = self.stdio.clone();
        let (input, output) = match defaults {
            Defaults::Capture => (Stdio::null(), Stdio::capture()),
            Defaults::Inherit => (Stdio::inherit(), Stdio::inherit()),
        };
        let (stdin, our_stdin) = stdin.unwrap_or(input).input()?;
        let stdout = stdout.unwrap_or(output.clone());
        let output = if self.merges_stderr { Stdio::joining(&stdout) } else { output };
        let (stdout, our_stdout) = stdout.output(io::stdout())?;
        let (stderr, our_stderr) = match stderr {
            None if self.terminal.is_some() => (Output::Terminal, None),
            stderr => stderr.unwrap_or(output).output(io::stderr())?,
        };
        let terminal = self.terminal.map(|(rows, columns)| Terminal::of_size(rows, columns));
        let terminal = terminal.unwrap_or_default();
        let (program, args) = (self.program.clone(), self.args.clone());
        Ok((
            Invocation { program, args, stdin, stdout, stderr, terminal },
            [our_stdin, our_stdout, our_stderr],
        ))
    }
}
