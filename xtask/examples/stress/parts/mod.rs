//! Runs each part on each backend, and takes stock after it.

mod checkpoints;
mod crowd;
mod faults;
mod killed;
mod sessions;
mod stock;
mod stream;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use provebox_tests::{Backend, Lab, backends, reset_signals, state_dir};
use rustix::process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit};

use self::stock::Stock;

/// A run that takes longer has hung.
const HANG: Duration = Duration::from_secs(180);

/// One part on one backend.
struct Trial {
    backend: &'static Backend,
    lab: Lab,
    cli: PathBuf,
    is_short: bool,
    seed: u64,
}

/// It returns its figures.
type Part = fn(&Trial) -> Result<String>;

pub(crate) fn run() -> Result<()> {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let [cli, short, seed, only] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        anyhow::bail!("run `cargo xtask stress` instead");
    };
    let chosen = |list: &str, name: &str| list.is_empty() || list.split(',').any(|it| it == name);
    let named = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
    // A panic on one of the library's threads might otherwise go unnoticed.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Ordering::Relaxed);
        report(panic);
    }));
    // Whatever is orphaned becomes our child, and so is counted.
    set_child_subreaper(Some(getpid()))?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(1 << 16)), maximum })?;

    let parts: [(&str, Part); 8] = [
        ("crowd", crowd::run),
        ("killed", killed::run),
        ("faults", faults::run),
        ("stream", stream::run),
        ("series", sessions::series),
        ("sessions", sessions::many),
        ("checkpoints", checkpoints::run),
        ("verdicts", verdicts::run),
    ];
    let mut failures = Vec::new();
    println!("| Backend | Part | Seconds | Result |\n|---|---|--:|---|");
    for backend in backends().filter(|backend| chosen(&named, &backend.name)) {
        for (name, part) in parts.into_iter().filter(|(name, _)| chosen(only, name)) {
            let (is_short, seed) = (short.parse()?, seed.parse()?);
            let trial = Trial { backend, lab: Lab::default(), cli: cli.into(), is_short, seed };
            let began = Instant::now();
            let result = trial.audited(part);
            let shown = result.as_deref().unwrap_or("**failed**");
            println!("| `{}` | {name} | {} | {shown} |", backend.name, began.elapsed().as_secs());
            if let Err(why) = result {
                eprintln!("{why:#}");
                failures.push(format!("{} {name}", backend.name));
            }
        }
    }
    ensure!(failures.is_empty(), "failed with --seed {seed}: {}", failures.join(", "));
    ensure!(PANICS.load(Ordering::Relaxed) == 0, "a thread panicked");
    Ok(())
}

impl Trial {
    fn audited(&self, part: Part) -> Result<String> {
        // The first runs make what all later ones share.
        let first = self.lab.sh(self.backend, "").blocking().output();
        ensure!(first.success(), "{first}");
        self.works(state_dir())?;
        let before = Stock::take(self)?;
        let figures = part(self);
        let leaks = before.await_return(self);
        figures.and_then(|figures| leaks.map(|()| figures))
    }

    /// How much to do: the full and the short amount, and those for a container.
    fn amount(&self, native: [usize; 2], container: [usize; 2]) -> usize {
        (if self.backend.is_container() { container } else { native })[usize::from(self.is_short)]
    }

    /// `provebox run`, started by `wrapper`. A script's `$0` marks its processes as this trial's.
    fn cli(&self, wrapper: &[&str], options: &[&str], script: &str) -> Command {
        let mut command = Command::new("env");
        command.args(wrapper).arg(&self.cli).arg("run").args(self.backend.flags()).args(options);
        command.args(["--", "/bin/sh", "-c", script]).arg(&self.lab.root);
        command.current_dir(&self.lab.ws).stdin(Stdio::null());
        command.env("HOME", &self.lab.home).env("PATH", Lab::PATH).env("LC_ALL", "C");
        reset_signals(&mut command).env("PROVEBOX_STATE_DIR", state_dir());
        command
    }

    /// Checks that an ordinary run works with `state` as it has been left.
    fn works(&self, state: &Path) -> Result<()> {
        let ended = end(self.cli(&[], &[], "echo fine").env("PROVEBOX_STATE_DIR", state))?;
        ensure!(ended.is(0, "fine\n"), "an ordinary run gave {ended:?}");
        Ok(())
    }
}

#[derive(Debug)]
struct Ended {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ended {
    fn is(&self, status: i32, stdout: &str) -> bool {
        self.status == Some(status) && self.stdout == stdout
    }

    /// Whether provebox said that it could not do the job, and ran nothing.
    fn is_refusal(&self) -> bool {
        self.is(125, "") && self.stderr.starts_with("provebox: ")
    }
}

/// Runs `command`, which must neither hang nor panic. Its output must fit in a pipe.
fn end(command: &mut Command) -> Result<Ended> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > HANG {
            child.kill()?;
            child.wait()?;
            anyhow::bail!("{command:?} hung");
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let output = child.wait_with_output()?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure!(!stderr.contains("panicked"), "{command:?}: {stderr}");
    Ok(Ended { status: output.status.code(), stdout, stderr })
}

/// A line of a process's status, in KiB.
fn memory(process: &str, line: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let value = status.lines().find_map(|it| it.strip_prefix(line)?.split_whitespace().nth(1));
    Ok(value.context("the process has ended")?.parse()?)
}
