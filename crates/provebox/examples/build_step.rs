//! A hermetic build step: the compiler sees the system, its own installation and the one declared
//! input, so an undeclared header fails here and not on another machine.
//!
//! ```sh
//! cargo run -p provebox --example build_step -- main.c out
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use provebox::{Policy, Sandbox};

fn main() -> ExitCode {
    let args: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [source, out] = &args[..] else {
        eprintln!("usage: build_step SOURCE.c OUTPUT_DIR");
        return ExitCode::FAILURE;
    };
    let policy = Policy::hermetic().read(source).create(out).env("SOURCE_DATE_EPOCH", "0");
    let mut compile = Sandbox::new(policy).command("cc");
    compile.arg("-c").arg(source).arg("-o").arg(out.join("step.o"));
    let outcome = compile.blocking().output();
    eprint!("{}", String::from_utf8_lossy(&outcome.stderr));
    if !outcome.success() {
        eprintln!("{outcome}");
    }
    outcome.exit_status().into()
}
