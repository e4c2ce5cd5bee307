//! The `provebox` command: arguments and printing, over the library's public API.

mod doctor;
mod explain;
mod import;
mod learn;
mod policy;
mod print;
mod run;
mod signals;
mod usage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Run an untrusted command in an OS sandbox that has proved itself on this host
#[derive(Parser)]
#[command(name = "provebox", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command confined, or not at all
    Run(Box<run::Args>),
    /// Show what each backend proves on this host, and how to mend what it does not
    Doctor(doctor::Args),
    /// Show the backend, the rules and the rendering of a policy, and run nothing
    Explain(Box<explain::Args>),
    /// Run a command confined, and print a policy for what it was denied
    Learn(Box<learn::Args>),
    /// Print another tool's policy as a provebox policy
    Import(import::Args),
}

fn main() -> ExitCode {
    ExitCode::from(match Cli::try_parse() {
        Ok(Cli { command: Command::Run(args) }) => run::main(*args),
        Ok(Cli { command: Command::Doctor(args) }) => doctor::main(args),
        Ok(Cli { command: Command::Explain(args) }) => explain::main(*args),
        Ok(Cli { command: Command::Learn(args) }) => learn::main(*args),
        Ok(Cli { command: Command::Import(args) }) => import::main(args),
        Err(error) => usage::main(error),
    })
}
