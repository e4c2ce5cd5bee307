//! `provebox run`.

use std::ffi::OsString;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use provebox::{Command, Outcome, Sandbox, Stdio};

use crate::policy::PolicyArgs;
use crate::print;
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
    /// Capture the output, and print one outcome on stdout
    #[arg(long)]
    json: bool,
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

impl Words {
    pub(crate) fn command(&self, sandbox: &Sandbox) -> Command {
        let by_shell =
            self.shell.as_ref().map(|text| ["/bin/sh".into(), "-c".into(), text.clone()]);
        let words = by_shell.as_ref().map_or(&self.words[..], |words| words);
        let (program, args) = words.split_first().expect("the parser requires a program or -c");
        let mut command = sandbox.command(program);
        command.args(args);
        command
    }
}

pub(crate) fn main(Args { words, json, policy }: Args) -> u8 {
    let mut command = match policy.into_policy() {
        Ok(policy) => {
            #[cfg(unix)]
            if policy.relays_connections() {
                make_room_for_connections();
            }
            words.command(&Sandbox::new(policy))
        }
        Err(error) => return print::outcome(&error.into(), json),
    };
    if json {
        command.stdout(Stdio::capture()).stderr(Stdio::capture());
    }
    let outcome = run(&command, json)
        .unwrap_or_else(|error| Outcome::error(format!("cannot watch for signals: {error}")));
    print::outcome(&outcome, json)
}

/// The proxy takes at most a quarter as many connections as we may open files, and the usual soft
/// limit is 1024. The library leaves limits alone, since they are the whole process's.
#[cfg(unix)]
fn make_room_for_connections() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE) {
        // With less room, connections wait their turn.
        let _ = setrlimit(RLIMIT_NOFILE, soft.max(hard.min(16_384)), hard);
    }
}

/// Runs `command` to its end, and passes our signals on meanwhile.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn run(command: &Command, is_captured: bool) -> io::Result<Outcome> {
    #[cfg(unix)]
    let suspension = crate::signals::Suspension::block(!is_captured);
    provebox::run_to_the_end(async {
        // Before the start, or a signal could end us under a command that meant to handle it.
        let mut signals = Signals::catch()?;
        let child = command.spawn();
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
