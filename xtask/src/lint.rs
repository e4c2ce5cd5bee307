//! `cargo xtask lint`

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, conclude};
use crate::workspace::{self, cargo, root};

pub(crate) fn run() -> Result<()> {
    let sources = workspace::sources()?;

    let mut format = cargo("fmt");
    format.args(["--all", "--check"]);
    // Cargo does not know these programs. Their crate's build script runs clippy on them.
    let helpers = sources
        .iter()
        .filter(|file| file.iter().any(|part| part == "helper") && file.ends_with("main.rs"));
    let mut format_helpers = Command::new("rustfmt");
    format_helpers.current_dir(root()).args(["--check", "--edition=2024"]).args(helpers);

    let mut clippy = cargo("clippy");
    clippy.args(["--workspace", "--all-targets", "--all-features", "--", "-Dwarnings"]);

    let mut doc = cargo("doc");
    doc.args(["--workspace", "--all-features", "--no-deps"]).env("RUSTDOCFLAGS", "-Dwarnings");

    let mut shellcheck = Command::new("shellcheck");
    shellcheck.current_dir(root()).args(sources.iter().filter(|file| is_shell_script(file)));

    let mut actionlint = Command::new("actionlint");
    let workflows = sources.iter().filter(|file| file.starts_with(".github/workflows"));
    actionlint.current_dir(root()).args(workflows);

    let ruff = |args: &[&str]| {
        let mut ruff = Command::new("ruff");
        ruff.current_dir(root()).args(args).args(["--no-cache", "."]);
        ruff
    };

    let mut problems = Vec::new();
    for (name, mut check) in [
        ("rustfmt", format),
        ("rustfmt of the helpers", format_helpers),
        ("shellcheck", shellcheck),
        ("actionlint", actionlint),
        ("ruff", ruff(&["check"])),
        ("ruff's format", ruff(&["format", "--check"])),
        ("clippy", clippy),
        ("rustdoc", doc),
    ] {
        eprintln!("lint: {name}");
        problems.extend(check.run().err().map(|error| format!("{name}: {error}")));
    }
    conclude("lint", &problems)
}

fn is_shell_script(file: &Path) -> bool {
    let text = fs::read_to_string(root().join(file)).unwrap_or_default();
    let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    file.extension().is_some_and(|extension| extension == "sh")
        || interpreter.is_some_and(|line| line.split(['/', ' ']).any(|w| w == "sh" || w == "bash"))
}
