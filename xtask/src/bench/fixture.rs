//! The place where `/bin/true` is started, and the ways to start and measure it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::docker::EmptyImage;
use crate::process::Run;
use crate::python::Tools;
use crate::workspace;

/// Landlock's cost follows the number of entries beside a hidden path.
const HOME_ENTRIES: usize = 60;
/// The files of a large workspace.
pub(super) const LARGE: usize = 100_000;
const CREDENTIALS: &[&str] = &[
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".gnupg/pubring.kbx",
    ".kube/config",
    ".netrc",
    ".npmrc",
    ".ssh/id_ed25519",
];

/// A backend.
pub(super) type Choice = &'static str;

/// A git repository in a home with credentials. Programs are built when a row first needs them.
pub(super) struct Fixture {
    home: TempDir,
    pub(super) project: PathBuf,
    cli: Option<PathBuf>,
    cli_without_mcp: Option<PathBuf>,
    /// A small caller of the library, a large one, and Python.
    library: [Option<Child>; 3],
    pub(super) image: Option<EmptyImage>,
    /// What is running in the background, and the command that ends each.
    pub(super) started: BTreeMap<&'static str, Command>,
}

impl Fixture {
    pub(super) fn new() -> Result<Self> {
        // Not under /tmp: the sandboxes replace that, and would have no credentials left to hide.
        let home = TempDir::with_prefix_in("provebox-bench-", "/var/tmp")?;
        let project = home.path().join("project");
        workspace::write(&project.join("README"), "")?;
        fs::create_dir(home.path().join(".local"))?;
        for credential in CREDENTIALS {
            workspace::write(&home.path().join(credential), "not a secret\n")?;
        }
        for index in fs::read_dir(&home)?.count()..HOME_ENTRIES {
            let name = if index % 2 == 0 { format!("{index}") } else { format!("{index}/file") };
            workspace::write(&home.path().join(name), "")?;
        }
        let fixture = Fixture {
            home,
            project,
            cli: None,
            cli_without_mcp: None,
            library: [None, None, None],
            image: None,
            started: BTreeMap::new(),
        };
        fixture.init(&fixture.project).map(|()| fixture)
    }

    /// Makes `dir` a repository.
    pub(super) fn init(&self, dir: &Path) -> Result<()> {
        self.command("git").args(["init", "--quiet", "--initial-branch=main"]).arg(dir).run()
    }

    /// A place for a row's own files, which adds no entry to the home directory.
    pub(super) fn aside(&self, name: &str) -> PathBuf {
        self.home.path().join(".local").join(name)
    }

    /// `program` in the repository, without Cargo's variables: its library path slows every start.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("HOME", self.home.path()).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    pub(super) fn bwrap(&self) -> Command {
        // A bare name would be started by fork instead of posix_spawn, unlike the other rows.
        let mut bwrap = self.command("/usr/bin/bwrap");
        bwrap.args(["--unshare-all", "--ro-bind", "/", "/", "--bind"]).args([&self.project; 2]);
        bwrap.args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]);
        bwrap.args(["--die-with-parent", "--new-session", "/bin/true"]);
        bwrap
    }

    pub(super) fn cli(&mut self, choice: Choice) -> Result<Command> {
        self.cli_with(choice, &["--", "/bin/true"])
    }

    pub(super) fn cli_with(&mut self, backend: Choice, rest: &[&str]) -> Result<Command> {
        self.provebox(&[&["run", "--backend", backend], rest].concat())
    }

    pub(super) fn provebox(&mut self, args: &[&str]) -> Result<Command> {
        let program = self.cli.take().map_or_else(workspace::build_release_cli, Ok)?;
        let mut cli = self.command(&program);
        self.cli = Some(program);
        cli.args(args);
        Ok(cli)
    }

    /// A run from another build. Certificates belong to one build, so it keeps them in `state`.
    pub(super) fn other_cli(&mut self, program: PathBuf, state: &str) -> Result<Command> {
        let mut cli = self.command(program);
        cli.args(self.cli("auto")?.get_args());
        cli.env("PROVEBOX_STATE_DIR", self.aside("state").join(state));
        Ok(cli)
    }

    pub(super) fn cli_without_mcp(&mut self) -> Result<Command> {
        let build = || workspace::build_cli_without("release", "mcp");
        let program = self.cli_without_mcp.take().map_or_else(build, Ok)?;
        self.cli_without_mcp = Some(program.clone());
        self.other_cli(program, "without-mcp")
    }

    /// The milliseconds that one run takes in a long-lived, optimised caller of the library.
    pub(super) fn time_library(&mut self, backend: Choice) -> Result<f64> {
        self.ask_library(false, backend)
    }

    /// The same, in a caller that has 2 GiB resident.
    pub(super) fn time_large_library(&mut self, backend: Choice) -> Result<f64> {
        self.ask_library(true, backend)
    }

    /// The milliseconds that the same caller takes for one command in a session that it has open.
    pub(super) fn time_session(&mut self, backend: Choice) -> Result<f64> {
        self.ask_library(false, &format!("session {backend}"))
    }

    /// The milliseconds that it takes to open a session, and to have the outcome of a first command.
    pub(super) fn time_opening(&mut self, backend: Choice) -> Result<f64> {
        self.ask_library(false, &format!("open {backend}"))
    }

    /// The milliseconds that it takes to start the command with no sandbox.
    pub(super) fn time_spawning(&mut self) -> Result<f64> {
        self.ask_library(false, "bare")
    }

    /// The milliseconds that the library takes to read and resolve a policy with `count` inputs.
    pub(super) fn time_resolving(&mut self, count: usize) -> Result<f64> {
        let policy = self.aside(&format!("inputs-{count}.toml"));
        if !policy.exists() {
            let tree = self.repository_with(LARGE)?;
            let mut inputs: Vec<String> = (0..count).map(file_name).collect();
            fastrand::Rng::with_seed(1).shuffle(&mut inputs);
            let text =
                format!("extends = 'hermetic'\nworkspace = {tree:?}\nfiles.read = {inputs:?}");
            workspace::write(&policy, &text)?;
        }
        self.ask_library(false, &format!("resolve {}", policy.display()))
    }

    /// The CLI in a repository of `count` files.
    pub(super) fn cli_among(&mut self, count: usize, choice: Choice) -> Result<Command> {
        let mut cli = self.cli(choice)?;
        cli.current_dir(self.repository_with(count)?);
        Ok(cli)
    }

    pub(super) fn repository_with(&self, count: usize) -> Result<PathBuf> {
        let dir = self.aside(&format!("files-{count}"));
        if !dir.exists() {
            (0..count).try_for_each(|index| workspace::write(&dir.join(file_name(index)), ""))?;
            self.init(&dir)?;
        }
        Ok(dir)
    }

    fn ask_library(&mut self, is_large: bool, request: &str) -> Result<f64> {
        self.ask(usize::from(is_large), |fixture| fixture.start_library(is_large), request)
    }

    /// The milliseconds that a long-lived Python takes for one of the ways in `python.py`.
    pub(super) fn time_python(&mut self, way: &str) -> Result<f64> {
        self.ask(2, Fixture::start_python, way)
    }

    fn start_python(&self) -> Result<Child> {
        let (tools, bwrap) = (Tools::install()?, self.bwrap());
        tools.install_package("release", &workspace::build_release_cli()?)?;
        let mut python = self.command(tools.program("python"));
        python
            .args(["-c", include_str!("python.py")])
            .arg(bwrap.get_program())
            .args(bwrap.get_args());
        python.envs(std::env::var_os("PYTHONPATH").map(|path| ("PYTHONPATH", path)));
        python.env("PROVEBOX_STATE_DIR", self.aside("state/python"));
        python.stdin(Stdio::piped()).stdout(Stdio::piped()).start()
    }

    fn ask(
        &mut self,
        slot: usize,
        start: impl FnOnce(&Self) -> Result<Child>,
        request: &str,
    ) -> Result<f64> {
        let worker = self.library[slot].take().map_or_else(|| start(self), Ok)?;
        let Child { stdin: Some(requests), stdout: Some(answers), .. } =
            self.library[slot].insert(worker)
        else {
            unreachable!("both streams are piped");
        };
        writeln!(requests, "{request}")?;
        let answer =
            BufReader::new(answers).lines().next().context("the library's run failed")??;
        Ok(answer.parse::<f64>()? * 1e3)
    }

    fn start_library(&self, is_large: bool) -> Result<Child> {
        let program = workspace::build("release", &["--package=xtask", "--example=library"])?;
        self.command(program)
            .args(is_large.then_some("large"))
            // Certificates belong to one build, and must not displace the CLI's.
            .env("PROVEBOX_STATE_DIR", self.aside("state/library"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .start()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.started.values_mut().for_each(|end| drop(end.read()));
        // Waiting closes the worker's input, which ends it.
        self.library.iter_mut().flatten().for_each(|worker| drop(worker.wait()));
    }
}

/// A hundred files to a directory, and a hundred of those to one above.
pub(super) fn file_name(index: usize) -> String {
    format!("src{}/{}/{index}", index / 10_000, index / 100 % 100)
}

/// Milliseconds from spawn to reaped.
pub(super) fn time(mut command: Command) -> Result<f64> {
    let start = Instant::now();
    command.run()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// The milliseconds that it and all its descendants spent on a core.
#[cfg(unix)]
pub(super) fn processor_time(mut command: Command) -> Result<f64> {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;

    let spent = || getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
    let before = spent()?;
    command.run()?;
    Ok((spent()? - before).num_microseconds() as f64 / 1e3)
}

#[cfg(not(unix))]
pub(super) fn processor_time(_: Command) -> Result<f64> {
    anyhow::bail!("this needs Linux")
}

/// The resident MiB of the largest process. A child's peak starts at its parent's size, so the
/// small GNU time is the parent here.
pub(super) fn peak_memory(fixture: &Fixture, command: &Command) -> Result<f64> {
    let report = tempfile::NamedTempFile::new()?;
    let mut time = fixture.command("/usr/bin/time");
    time.args(["--format=%M", "--output"]).arg(report.path());
    time.current_dir(command.get_current_dir().unwrap_or(&fixture.project));
    time.arg(command.get_program()).args(command.get_args()).run()?;
    Ok(fs::read_to_string(&report)?.trim().parse::<f64>()? / 1024.)
}
