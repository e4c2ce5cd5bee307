//! Signalling, reaping and ending a command and its descendants.
//!
//! The calling process adopts every orphan. A command with no terminal starts in the process group
//! that has the caller's id, and the caller blocks every signal.

use crate::rt::Result;
use crate::sys::{self, ECHILD, Fd, Pid, SIGKILL, Target, WCONTINUED, WNOHANG, WUNTRACED};

pub struct Tree {
    pub command: Pid,
    pub terminal: Option<Fd>,
    /// The command's wait status and the time of its end, once it has been reaped.
    pub ended: Option<(u64, u64)>,
    /// Whether a command with a terminal is stopped, if that has changed since this was taken.
    pub paused: Option<bool>,
    /// How many of the other processes [`end`](Tree::end) has killed.
    pub killed: u64,
}

impl Tree {
    pub fn new(command: Pid, terminal: Option<Fd>) -> Self {
        Tree { command, terminal, ended: None, paused: None, killed: 0 }
    }

    /// Reaps each child that has ended, and tells whether any is left.
    pub fn reap_all(&mut self) -> Result<bool> {
        loop {
            match self.reap(WNOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => return Ok(true),
                Err(ECHILD) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
    }

    /// Kills and reaps until the kernel says that we have no child. Each orphan becomes ours, so
    /// that means no descendant.
    pub fn end(&mut self) -> Result<()> {
        let mut sweep = || -> Result<()> {
            let mut has_killed = false;
            loop {
                let mut reaped = self.reap(WNOHANG)?;
                if reaped.is_none() && signal_all(SIGKILL)? {
                    (has_killed, reaped) = (true, self.reap(0)?);
                }
                let was_killed = |(pid, status)| pid != self.command && status == SIGKILL as u64;
                self.killed += u64::from(has_killed && reaped.is_some_and(was_killed));
            }
        };
        match sweep() {
            Err(ECHILD) => Ok(()),
            result => {
                // We cannot find the rest of the tree, so this is all that we can end. It may take
                // us too, and the library learns of that from the missing report.
                sys::kill(first_group(), SIGKILL);
                result
            }
        }
    }

    pub fn signal_command(&self, signal: usize) {
        sys::kill(Target::Process(self.command), signal);
    }

    pub fn signal_group(&self, signal: usize) {
        signal_group_of(self.command, signal);
    }

    pub fn signal_foreground(&self, signal: usize) {
        match self.terminal.as_ref().map(sys::foreground) {
            // Only a group of our session can be in the foreground, but its last member may be gone.
            Some(Ok(group))
                if group > Pid::FIRST && sys::session_of(group) == Ok(sys::own_pid()) =>
            {
                sys::kill(Target::Group(group), signal)
            }
            _ => self.signal_group(signal),
        }
    }

    /// The child that had news, with its wait status.
    fn reap(&mut self, options: usize) -> Result<Option<(Pid, u64)>> {
        let follows_stops = self.terminal.is_some();
        let options = options | if follows_stops { WUNTRACED | WCONTINUED } else { 0 };
        let Some((pid, status)) = sys::wait(None, options)? else { return Ok(None) };
        if pid == self.command && self.ended.is_none() {
            match status & 0xff {
                0x7f | 0xff if follows_stops => self.paused = Some(status & 0xff == 0x7f),
                _ => self.ended = Some((status, sys::now())),
            }
        }
        Ok(Some((pid, status)))
    }
}

/// The group that has our id. To `kill`, group 1 would mean everybody.
fn first_group() -> Target {
    match sys::own_pid() {
        Pid::FIRST => Target::OwnGroup,
        own => Target::Group(own),
    }
}

fn signal_group_of(child: Pid, signal: usize) {
    match sys::group_of(child) {
        Ok(group) if group == sys::own_pid() => sys::kill(first_group(), signal),
        Ok(group) => sys::kill(Target::Group(group), signal),
        Err(_) => {}
    }
}

/// Signals as much of the tree as can be named without a race, and tells whether that was anyone.
pub fn signal_all(signal: usize) -> Result<bool> {
    if sys::own_pid() == Pid::FIRST {
        // We are the init of a PID namespace, so "everyone" is the tree and nobody else.
        sys::kill(Target::Namespace, signal);
        return Ok(true);
    }
    if signal != SIGKILL {
        sys::kill(first_group(), signal);
    }
    // A child's id cannot be reused until we reap it, and a group with that id is the child's own.
    let children = sys::open(c"/proc/thread-self/children", 0)?;
    let mut any = false;
    each_child(&children, |pid| {
        // A `/proc` of another PID namespace would list ids that are not our children's.
        if !sys::is_child(pid) {
            return Err(sys::EINVAL);
        }
        if signal == SIGKILL {
            sys::kill(Target::Group(pid), signal);
            sys::kill(Target::Process(pid), signal);
        } else if sys::group_of(pid) != Ok(sys::own_pid()) {
            signal_group_of(pid, signal);
        }
        any = true;
        Ok(())
    })?;
    Ok(any)
}

/// Visits each id in a thread's `children` file.
pub fn each_child(list: &Fd, mut visit: impl FnMut(Pid) -> Result<()>) -> Result<()> {
    let (mut chunk, mut digits) = ([0; 4096], 0);
    loop {
        let count = sys::read(list.raw(), &mut chunk)?;
        if count == 0 {
            return Ok(());
        }
        for &byte in &chunk[..count] {
            if byte.is_ascii_digit() {
                digits = digits * 10 + usize::from(byte - b'0');
            } else if let pid @ 2.. = core::mem::take(&mut digits) {
                visit(Pid::new(pid))?;
            }
        }
    }
}
