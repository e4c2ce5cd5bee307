//! Running as an ordinary user, from root.
//!
//! That user may be able to reach neither the checkout nor the toolchain. So root builds, and the
//! user runs copies in a temporary directory, with a home of its own there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::Run;
use crate::workspace::{self, root};

const CLI: &str = "bin/provebox";
const HOME: &str = "home";
const SOURCE: &str = "source";

/// Variables that tests read, by prefix. The others describe root's account.
const KEPT: &[&str] = &[
    "PROVEBOX_EXPECT",
    "PROVEBOX_TEST_NODE",
    "PROVEBOX_TEST_PYTHON",
    "PROVEBOX_TEST_TOOLS",
    "PROVEBOX_TEST_WITHOUT",
    "PROPTEST_",
    "RUST_",
    "CARGO_PKG_",
    "CI",
    "LANG",
    "TERM",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    uid: u32,
    copies: PathBuf,
    program: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// The directory that holds the copies and the home.
pub(crate) struct Copies {
    uid: u32,
    dir: TempDir,
}

impl Copies {
    pub(crate) fn new(uid: u32, cli: &Path) -> Result<Self> {
        ensure!(cfg!(unix), "--uid needs a Unix host");
        let own = Command::new("id").arg("-u").read()?;
        ensure!(own.trim_ascii() == b"0", "--uid needs root; leave it out to test as yourself");

        let dir = TempDir::with_prefix("provebox-xtask-")?;
        let copies = dir.path();
        workspace::copy(cli, &copies.join(CLI))?;
        // Tests read their snapshots from the source tree.
        for file in workspace::sources()? {
            workspace::copy(&root().join(&file), &copies.join(SOURCE).join(&file))?;
        }
        fs::create_dir(copies.join(HOME))?;
        Command::new("chmod").args(["-R", "a+rX"]).arg(copies).run()?;
        Command::new("chown").arg(format!("{uid}:{uid}")).arg(copies.join(HOME)).run()?;
        Ok(Copies { uid, dir })
    }

    /// The CLI, as the user.
    pub(crate) fn cli(&self) -> Command {
        command(self.uid, self.dir.path(), &self.cli_path())
    }

    pub(crate) fn cli_path(&self) -> PathBuf {
        self.dir.path().join(CLI)
    }

    /// A copy of `program`, as the user.
    pub(crate) fn copy_of(&self, program: &Path) -> Result<Command> {
        let copy = self.cli_path().with_file_name("other");
        workspace::copy(program, &copy)?;
        Command::new("chmod").arg("a+rx").arg(&copy).run()?;
        Ok(command(self.uid, self.dir.path(), &copy))
    }

    /// `program` as that user, in the copy of the checkout's directory `dir`.
    pub(crate) fn in_source(&self, program: &Path, dir: &str) -> Command {
        let mut command = command(self.uid, self.dir.path(), program);
        command.current_dir(self.dir.path().join(SOURCE).join(dir));
        command
    }

    /// Makes `cargo test` start each test program, doc tests included, through [`run`].
    pub(crate) fn run_tests_of(&self, cargo: &mut Command) -> Result<()> {
        // JSON's array of strings is TOML's too.
        let runner = (env::current_exe()?, "as-user", "--", self.uid.to_string(), self.dir.path());
        let runner = serde_json::to_string(&runner).context("Cargo's runner must be UTF-8")?;
        // A runner that is set for the exact target would win over one set for a `cfg`.
        let version = String::from_utf8(workspace::cargo("-vV").read()?)?;
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        let host = host.context("`cargo -vV` names no host")?;
        cargo.arg("--config").arg(format!("target.{host}.runner={runner}"));
        Ok(())
    }
}

/// Runs a copy of one test program as the user, in the copy of its package.
pub(crate) fn run(Args { uid, copies, program, args }: &Args) -> Result<()> {
    // Doc tests run side by side, and all have the same name.
    let dir = TempDir::new_in(copies)?;
    let copy = dir.path().join(program.file_name().context("the program has no name")?);
    workspace::copy(program, &copy)?;
    Command::new("chmod").args(["-R", "a+rX"]).arg(dir.path()).run()?;

    let source = copies.join(SOURCE);
    let package = source.join(env::current_dir()?.strip_prefix(root().canonicalize()?)?);
    command(*uid, copies, &copy)
        .args(args)
        .current_dir(&package)
        .env("CARGO_MANIFEST_DIR", &package)
        .env("INSTA_WORKSPACE_ROOT", &source)
        // Merged doc tests start their own program again for each test.
        .env("RUSTDOC_DOCTEST_BIN_PATH", &copy)
        .env("PROVEBOX_TEST_BINARY", copies.join(CLI))
        .run()
}

fn command(uid: u32, copies: &Path, program: &Path) -> Command {
    let kept = env::vars_os().filter(|(name, _)| {
        KEPT.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let mut command = become_user(uid, program);
    command.env_clear().envs(kept).env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command.env("HOME", copies.join(HOME)).current_dir(copies.join(HOME));
    command
}

/// `program` as `uid`, whose only other group is the one that may use Docker.
#[cfg(unix)]
fn become_user(uid: u32, program: &Path) -> Command {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    let group = fs::metadata("/var/run/docker.sock").map(|socket| socket.gid()).ok();
    // The standard library can drop supplementary groups, but not set them.
    let Some(group) = group.filter(|&group| group != 0 && cfg!(target_os = "linux")) else {
        let mut command = Command::new(program);
        command.uid(uid).gid(uid);
        return command;
    };
    let mut command = Command::new("setpriv");
    command.args([format!("--reuid={uid}"), format!("--regid={uid}"), format!("--groups={group}")]);
    command.arg("--").arg(program);
    command
}

#[cfg(not(unix))]
fn become_user(_: u32, program: &Path) -> Command {
    Command::new(program)
}
