//! Asking the user's systemd for a cgroup.
//!
//! A login over SSH or on a console starts in a cgroup of root's, which only systemd can move a
//! process out of.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use provebox_core::text::show;
use rustix::process::Pid;

use super::made::write;
use crate::host;
use crate::launch::Idler;

const BUSCTL: [&str; 3] = ["/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"];
const SLICE: &str = "app.slice";

/// The cgroup of this user's systemd in the hierarchy at `mount`, if it can be asked.
pub(super) fn manager(mount: &Path) -> Option<PathBuf> {
    let uid = host::ids().0;
    let dir = mount.join(format!("user.slice/user-{uid}.slice/user@{uid}.service"));
    (dir.is_dir() && Path::new(&bus()).exists() && busctl().is_some()).then_some(dir)
}

fn bus() -> String {
    format!("/run/user/{}/bus", host::ids().0)
}

fn busctl() -> Option<&'static str> {
    BUSCTL.into_iter().find(|path| Path::new(path).exists())
}

/// A cgroup that is ours to divide. systemd removes it as soon as it is empty.
pub(super) struct Scope {
    dir: PathBuf,
    /// Keeps it, with its count of kills, after the command has ended.
    _keeper: Idler,
}

impl Scope {
    /// Moves `command` into a part of a new scope.
    pub(super) fn around(command: Pid, manager: &Path) -> io::Result<Self> {
        let (keeper, keepers_id) = Idler::start()?;
        let pids = [command, keepers_id].map(|pid| pid.as_raw_nonzero().to_string());
        let name = format!("provebox-{:016x}.scope", fastrand::u64(..));
        let call = Command::new(busctl().ok_or(io::ErrorKind::NotFound)?)
            .env_clear()
            .args([&format!("--address=unix:path={}", bus()), "--timeout=10", "call"])
            .args(["org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
            .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
            .args([&name, "fail", "4", "PIDs", "au", "2", &pids[0], &pids[1]])
            .args(["Delegate", "b", "true", "Slice", "s", SLICE])
            .args(["CollectMode", "s", "inactive-or-failed", "0"])
            .stdin(Stdio::null())
            .output()?;
        if !call.status.success() {
            let said = String::from_utf8_lossy(&call.stderr);
            return Err(io::Error::other(format!("systemd made no scope ({})", show(said.trim()))));
        }

        // The call only queues the job.
        let dir = manager.join(SLICE).join(name);
        let has_both = || super::find::read(&dir, "cgroup.procs").lines().count() == pids.len();
        let mut patience = 0..5000;
        while !has_both() {
            patience
                .next()
                .ok_or(io::Error::other("systemd did not move the command to its scope"))?;
            std::thread::sleep(Duration::from_millis(2));
        }
        // The scope itself must be empty to hand its controllers down.
        let hall = dir.join("keeper");
        fs::create_dir(&hall)?;
        pids.iter().try_for_each(|pid| write(&hall, "cgroup.procs", pid))?;
        Ok(Scope { dir, _keeper: keeper })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }
}
