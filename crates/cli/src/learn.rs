//! `provebox learn`.

use std::fs::File;
use std::io::{self, Read, Write};

use provebox::{Outcome, Sandbox, Stdio};

use crate::policy::PolicyArgs;
use crate::print;
use crate::report::Audience;
use crate::run::{Words, run};

const USAGE: &str = "provebox learn [OPTIONS] -- PROGRAM [ARG]...
       provebox learn [OPTIONS] -c TEXT";

const AFTER_HELP: &str = "\
The command runs confined, and its own output goes to stderr. It may stop at its first denial, so
learn again with the new policy until nothing is denied. Credentials, guarded paths and grants as
wide as the home directory are never proposed.

Examples:
  provebox learn -- make > make.toml
  provebox run --policy make.toml -- make";

/// How much of the end of the command's output is searched for denied reads and hosts.
const KEPT: usize = 256 << 10;

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    words: Words,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub(crate) fn main(Args { words, policy }: Args) -> u8 {
    let learned =
        policy.into_policy().map_err(Outcome::from).map_err(Box::new).and_then(|policy| {
            // A proxy that allows nothing more still sees which hosts are wanted, where it can run.
            let proxied =
                Sandbox::new(policy.clone().trace().on_unlisted_host(|_, _| async { false }));
            let sandbox = if proxied.check_blocking().is_ok() {
                proxied
            } else {
                Sandbox::new(policy.trace())
            };
            let outcome = observe(&sandbox, &words).unwrap_or_else(|error| {
                Outcome::error(format!("cannot pass the output on: {error}"))
            });
            match outcome.started {
                true => sandbox.learn(&outcome).map_err(|error| Box::new(error.into())),
                false => Err(Box::new(outcome)),
            }
        });
    match learned {
        Ok(text) => print::status_after(print::text(&text.to_string()), 0),
        Err(outcome) => Audience::default().tell(&outcome),
    }
}

/// Runs the command with both its outputs on our stderr, and keeps their end in the outcome.
fn observe(sandbox: &Sandbox, words: &Words) -> io::Result<Outcome> {
    let (mut reader, writer) = io::pipe()?;
    let copier = std::thread::Builder::new().spawn(move || {
        let (mut kept, mut chunk) = (Vec::new(), [0; 8192]);
        while let Ok(count @ 1..) = reader.read(&mut chunk) {
            let _ = io::stderr().write_all(&chunk[..count]);
            kept.extend_from_slice(&chunk[..count]);
            if kept.len() > 2 * KEPT {
                kept.drain(..KEPT);
            }
        }
        kept
    })?;
    #[cfg(unix)]
    let writer = std::os::fd::OwnedFd::from(writer);
    #[cfg(windows)]
    let writer = std::os::windows::io::OwnedHandle::from(writer);
    let output = Stdio::from(File::from(writer));
    let mut command = words.command(sandbox);
    command.stdout(output.clone()).stderr(output);
    let mut outcome = run(|| command.spawn(), true)?;
    drop(command);
    outcome.stderr = copier.join().unwrap_or_default();
    Ok(outcome)
}
