//! `cargo xtask compat`: programs that were written against the last release still compile.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::workspace::{self, cargo, copy, root, write};

/// The commit of the last release.
const RELEASE: &str = "5200623";

pub(crate) fn run() -> Result<()> {
    let target = workspace::target_dir()?;
    let (dir, archive) = (target.join("compat"), target.join("compat.tar"));
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir)?;
    let mut git = Command::new("git");
    git.current_dir(root()).args(["archive", "--output"]).arg(&archive);
    git.args([RELEASE, "Cargo.toml", "tests", "crates/provebox/examples"]).run().with_context(
        || format!("this needs commit {RELEASE}; in a shallow clone, run `git fetch --unshallow`"),
    )?;
    Command::new("tar").arg("-xf").arg(archive).current_dir(&dir).run()?;

    // The mutants reach into internal crates, which promise nothing.
    fs::remove_dir_all(dir.join("tests/tests/mutants"))?;
    fs::rename(dir.join("crates/provebox/examples"), dir.join("tests/examples"))?;
    // The release's manifests, with today's crates in the place of its own.
    let manifest = fs::read_to_string(dir.join("Cargo.toml"))?
        .replace(r#"["crates/*", "#, "[")
        .replace(r#", "xtask"]"#, "]")
        .replace(r#""crates/"#, &format!("\"{}/crates/", root().display()));
    write(&dir.join("Cargo.toml"), manifest)?;
    copy(&root().join("Cargo.lock"), &dir.join("Cargo.lock"))?;

    let mut check = cargo("check");
    check.current_dir(&dir).env("CARGO_TARGET_DIR", target);
    check.args(["--workspace", "--all-targets"]).run()
}
