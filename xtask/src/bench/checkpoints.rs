//! Measuring checkpoints, in a committed repository whose files all differ.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::fixture::{Fixture, file_name, peak_memory, time};
use crate::process::Run;

/// The repository of `count` files of about 2 KB. Its objects are packed, as after a clone.
pub(super) fn repository(fixture: &Fixture, count: usize) -> Result<PathBuf> {
    let dir = fixture.aside(&format!("committed-{count}"));
    if !dir.exists() {
        super::files::fill(&dir, count)?;
        let script = "git -c init.defaultBranch=main init -q; sleep 1; git add .
            git -c user.name=me -c user.email=me@example.com -c gc.auto=0 commit -qm all; git gc -q; sync";
        fixture.command("sh").args(["-ec", script]).current_dir(&dir).run()?;
    }
    Ok(dir)
}

/// A run that changes `changed` files, after one that has recorded the rest.
fn later_run(fixture: &mut Fixture, count: usize, changed: usize) -> Result<Command> {
    let dir = repository(fixture, count)?;
    let mut run = |script: &str| {
        let mut cli =
            fixture.cli_with("auto", &["--checkpoint", "--", "sh", "-c", script, "sh"])?;
        cli.args((0..changed).map(|index| file_name(index * count / changed))).current_dir(&dir);
        anyhow::Ok(cli)
    };
    run("")?.run()?;
    run("for file; do echo more >> $file; done")
}

pub(super) fn later(fixture: &mut Fixture, count: usize) -> Result<f64> {
    time(later_run(fixture, count, 10)?)
}

pub(super) fn memory(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let run = later_run(fixture, count, 10)?;
    peak_memory(fixture, &run)
}

/// The MiB that the store takes more after a run that changes nothing.
pub(super) fn growth(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let mut run = later_run(fixture, count, 0)?;
    let size = || -> Result<f64> {
        let mut du = fixture.command("du");
        let text =
            String::from_utf8(du.args(["-sk", "../.local/state/provebox/checkpoints"]).read()?)?;
        Ok(text.split_whitespace().next().context("du said nothing")?.parse::<f64>()? / 1024.)
    };
    let before = size()?;
    run.run().and_then(|()| Ok(size()? - before))
}

pub(super) fn git_status(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let mut git = fixture.command("git");
    git.args(["status", "--short"]).current_dir(repository(fixture, count)?);
    git.stdout(std::process::Stdio::null());
    time(git)
}

/// Times `command`, which fills the directory `made`, and then removes that.
fn filling(fixture: &Fixture, command: Command, made: PathBuf) -> Result<f64> {
    fixture.command("sync").run()?;
    let milliseconds = time(command)?;
    fs::remove_dir_all(made)?;
    // Making files is many times slower on ext4 just after as many were removed.
    fixture.command("sh").args(["-c", "sync; sleep 6"]).run().map(|()| milliseconds)
}

pub(super) fn first(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let state = fixture.aside("state/first");
    let mut plain = fixture.cli("auto")?;
    plain.env("PROVEBOX_STATE_DIR", &state).run()?;
    let mut cli = fixture.cli_with("auto", &["--checkpoint", "--", "/bin/true"])?;
    cli.env("PROVEBOX_STATE_DIR", &state).current_dir(repository(fixture, count)?);
    filling(fixture, cli, state.join("checkpoints"))
}

pub(super) fn copy(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let (mut cp, to) = (fixture.command("cp"), fixture.aside("copy"));
    cp.arg("-a").arg(repository(fixture, count)?).arg(&to);
    filling(fixture, cp, to)
}
