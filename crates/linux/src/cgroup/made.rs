//! One run's cgroup, from its making to its removal. Everything here may block.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use provebox_core::text::word;
use rustix::process::Pid;

use super::find::{Controller, lists, read};
use super::systemd::Scope;
use crate::limits::{Allotment, Home};

const PREFIX: &str = "provebox-run-";
/// The kernel takes no larger count.
const MOST_PROCESSES: u64 = 1 << 22;

/// It is locked while in use, so a later run can tell and remove one whose owner was killed.
pub(crate) struct Cgroup {
    dir: PathBuf,
    _lock: File,
    /// The file that counts kills for lack of memory, if memory is limited.
    kills: Option<&'static str>,
    _scope: Option<Scope>,
}

impl Cgroup {
    /// Makes the cgroup for `allotment`, and moves `command` there.
    pub(crate) fn around(command: Pid, allotment: &Allotment) -> io::Result<Self> {
        let Allotment { home, memory, processes } = allotment;
        let scope = match home {
            Home::Systemd(manager) => Some(Scope::around(command, manager)?),
            _ => None,
        };
        let (parent, is_v1) =
            (scope.as_ref().map_or(home.dir(), Scope::dir), matches!(home, Home::V1(_)));
        let wanted = [memory.and(Some(Controller::Memory)), processes.and(Some(Controller::Pids))];
        for name in wanted.into_iter().flatten().map(Controller::name).filter(|_| !is_v1) {
            if !lists(&read(parent, "cgroup.subtree_control"), ' ', name) {
                write(parent, "cgroup.subtree_control", format_args!("+{name}"))?;
            }
        }
        let (dir, lock) = make(parent)?;
        let kills = memory.and(Some(if is_v1 { "memory.oom_control" } else { "memory.events" }));
        let cgroup = Cgroup { dir, _lock: lock, kills, _scope: scope };

        if let Some(bytes) = memory.map(|bytes| bytes.min(i64::MAX as u64)) {
            // What is swapped out is still used. A kernel without swap lacks those files.
            let (limit, further): (_, &[_]) = match is_v1 {
                true => (
                    "memory.limit_in_bytes",
                    &[
                        ("memory.memsw.limit_in_bytes", bytes),
                        ("memory.swappiness", 0),
                        ("memory.oom_control", 0),
                    ],
                ),
                false => ("memory.max", &[("memory.swap.max", 0), ("memory.oom.group", 1)]),
            };
            write(&cgroup.dir, limit, bytes)?;
            for (file, value) in further.iter().filter(|(file, _)| cgroup.dir.join(file).exists()) {
                write(&cgroup.dir, file, value)?;
            }
        }
        if let Some(count) = processes {
            write(&cgroup.dir, "pids.max", count.min(&MOST_PROCESSES))?;
        }
        write(&cgroup.dir, "cgroup.procs", command.as_raw_nonzero())?;
        Ok(cgroup)
    }

    pub(crate) fn limits_memory(&self) -> bool {
        self.kills.is_some()
    }

    /// Whether the kernel has killed one of its processes for lack of memory.
    pub(crate) fn ran_out(&self) -> bool {
        let counts = self.kills.map(|file| read(&self.dir, file)).unwrap_or_default();
        counts.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let dir = std::mem::take(&mut self.dir);
        let is_busy = move || {
            let busy = fs::remove_dir(&dir).is_err_and(|e| e.kind() == ErrorKind::ResourceBusy);
            // Only v2 has this, and it matters only if the init was killed.
            let _ = busy.then(|| write(&dir, "cgroup.kill", 1));
            busy
        };
        // The run was dropped, and its tree is still ending.
        if is_busy() {
            let _ = std::thread::Builder::new().name("provebox-cgroup".into()).spawn(move || {
                for _ in (0..1000).take_while(|_| is_busy()) {
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
        }
    }
}

/// Makes and locks a directory in `parent`, after removing those that nobody holds.
fn make(parent: &Path) -> io::Result<(PathBuf, File)> {
    for entry in fs::read_dir(parent)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Some(_stale) = lock(&entry.path())
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
    for _ in 0..64 {
        let dir = parent.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
        fs::create_dir(&dir)?;
        // Another run's sweep may take it between its making and its locking.
        match lock(&dir) {
            Some(lock) if dir.is_dir() => return Ok((dir, lock)),
            _ => drop(fs::remove_dir(&dir)),
        }
    }
    Err(io::Error::other("no new cgroup could be locked"))
}

fn lock(dir: &Path) -> Option<File> {
    File::open(dir).ok().filter(|file| file.try_lock().is_ok())
}

pub(super) fn write(dir: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    let opened = File::options().write(true).open(dir.join(file));
    opened
        .and_then(|mut opened| opened.write_all(value.to_string().as_bytes()))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", word(dir.join(file)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_run_sweeps_only_what_is_ours_and_nobody_holds() {
        let parent = tempfile::tempdir().unwrap();
        let (live, _held) = make(parent.path()).unwrap();
        let [stale, foreign] =
            [&format!("{PREFIX}0"), "other"].map(|name| parent.path().join(name));
        [&stale, &foreign].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        make(parent.path()).unwrap();
        assert_eq!([live, stale, foreign].map(|dir| dir.exists()), [true, false, true]);
    }
}
