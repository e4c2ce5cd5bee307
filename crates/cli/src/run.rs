//! `provebox run`.

use std::ffi::OsString;
use std::future::poll_fn;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::task::Poll;

use provebox::{Child, Command, Error, Outcome, Policy, Sandbox, Stdio};

use crate::outcome_file::Target;
use crate::policy::PolicyArgs;
use crate::report::Audience;
use crate::signals::Signals;

const USAGE: &str = "provebox run [OPTIONS] -- PROGRAM [ARG]...
       provebox run [OPTIONS] -c TEXT";

const AFTER_HELP: &str = "\
By default the command reads the host less the usual credentials, writes the workspace and private
temp space, and has no network. Among path rules the deepest decides.

Exit status: the command's; 128+N for signal N; 124 for a timeout; 125 if provebox refused or
failed; 126 or 127 if the program cannot be run or found.

Examples:
  provebox run -- make test
  provebox run --allow-host mirror.example.com --timeout 5m -- npm ci
  provebox run --hide .env --json -c 'cargo test 2>&1 | tail'
  provebox run --profile hermetic -r src --create out -- cc src/main.c -o out/main";

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    words: Words,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    policy: PolicyArgs,
}

// What to run. A doc comment would replace the summary of each command that takes this.
#[derive(clap::Args)]
pub(crate) struct Words {
    /// The program and its arguments; no shell sees them
    #[arg(last = true, value_name = "PROGRAM", required_unless_present = "shell")]
    words: Vec<OsString>,
    /// Run TEXT with /bin/sh, in place of a program
    #[arg(short = 'c', value_name = "TEXT", conflicts_with = "words")]
    shell: Option<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct Reporting {
    /// Capture the output, and print one outcome on stdout
    #[arg(long)]
    pub(crate) json: bool,
    /// Write the outcome as JSON to FILE, which the command cannot change
    #[arg(long, value_name = "FILE")]
    pub(crate) outcome: Option<PathBuf>,
}

impl Words {
    /// The program, and its arguments.
    pub(crate) fn split(&self) -> (OsString, Vec<OsString>) {
        if let Some(text) = &self.shell {
            return ("/bin/sh".into(), vec!["-c".into(), text.clone()]);
        }
        let (program, args) = self.words.split_first().expect("the parser requires one, or -c");
        (program.clone(), args.to_vec())
    }

    pub(crate) fn command(&self, sandbox: &Sandbox) -> Command {
        let (program, args) = self.split();
        let mut command = sandbox.command(program);
        command.args(args);
        command
    }
}

pub(crate) fn main(Args { words, reporting, policy }: Args) -> u8 {
    let Reporting { json, outcome } = reporting;
    let (mut audience, mut policy) = (Audience { json, file: None }, policy.into_policy());
    if let Some(path) = outcome {
        policy = with_outcome_file(policy, &path, &mut audience);
    }
    let mut command = match policy {
        Ok(policy) => {
            #[cfg(unix)]
            if policy.relays_connections() {
                make_room_for_descriptors();
            }
            words.command(&Sandbox::new(policy))
        }
        Err(error) => return audience.tell(&error.into()),
    };
    command.on_progress(crate::print::progress);
    if json {
        command.stdout(Stdio::capture()).stderr(Stdio::capture());
    }
    let outcome = run(|| command.spawn(), json)
        .unwrap_or_else(|error| Outcome::error(format!("cannot watch for signals: {error}")));
    audience.tell(&outcome)
}

/// Opens the file at `path` for `audience`, also if `policy` is no good, and keeps the command from it.
fn with_outcome_file(
    policy: Result<Policy, Error>,
    path: &Path,
    audience: &mut Audience,
) -> Result<Policy, Error> {
    let plan = policy.clone().and_then(|policy| Sandbox::new(policy).plan());
    let opened = Target::find(path, plan.as_ref().ok()).and_then(|target| {
        audience.file = Some(target.open()?);
        Ok(target.is_exposed.then_some(target.path))
    });
    Ok(plan.and(opened)?.into_iter().fold(policy?, Policy::protect))
}

/// The proxy takes at most a quarter as many connections as we may open files, a session's command
/// takes several, and the usual soft limit is 1024. The library leaves limits alone, since they are the whole process's.
#[cfg(unix)]
pub(crate) fn make_room_for_descriptors() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE) {
        // With less room, connections wait their turn.
        let _ = setrlimit(RLIMIT_NOFILE, soft.max(hard.min(16_384)), hard);
    }
}

/// Runs the command that `spawn` starts to its end, and passes our signals on meanwhile.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn run(spawn: impl FnOnce() -> Child, is_captured: bool) -> io::Result<Outcome> {
    #[cfg(unix)]
    let suspension = crate::signals::Suspension::block(!is_captured);
    provebox::run_to_the_end(async {
        // Before the start, or a signal could end us under a command that meant to handle it.
        let mut signals = Signals::catch()?;
        let child = spawn();
        let handle = child.handle();
        #[cfg(unix)]
        suspension.iter().for_each(|it| it.forward(handle.clone()));
        let mut outcome = pin!(child.wait());
        let mut last = None;
        let forward_and_wait = poll_fn(|context| {
            while let Poll::Ready(signal) = signals.poll_next(context) {
                handle.signal(signal);
                last = Some(signal);
            }
            outcome.as_mut().poll(context)
        });
        let outcome = forward_and_wait.await;
        // No command was there to decide. And a terminal's signal also ends the probes of a first
        // run, whose refusal would then blame the host.
        if let Some(signal) = last.filter(|_| !outcome.started) {
            signals.succumb_to(signal);
        }
        Ok(outcome)
    })?
}
