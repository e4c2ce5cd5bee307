//! `cargo xtask package-check`: the ways in which a stranger gets provebox.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::python::{self, Tools, only_file};
use crate::workspace::{self, Package, cargo, copy, root, write};

/// The one backend of the new crate, and what its tree must then lack.
const BACKEND: &str = "landlock";
const UNWANTED: &[&str] = &[
    "provebox-unshare",
    "provebox-bwrap",
    "provebox-docker",
    "provebox-seatbelt",
    "bollard",
    "rustls",
];

/// It writes in the workspace, and tries to write beside it.
const JOB: &str = "echo in > inside; echo out 2> /dev/null > ../outside; exit 0";

struct Check {
    /// Outside the checkout, and discarded.
    away: PathBuf,
    /// Shared by every build and kept, so that the dependencies are compiled once.
    target: PathBuf,
}

pub(crate) fn run() -> Result<()> {
    // Not /tmp, which a sandbox replaces with its own.
    let away = tempfile::Builder::new().prefix("provebox-package-").tempdir_in("/var/tmp")?;
    let target = workspace::target_dir()?.join("package-check");
    let check = Check { away: away.path().into(), target };
    let cli = check.unpack()?;
    check.packaged_cli(&cli)?;
    check.new_crate()?;
    let url = check.git_install()?;
    check.python(&url)
}

impl Check {
    /// Packages the workspace, and lets the unpacked crates stand in for the registry's. Returns
    /// the CLI's directory.
    fn unpack(&self) -> Result<PathBuf> {
        let flags = ["--quiet", "--workspace", "--no-verify", "--allow-dirty", "--locked"];
        self.cargo("package", root()).args(flags).run()?;
        let packages = workspace::packages()?;
        let (mut patches, mut cli) = (String::from("[patch.crates-io]\n"), None);
        for Package { name, version, .. } in packages.iter().filter(|it| it.publish.is_none()) {
            let dir = format!("{name}-{version}");
            let archive = self.target.join(format!("package/{dir}.crate"));
            Command::new("tar").arg("-xzf").arg(archive).current_dir(&self.away).run()?;
            for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
                let packed = fs::read(self.away.join(&dir).join(file)).unwrap_or_default();
                ensure!(packed == fs::read(root().join(file))?, "{dir} lacks {file}");
            }
            match name.as_str() {
                "provebox-cli" => cli = Some(self.away.join(dir)),
                _ => patches += &format!("{name}.path = \"{dir}\"\n"),
            }
        }
        write(&self.away.join(".cargo/config.toml"), patches)?;
        cli.context("provebox-cli was not packaged")
    }

    fn packaged_cli(&self, dir: &Path) -> Result<()> {
        self.build(dir)?;
        let mut cli = Command::new(self.target.join("debug/provebox"));
        self.try_out("packaged", cli.args(["run", "-c"]))
    }

    /// Its program is the packaged library's example of a shell tool.
    fn new_crate(&self) -> Result<()> {
        let (dir, version) = (self.away.join("newcomer"), env!("CARGO_PKG_VERSION"));
        let manifest = format!(
            r#"[package]
name = "newcomer"
edition = "2024"

[dependencies]
provebox = {{ version = "{version}", default-features = false, features = ["{BACKEND}"] }}
tokio = {{ version = "1", features = ["macros", "rt"] }}
"#
        );
        write(&dir.join("Cargo.toml"), manifest)?;
        let example = self.away.join(format!("provebox-{version}/examples/shell_tool.rs"));
        copy(&example, &dir.join("src/main.rs"))?;
        self.build(&dir)?;

        let tree = ["--quiet", "--prefix=none", "--edges=no-dev"];
        let tree = String::from_utf8(self.cargo("tree", &dir).args(tree).read()?)?;
        let holds = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
        ensure!(holds(&format!("provebox-{BACKEND}")), "no {BACKEND} in the tree:\n{tree}");
        for name in UNWANTED {
            ensure!(!holds(name), "the feature {BACKEND} brings in {name}");
        }
        self.try_out("dependency", &mut Command::new(self.target.join("debug/newcomer")))
    }

    /// From a new repository of the working tree, so that uncommitted changes are checked too.
    /// Returns its URL.
    fn git_install(&self) -> Result<String> {
        let repository = self.away.join("repository");
        for file in workspace::sources()? {
            copy(&root().join(&file), &repository.join(&file))?;
        }
        for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Snapshot"]] {
            let mut git = Command::new("git");
            git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            git.args(["-c", "user.name=check", "-c", "user.email=check@example.com"]);
            git.args(args).current_dir(&repository).run()?;
        }
        fs::remove_dir_all(self.away.join(".cargo"))?;
        let url = format!("file://{}", repository.display());
        let mut install = self.cargo("install", &self.away);
        install.args(["--quiet", "--debug", "--locked", "--git", &url, "provebox-cli", "--root"]);
        install.arg(&self.away).run()?;
        self.try_out("git", Command::new(self.away.join("bin/provebox")).args(["run", "-c"]))?;
        Ok(url)
    }

    /// The wheel takes a binary that exists, as a release's does. The others build their own.
    fn python(&self, repository: &str) -> Result<()> {
        let tools = Tools::install()?;
        let make = |what: &str, options: &[&str]| {
            let (mut maturin, out) = (tools.command("maturin"), self.away.join(what));
            maturin.arg(what).args(options).arg("--out").arg(&out);
            maturin.env("PROVEBOX_WHEEL_BINARY", self.away.join("bin/provebox"));
            self.settle(&mut maturin).run().and_then(|()| only_file(&out))
        };
        self.pip_install("wheel", make("build", &["--quiet", "--profile=dev"])?)?;
        self.pip_install("sdist", make("sdist", &[])?)?;
        self.pip_install("pip-git", format!("git+{repository}#subdirectory={}", python::PACKAGE))
    }

    /// Installs `source` in a new environment, and runs its binary and the README's example there.
    fn pip_install(&self, way: &str, source: impl AsRef<OsStr>) -> Result<()> {
        let venv = self.away.join(format!("venv-{way}"));
        Command::new(python::INTERPRETER).args(["-m", "venv"]).arg(&venv).run()?;
        let mut pip = Command::new(venv.join("bin/pip"));
        pip.args(["install", "--quiet", "--no-cache-dir"]).arg(source).current_dir(&self.away);
        self.settle(&mut pip).env("MATURIN_PEP517_ARGS", "--profile=dev").run()?;

        let binary = venv.join("bin/provebox");
        ensure!(!fs::read(&binary)?.starts_with(b"#!"), "{way}: provebox is only a script");
        self.try_out(&format!("{way}-binary"), Command::new(binary).args(["run", "-c"]))?;
        let readme = fs::read_to_string(root().join("README.md"))?;
        let example = readme.split_once("```python\n").and_then(|(_, rest)| rest.split_once("```"));
        let (example, _) = example.context("the README has no Python example")?;
        let script = format!("{example}import sys\nbox.run(sys.argv[1], shell=True, check=True)");
        self.try_out(way, Command::new(venv.join("bin/python")).args(["-c", &script]))
    }

    /// With the workspace's versions of the dependencies, so that no new release fails the check.
    fn build(&self, dir: &Path) -> Result<()> {
        copy(&root().join("Cargo.lock"), &dir.join("Cargo.lock"))?;
        self.cargo("build", dir).arg("--quiet").run()
    }

    /// Has `sandbox` run the job, which is its last argument, in a new home.
    fn try_out(&self, way: &str, sandbox: &mut Command) -> Result<()> {
        let home = self.away.join(format!("home-{way}"));
        let (project, outside) = (home.join("project"), home.join("outside"));
        fs::create_dir_all(&project)?;
        sandbox.arg(JOB).current_dir(&project).env("HOME", &home);
        sandbox.env("PROVEBOX_STATE_DIR", home.join("state")).run()?;
        ensure!(project.join("inside").exists(), "{way}: the command did not write its workspace");
        ensure!(!outside.exists(), "{way}: the command wrote outside its workspace");
        Command::new("sh").args(["-c", JOB]).current_dir(&project).run()?;
        ensure!(outside.exists(), "{way}: the write fails without a sandbox too");
        eprintln!("package-check: {way}: ok");
        Ok(())
    }

    fn cargo(&self, subcommand: &str, dir: &Path) -> Command {
        let mut cargo = cargo(subcommand);
        self.settle(&mut cargo).current_dir(dir);
        cargo
    }

    /// Has every Cargo that `command` runs build in our directory, and no more than is needed.
    fn settle<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0")
    }
}
