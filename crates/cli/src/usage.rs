//! Command lines that lead to no work: help, the version, and mistakes.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use provebox::Outcome;

use crate::print;

pub(crate) fn main(mut error: clap::Error) -> u8 {
    if !error.use_stderr() {
        return print::status_after(error.print(), 0);
    }
    if is_stray_word(&error) {
        let tip = StyledStr::from("a command goes after `--`, as in `provebox run -- ls -l`");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    let _ = error.print();
    if wants_json() {
        return print::status_after(print::json(&Outcome::error(summary(&error))), print::FAILED);
    }
    print::FAILED
}

fn is_stray_word(error: &clap::Error) -> bool {
    error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|arg| !arg.to_string().starts_with('-'))
        && std::env::args_os()
            .skip(1)
            .find(|arg| arg != "-v" && arg != "--verbose")
            .is_some_and(|command| command == "run" || command == "exec")
}

/// Parsing stopped at the mistake, so it cannot tell. What follows `--` is the command's.
fn wants_json() -> bool {
    std::env::args_os().skip(1).take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

/// The mistake and any tips on one line, without the usage text.
fn summary(error: &clap::Error) -> String {
    let text = error.to_string();
    let is_boilerplate = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more");
    let parts = text.trim_start_matches("error: ").split("\n\n");
    let parts = parts.take_while(|part| !is_boilerplate(part));
    let one_line = |part: &str| part.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    parts.map(one_line).collect::<Vec<_>>().join("; ")
}
