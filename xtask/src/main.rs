//! The project's test, lint and benchmark commands. See `docs/development.md`.
#![forbid(unsafe_code)]

mod as_user;
mod bench;
mod codegen;
mod compat;
mod cross_check;
mod diagnosis;
mod docker;
mod escape_tests;
mod lint;
mod matrix;
mod package_check;
mod process;
mod python;
mod stress;
mod test;
mod vm;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Run every test, then the escape tests
    Test(test::Args),
    /// Build the Python package, check its types and run its tests
    Python(python::Args),
    /// Check formatting, clippy, rustdoc, the scripts and the workflows
    Lint,
    /// Run clippy for the other platforms, and on each Cargo feature alone
    CrossCheck(cross_check::Args),
    /// Run the probes afresh, here or on an older kernel
    EscapeTests(escape_tests::Args),
    /// Run a shell script on an older kernel, with provebox on its PATH
    Vm(vm::Args),
    /// Measure start-up time and memory beside bubblewrap
    Bench(bench::Args),
    /// Put every backend under load and through faults, and look for leaks
    Stress(stress::Args),
    /// Write docs/policy.schema.json and the man pages anew
    Codegen,
    /// Install from git, from the packaged crates and as a dependency, and try each
    PackageCheck,
    /// Compile the last release's examples and library tests against these crates
    Compat,
    /// Cargo's runner for `test --uid`
    #[command(hide = true)]
    AsUser(as_user::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test(args) => test::run(&args),
        Task::Python(args) => python::run(&args),
        Task::Lint => lint::run(),
        Task::CrossCheck(args) => cross_check::run(&args),
        Task::EscapeTests(args) => escape_tests::run(&args),
        Task::Vm(args) => vm::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Stress(args) => stress::run(&args),
        Task::Codegen => codegen::run(),
        Task::PackageCheck => package_check::run(),
        Task::Compat => compat::run(),
        Task::AsUser(args) => as_user::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
