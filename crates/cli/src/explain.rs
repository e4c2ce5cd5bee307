//! `provebox explain`.

use std::ffi::OsString;
use std::path::PathBuf;

use provebox::Sandbox;

use crate::policy::PolicyArgs;
use crate::print;
use crate::report::Audience;

const AFTER_HELP: &str = "\
Exit status: 0 if the policy would run, else 125.

Examples:
  provebox explain --policy policy.toml
  provebox explain --hide .env --path .env --path ~/.ssh";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// Show the rule that decides PATH
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// A command, which is not run, whose program's installation is to be shown too
    #[arg(last = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
    /// So that `explain` can take the place of `run` on any command line.
    #[arg(short = 'c', conflicts_with = "words", hide = true)]
    _shell: Option<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub(crate) fn main(Args { path, json, words, policy, .. }: Args) -> u8 {
    let explained =
        policy.into_policy().map(Sandbox::new).and_then(|sandbox| match words.first() {
            Some(program) => sandbox.command(program).blocking().explain(),
            None => sandbox.explain_blocking(),
        });
    let mut explanation = match explained {
        Ok(explanation) => explanation,
        Err(error) => return Audience { json, file: None }.tell(&error.into()),
    };
    for path in path {
        explanation.ask(path);
    }
    let printed = match json {
        true => print::json(&explanation),
        false => print::text(&explanation.to_string()),
    };
    print::status_after(printed, if explanation.selection().is_ok() { 0 } else { print::FAILED })
}
