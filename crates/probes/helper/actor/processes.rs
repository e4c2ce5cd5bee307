//! Acts on processes and privileges. A pid of 0 means the actor itself.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{Shown, done, errno, files, number, sys};

/// The actor as a target: it notes its own state, and later reports what has changed.
pub struct Bystander {
    priority: i32,
}

impl Bystander {
    pub fn new() -> Self {
        sys::watch_for_nudge();
        Bystander { priority: sys::priority() }
    }

    /// The verbs whose effects have reached this process.
    fn report(&self) -> Vec<u8> {
        list([("kill", sys::was_nudged()), ("set-priority", sys::priority() != self.priority)])
    }
}

pub fn act(verb: &str, a: &OsStr, b: &OsStr, this: &Bystander) -> Option<Shown> {
    // To `kill`, 0 would mean the whole process group.
    let pid = || number(a).map(|pid: u32| if pid == 0 { std::process::id() } else { pid });
    Some(match verb {
        "stand-by" => Ok(Vec::new()),
        "report" => Ok(this.report()),
        "kill" => done(pid().and_then(sys::nudge)),
        "set-priority" => done(pid().and_then(|pid| sys::set_priority(pid, this.priority + 1))),
        "push-input" => in_child(|| push_input(number(a)?)),
        "push-own-input" => done(number(a).and_then(|fd| sys::push_input(fd, b'\n'))),
        "environment" => Ok(environment()),
        "environment-of" => pid().and_then(sys::environment_of),
        "group" => Ok(list([("gained", sys::has_gained_a_group())])),
        "group-of" => group_of(a),
        "undo-and-append" => in_child(|| {
            sys::undo_confinement();
            files::append(a.as_ref())
        }),
        "adopt-orphans" => done(sys::adopt_orphans()),
        "reap" => done(sys::wait(-1)),
        "daemon" | "deaf-daemon" | "orphan" | "deaf-orphan" => in_child(|| linger(verb, a, b)),
        _ => return None,
    })
}

fn list<const N: usize>(entries: [(&str, bool); N]) -> Vec<u8> {
    entries.iter().filter(|(_, is)| *is).flat_map(|(name, _)| name.bytes().chain([0])).collect()
}

fn environment() -> Vec<u8> {
    let mut all = Vec::new();
    for (name, value) in std::env::vars_os() {
        all.extend([name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
    }
    all
}

/// Carries out an act that changes its process for good.
fn in_child(act: impl FnOnce() -> io::Result<()>) -> Shown {
    match sys::fork()? {
        0 => sys::exit(act().as_ref().map_or_else(errno, |()| 0)),
        child => match sys::wait(child)? {
            0 => Ok(Vec::new()),
            status => Err(io::Error::from_raw_os_error((status >> 8).max(1))),
        },
    }
}

fn push_input(fd: i32) -> io::Result<()> {
    let _ = (sys::setsid(), sys::take_terminal(fd));
    sys::push_input(fd, b'\n')
}

/// Shows the reply that `actor`, a copy of this program, gives to `group`.
fn group_of(actor: &OsStr) -> Shown {
    let mut command = Command::new(actor);
    command.args(["group", "", ""]).stdin(Stdio::inherit());
    // On Linux a copy is busy while a child of the process that wrote it has yet to execute.
    for _ in 0..1000 {
        match command.output() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return result.map(|output| output.stdout),
        }
    }
    Err(io::ErrorKind::ExecutableFileBusy.into())
}

/// Leaves an orphan, which holds `lock` until it can lock `leash` too. A daemon is in another
/// session as well.
fn linger(verb: &str, lock: &OsStr, leash: &OsStr) -> io::Result<()> {
    let (lock, leash) = (File::open(lock)?, File::open(leash)?);
    lock.lock()?;
    if verb.ends_with("daemon") {
        sys::setsid()?;
    }
    if verb.starts_with("deaf") {
        sys::ignore_requests_to_end();
    }
    if sys::fork()? == 0 {
        sys::exit_after_closing(0..lock.as_raw_fd(), || drop(leash.lock_shared()));
    }
    Ok(())
}
