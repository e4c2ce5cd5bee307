//! `cargo xtask test`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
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
    let cli = workspace::build_cli()?;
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
    let (passed, mut summary) = relay(tests)?;

    let diagnosis = escape_tests::examine(&cli, copies.as_ref())?;
    print!("{diagnosis}");
    summary.skips.extend(diagnosis.skips());
    summary.skips.extend(without.iter().map(|name| format!("most tests on {name}, as asked")));
    summary.skips.insert("the Python tests, which `cargo xtask python` runs".into());
    print!("\n{summary}");

    let mut problems = diagnosis.problems(&local.expect);
    if !passed {
        problems.push("`cargo test` failed; its output is above".to_owned());
    }
    conclude("the tests", &problems)
}

/// Runs `tests` and passes their output on. Returns whether they passed, and what they said.
fn relay(mut tests: Command) -> Result<(bool, Summary)> {
    let (reader, writer) = io::pipe()?;
    let mut child = tests.stdout(writer.try_clone()?).stderr(writer).start()?;
    // It holds the pipe's writing end.
    drop(tests);
    let mut summary = Summary::default();
    for line in BufReader::new(reader).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(io::stdout(), "{line}")?;
        summary.read(&line);
    }
    Ok((child.wait()?.success(), summary))
}

#[derive(Default)]
struct Summary {
    passed: usize,
    failed: usize,
    /// For each thread that has panicked, where and why. Some tests do that on purpose.
    panics: BTreeMap<String, String>,
    /// The thread whose message comes on the next line.
    panicking: Option<String>,
    /// The names in the harness's lists of failures.
    failures: BTreeSet<String>,
    /// For each control, the backends that have not proved it here.
    unproved: BTreeMap<String, BTreeSet<String>>,
    /// All other skips, which a user may be able to end.
    skips: BTreeSet<String>,
}

impl Summary {
    fn read(&mut self, line: &str) {
        let count = |label| line.split_once(label)?.0.rsplit(' ').next()?.parse::<usize>().ok();
        if line.starts_with("test result: ") {
            self.passed += count(" passed;").unwrap_or(0);
            self.failed += count(" failed;").unwrap_or(0);
        }
        if let Some(message) = self.panicking.take().and_then(|it| self.panics.get_mut(&it)) {
            message.extend([' '].into_iter().chain(line.chars().take(500)));
        }
        let panic = line.split_once("thread '").and_then(|(_, rest)| rest.split_once('\''));
        if let Some((name, place)) = panic.and_then(|it| Some((it.0, it.1.split_once(" at ")?.1))) {
            self.panics.insert(name.into(), place.into());
            self.panicking = Some(name.into());
        }
        let listed = line.strip_prefix("    ").filter(|name| self.panics.contains_key(*name));
        self.failures.extend(listed.map(String::from));
        // A skip may come after the harness's own unfinished line.
        let rest = line.split_once("SKIP").and_then(|(_, rest)| rest.strip_prefix([':', ' ']));
        let Some(skip) = rest.map(str::trim) else { return };
        let lack =
            skip.split_once(" on ").and_then(|it| it.1.split_once(", which has not proved "));
        match lack.filter(|(_, control)| !control.contains(' ')) {
            Some((backend, control)) => {
                self.unproved.entry(control.into()).or_default().insert(backend.into())
            }
            None => self.skips.insert(skip.into()),
        };
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} tests passed, and {} failed.", self.passed, self.failed)?;
        let lacks = Vec::from_iter(self.unproved.iter().map(|(control, backends)| {
            format!("{control} ({})", Vec::from_iter(backends.iter().cloned()).join(", "))
        }));
        if !lacks.is_empty() {
            writeln!(f, "Some left out a backend that lacks their control: {}.", lacks.join(", "))?;
        }
        writeln!(f, "Skipped:")?;
        self.skips.iter().try_for_each(|skip| writeln!(f, "  {skip}"))?;
        self.failures
            .iter()
            .try_for_each(|name| writeln!(f, "{name} failed at {}", self.panics[name]))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_summary_counts_tests_and_folds_only_the_skips_that_are_by_design() {
        let mut summary = super::Summary::default();
        for line in [
            "SKIP: no git",
            "test commits ... SKIP no cc",
            "test reads_SKIPPED_names ... ok",
            "SKIP a on one, which has not proved trace",
            "SKIP b on one, which has not proved trace",
            "SKIP b on two, which has not proved trace",
            "SKIP every test on two, which has not proved write: a leak",
            "test result: ok. 8 passed; 0 failed; 0 ignored",
            "thread 'meant' (7) panicked at a.rs:1:1:",
            "on purpose",
            "thread 'git::breaks' (8) panicked at b.rs:2:2:",
            "it broke",
            "failures:",
            "    git::breaks",
            "test result: FAILED. 12 passed; 1 failed; 0 ignored",
        ] {
            summary.read(line);
        }
        assert_eq!(
            summary.to_string(),
            "20 tests passed, and 1 failed.\n\
             Some left out a backend that lacks their control: trace (one, two).\n\
             Skipped:\n  every test on two, which has not proved write: a leak\n  no cc\n  no git\n\
             git::breaks failed at b.rs:2:2: it broke\n"
        );
    }
}
