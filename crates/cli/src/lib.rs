//! The `provebox` command: arguments and printing, over the library's public API.
//!
//! It is a library only so that the Python package can depend on it, and has no interface.

#[cfg(unix)]
mod checkpoint;
mod completions;
mod doctor;
mod explain;
mod import;
mod learn;
// The pages describe the default build.
#[cfg(all(test, feature = "mcp", unix))]
mod man;
#[cfg(all(feature = "mcp", unix))]
mod mcp;
mod outcome_file;
mod policy;
mod print;
mod report;
mod run;
#[cfg(unix)]
mod session;
mod signals;
#[cfg(unix)]
mod sys;
mod usage;
mod verbose;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const AFTER_HELP: &str = "\
Examples:
  provebox doctor
  provebox run -- make test
  provebox run --help";

/// Run an untrusted command in an OS sandbox that has proved itself on this host
#[derive(Parser)]
#[command(name = "provebox", version, args_override_self = true, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show each decision on stderr
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command confined, or not at all
    Run(Box<run::Args>),
    /// Start, list and stop sandboxes that run many commands
    #[cfg(unix)]
    Session(session::Args),
    /// Run a command in a session
    #[cfg(unix)]
    Exec(Box<session::exec::Args>),
    /// Show what a command that ran with --checkpoint changed, as a patch
    #[cfg(unix)]
    Diff(checkpoint::Diff),
    /// Take back what a command that ran with --checkpoint changed
    #[cfg(unix)]
    Undo(checkpoint::Undo),
    /// List this workspace's checkpoints, the latest first
    #[cfg(unix)]
    Checkpoints(checkpoint::List),
    /// Give an agent one session, as an MCP server on stdin and stdout
    #[cfg(all(feature = "mcp", unix))]
    Mcp(Box<mcp::Args>),
    /// Show what each backend proves on this host, and how to mend what it does not
    Doctor(doctor::Args),
    /// Show the backend, the rules and the rendering of a policy, and run nothing
    Explain(Box<explain::Args>),
    /// Run a command confined, and print a policy for what it was denied
    Learn(Box<learn::Args>),
    /// Print another tool's policy as a provebox policy
    Import(import::Args),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let Cli { command, verbose } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage::main(error).into(),
    };
    if verbose {
        verbose::enable();
    }
    ExitCode::from(match command {
        Command::Run(args) => run::main(*args),
        #[cfg(unix)]
        Command::Session(args) => session::main(args),
        #[cfg(unix)]
        Command::Exec(args) => session::exec::main(*args),
        #[cfg(unix)]
        Command::Diff(args) => checkpoint::diff(args),
        #[cfg(unix)]
        Command::Undo(args) => checkpoint::undo(args),
        #[cfg(unix)]
        Command::Checkpoints(args) => checkpoint::list(args),
        #[cfg(all(feature = "mcp", unix))]
        Command::Mcp(args) => mcp::main(*args),
        Command::Doctor(args) => doctor::main(args),
        Command::Explain(args) => explain::main(*args),
        Command::Learn(args) => learn::main(*args),
        Command::Import(args) => import::main(args),
        Command::Completions(args) => completions::main(args),
    })
}
