//! Everything that a run could leave behind.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use provebox_tests::state_dir;

use super::Trial;

/// How long the kernel and an engine get to finish cleaning up.
const SETTLING: Duration = Duration::from_secs(60);

pub(super) struct Stock {
    things: BTreeSet<String>,
    descriptors: usize,
    threads: usize,
}

impl Stock {
    pub(super) fn take(trial: &Trial) -> Result<Stock> {
        let mut things = BTreeSet::from_iter(processes(trial));
        let is_ours = |text: &str| {
            [&trial.lab.root, state_dir()].iter().any(|dir| text.contains(&*dir.to_string_lossy()))
        };
        let mounts = fs::read("/proc/self/mountinfo")?;
        let mounts = String::from_utf8_lossy(&mounts);
        things.extend(mounts.lines().filter(|it| is_ours(it)).map(|it| format!("mount {it}")));
        things.extend(cgroups(Path::new("/sys/fs/cgroup")).map(|it| format!("cgroup {it:?}")));
        things.extend(temp_files(trial).map(|path| format!("temp file {path:?}")));
        if trial.backend.is_container() {
            let format = r#"container {{.ID}} {{.State}} {{.Label "provebox.stage"}}"#;
            let list = Command::new("docker").args(["ps", "--all", "--format", format]).output()?;
            ensure!(list.status.success(), "`docker ps` failed");
            let list = String::from_utf8_lossy(&list.stdout);
            things.extend(list.lines().filter(|it| is_ours(it)).map(str::to_owned));
        }
        let count = |dir| entries(Path::new(dir)).count();
        Ok(Stock { things, descriptors: count("/proc/self/fd"), threads: count("/proc/self/task") })
    }

    /// What there is now, and was not then.
    pub(super) fn growth(&self, trial: &Trial) -> Result<Vec<String>> {
        let now = Stock::take(trial)?;
        // A process that stays may change its name and its state, which follow in brackets.
        let identity = |thing: &'_ String| thing.split(" [").next().map(str::to_owned);
        let known: BTreeSet<_> = self.things.iter().map(identity).collect();
        let mut more: Vec<_> =
            now.things.iter().filter(|it| !known.contains(&identity(it))).cloned().collect();
        let counts = [
            ("descriptors", now.descriptors, self.descriptors),
            ("threads", now.threads, self.threads),
        ];
        let grown = counts.into_iter().filter(|(_, now, then)| now > then);
        more.extend(grown.map(|(what, now, then)| format!("{} {what}", now - then)));
        Ok(more)
    }

    pub(super) fn await_return(&self, trial: &Trial) -> Result<()> {
        settle("leaked", || self.growth(trial))
    }
}

/// Waits until `left` finds nothing.
pub(super) fn settle(what: &str, mut left: impl FnMut() -> Result<Vec<String>>) -> Result<()> {
    let began = Instant::now();
    loop {
        let left = left()?;
        if left.is_empty() {
            return Ok(());
        }
        let some = &left[..left.len().min(5)];
        ensure!(began.elapsed() < SETTLING, "{} {what}, such as {some:?}", left.len());
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Our children, zombies included, and those of an engine that bear the trial's mark.
pub(super) fn processes(trial: &Trial) -> Vec<String> {
    let (parent, mark) =
        (format!("PPid:\t{}\n", std::process::id()), trial.lab.root.to_string_lossy());
    let found = entries(Path::new("/proc")).filter_map(|dir| {
        let read =
            |name| Some(String::from_utf8_lossy(&fs::read(dir.join(name)).ok()?).into_owned());
        let (status, line) = (read("status")?, read("cmdline")?);
        let is_ours = status.contains(&parent) || line.contains(&*mark);
        let summary: Vec<&str> = status.lines().take(3).collect();
        is_ours.then(|| format!("process {dir:?} {summary:?}"))
    });
    found.collect()
}

fn cgroups(dir: &Path) -> Box<dyn Iterator<Item = PathBuf>> {
    let is_dir = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    Box::new(entries(dir).filter(is_dir).flat_map(|path| match has_prefix(&path, "provebox-") {
        true => Box::new([path].into_iter().filter(|path| is_unheld(path))),
        false => cgroups(&path),
    }))
}

/// What is in the places where runs keep files. Where another caller may have runs under way, only
/// what nobody holds counts; holding one ourselves would show as a descriptor.
fn temp_files(trial: &Trial) -> impl Iterator<Item = PathBuf> {
    let own = format!("provebox-{}", rustix::process::geteuid().as_raw());
    let bases = ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().chain([state_dir()]);
    let runs: Vec<_> = bases.flat_map(|base| entries(&base.join(&own))).collect();
    let runs = runs.into_iter().filter(|path| has_prefix(path, "run-") && is_unheld(path));
    runs.chain(entries(&trial.lab.home))
}

fn is_unheld(dir: &Path) -> bool {
    File::open(dir).is_ok_and(|dir| dir.try_lock_shared().is_ok())
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
