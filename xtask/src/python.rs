//! `cargo xtask python`

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::as_user::Copies;
use crate::escape_tests::Local;
use crate::process::{Run, conclude};
use crate::workspace::{self, root};

pub(crate) const PACKAGE: &str = "crates/python";
/// Every user can run it, unlike a version manager's.
pub(crate) const INTERPRETER: &str = "/usr/bin/python3";
/// The last release that LangChain's suite agrees with.
const OLDER_DEEPAGENTS: &str = "deepagents==0.6.12";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    local: Local,
    /// Only install the tools, which `package-check` uses too
    #[arg(long)]
    install: bool,
    /// Options for pytest
    #[arg(last = true)]
    pytest: Vec<String>,
}

/// A virtual environment with the pinned tools and frameworks. It is kept from run to run.
pub(crate) struct Tools(PathBuf);

pub(crate) fn run(Args { local, install, pytest }: &Args) -> Result<()> {
    let tools = Tools::install()?;
    if *install {
        return Ok(());
    }
    let cli = workspace::build_cli()?;
    tools.install_package("dev", &cli)?;

    let mut mypy = tools.command("mypy");
    mypy.arg("--cache-dir").arg(workspace::target_dir()?.join("mypy"));
    let (mut stubs, away) = (tools.command("stubtest"), tempfile::tempdir()?);
    stubs.arg("provebox._native").current_dir(&away);
    let copies = local.uid.map(|uid| Copies::new(uid, &cli)).transpose()?;
    let [mut tests, mut older] = [(); 2].map(|()| {
        let mut tests = match &copies {
            Some(copies) => copies.in_source(&tools.program("pytest"), PACKAGE),
            None => tools.command("pytest"),
        };
        tests.env("PROVEBOX_EXPECT", local.expect.join(",")).env("PYTHONDONTWRITEBYTECODE", "1");
        tests
    });
    tests.args(pytest);
    let beside = tools.0.join("older");
    tools.add(&["--target".as_ref(), beside.as_ref(), OLDER_DEEPAGENTS.as_ref()])?;
    older.args(["-q", "tests/test_deepagents.py"]).env("PYTHONPATH", beside);

    let failure = |mut check: Command| check.run().err().map(|error| error.to_string());
    let problems: Vec<_> = [mypy, stubs, tests, older].into_iter().filter_map(failure).collect();
    conclude("the checks of the Python package", &problems)
}

impl Tools {
    pub(crate) fn install() -> Result<Self> {
        // Outside the checkout, which the user of `--uid` may not reach.
        let own = String::from_utf8(Command::new("id").arg("-u").read()?)?;
        let tools = Tools(format!("/var/tmp/provebox-python-{}", own.trim()).into());
        let (wanted, installed) =
            (root().join(PACKAGE).join("tests/requirements.txt"), tools.0.join("requirements.txt"));
        if fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
            Command::new(INTERPRETER).args(["-m", "venv", "--clear"]).arg(&tools.0).run()?;
            tools.command("pip").args(["install", "--quiet", "uv"]).run()?;
            tools.add(&[
                "--compile-bytecode".as_ref(),
                "--requirement".as_ref(),
                wanted.as_ref(),
            ])?;
            workspace::copy(&wanted, &installed)?;
        }
        Ok(tools)
    }

    /// Builds the wheel, with `cli` in it, and installs that.
    pub(crate) fn install_package(&self, profile: &str, cli: &Path) -> Result<()> {
        let (mut maturin, out) = (self.command("maturin"), tempfile::tempdir()?);
        maturin
            .args(["build", "--quiet", "--locked", "--profile", profile, "--out"])
            .arg(out.path());
        maturin.env("PROVEBOX_WHEEL_BINARY", cli).run()?;
        self.add(&["--reinstall".as_ref(), only_file(out.path())?.as_ref()])
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.0.join("bin").join(name)
    }

    /// One of its programs, in the package's directory.
    pub(crate) fn command(&self, name: &str) -> Command {
        let mut command = workspace::builder(self.program(name));
        command.current_dir(root().join(PACKAGE)).env("VIRTUAL_ENV", &self.0);
        command
    }

    fn add(&self, what: &[&OsStr]) -> Result<()> {
        let options = ["pip", "install", "--quiet", "--no-deps", "--link-mode=copy"];
        self.command("uv").args(options).args(what).run()
    }
}

pub(crate) fn only_file(dir: &Path) -> Result<PathBuf> {
    Ok(fs::read_dir(dir)?.next().context("nothing was built")??.path())
}
