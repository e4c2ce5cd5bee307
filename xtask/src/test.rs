//! `cargo xtask test`

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::process::Command;

use anyhow::Result;

use crate::as_user::Copies;
use crate::escape_tests::{self, Local};
use crate::process::{Run, conclude};
use crate::workspace::{self, cargo};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    local: Local,
    /// Leave out this backend wherever a test goes through all of them. The escape tests keep it
    #[arg(long, value_name = "BACKENDS", value_delimiter = ',')]
    without: Vec<String>,
}

pub(crate) fn run(Args { local, without }: &Args) -> Result<()> {
    let cli = workspace::build_cli("dev")?;
    let copies = local.uid.map(|uid| Copies::new(uid, &cli)).transpose()?;

    let mut tests = cargo("test");
    tests.args(["--workspace", "--all-features", "--no-fail-fast"]);
    tests.env("PROVEBOX_TEST_BINARY", &cli).env("PROVEBOX_TEST_WITHOUT", without.join(","));
    if !local.expect.is_empty() {
        tests.env("PROVEBOX_EXPECT", local.expect.join(","));
    }
    if let Some(copies) = &copies {
        copies.run_tests_of(&mut tests)?;
    }
    // A test that skips also passes, and the harness would swallow what it said.
    tests.args(["--", "--nocapture"]);
    let (passed, mut skipped) = relay(tests)?;

    let diagnosis = escape_tests::examine(&cli, copies.as_ref())?;
    print!("{diagnosis}");
    skipped.extend(diagnosis.skips());
    skipped.insert("the Python tests, which need Python: `cargo xtask python` runs them".into());
    println!("Skipped:");
    skipped.iter().for_each(|line| println!("  {line}"));

    let mut problems = diagnosis.problems(&local.expect);
    if !passed {
        problems.push("`cargo test` failed; its output is above".to_owned());
    }
    conclude("the tests", &problems)
}

/// Runs `tests` and passes their output on. Returns whether they passed, and what they skipped.
fn relay(mut tests: Command) -> Result<(bool, BTreeSet<String>)> {
    let (reader, writer) = io::pipe()?;
    let mut child = tests.stdout(writer.try_clone()?).stderr(writer).start()?;
    // It holds the pipe's writing end.
    drop(tests);
    let mut skipped = BTreeSet::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(io::stdout(), "{line}")?;
        skipped.extend(skip(&line).map(str::to_owned));
    }
    Ok((child.wait()?.success(), skipped))
}

/// What follows `SKIP`, which may come after the harness's own unfinished line.
fn skip(line: &str) -> Option<&str> {
    Some(line.split_once("SKIP")?.1.strip_prefix([':', ' '])?.trim())
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_skips_anywhere_in_a_line() {
        assert_eq!(super::skip("SKIP: no git"), Some("no git"));
        assert_eq!(super::skip("test commits ... SKIP no git"), Some("no git"));
        assert_eq!(super::skip("test reads_SKIPPED_names ... ok"), None);
    }
}
