//! The init's life while the command runs: reap, pass signals on, and leave nothing behind.

use crate::broker::{self, Broker};
use crate::gate::Gate;
use crate::recipe::{self, Recipe, read_exactly, send};
use crate::rt::Result;
use crate::sys::{self, CLONE_FILES, CLONE_VM, ECHILD, Fd, SIGKILL, WNOHANG};
use crate::wire::{CONTROL_FD, order, report};
use crate::{State, command, process, view};

/// The group that a command with no terminal starts in. We block every signal, so only SIGKILL reaches us there.
const OUR_GROUP: isize = 0;

struct Tree {
    command: usize,
    terminal: Option<Fd>,
    /// The command's wait status and the time of its end, once it has been reaped.
    ended: Option<(u64, u64)>,
}

/// Starts the command in a child, and returns the init's exit code once its whole tree is gone.
pub fn run(recipe: Recipe, mut state: State) -> u8 {
    process::lead_session()
        .and_then(|()| process::become_opaque())
        .and_then(|()| state.broker.as_mut().map_or(Ok(()), broker::Settings::enter))
        .unwrap_or_else(|error| recipe::fail(u64::MAX, error));
    let exits = sys::child_exits().unwrap_or_else(|error| recipe::fail(u64::MAX, error));
    let began = sys::now();
    let files = if state.broker.is_some() { CLONE_FILES } else { 0 };
    // A cgroup cannot kill a process for memory that it only borrows.
    let memory = if state.joins_cgroups { 0 } else { CLONE_VM };
    // We resume when the child has executed the program or reported why it could not.
    let child = sys::vfork(files | memory, &|| command::become_command(recipe, &state))
        .unwrap_or_else(|error| recipe::fail(u64::MAX, error));
    send([report::STARTED, 0, 0, 0, 0]);
    // A reader sees the end of a stream only when every copy is closed.
    (0..CONTROL_FD).for_each(sys::close);

    let mut tree = Tree { command: child, terminal: state.terminal, ended: None };
    // Whatever stops the watch, be it the caller's death or an error, the tree ends.
    let _ = match state.broker {
        Some(settings) => {
            let broker = Broker::start(settings, state.ruleset);
            broker
                .attend(|serve| tree.watch(&exits, state.caller.as_ref(), state.gate, Some(serve)))
        }
        None => tree.watch(&exits, state.caller.as_ref(), state.gate, None),
    };
    let (Ok(()), Some((status, ended))) = (tree.end(), tree.ended) else { return 125 };
    let (cpu, peak) = sys::usage_of_children();
    send([report::ENDED, status, ended - began, cpu, peak]);
    0
}

impl Tree {
    /// Returns when the command has ended or must.
    fn watch(
        &mut self,
        exits: &Fd,
        caller: Option<&Fd>,
        mut gate: Option<Gate>,
        mut broker: Option<broker::Duty<'_>>,
    ) -> Result<()> {
        while self.ended.is_none() {
            let listener = broker.as_ref().map(broker::Duty::listener);
            let [exited, ordered, orphaned, asked, called] = sys::poll(
                [
                    Some(exits.raw()),
                    Some(CONTROL_FD),
                    caller.map(Fd::raw),
                    gate.as_ref().map(Gate::raw),
                    listener,
                ],
                broker.as_ref().and_then(broker::Duty::patience),
            )?;
            if orphaned != 0 {
                break;
            }
            if asked != 0 {
                gate = gate.filter(|gate| gate.answer().is_ok());
            }
            if ordered != 0 {
                let mut order = [0; 2];
                read_exactly(&mut order)?;
                match (order[0], order[1].into()) {
                    (order::COMMAND, signal) => sys::kill(self.command as isize, signal),
                    (order::GROUP, signal) => signal_group_of(self.command as isize, signal),
                    (order::FOREGROUND, signal) => self.signal_foreground(signal),
                    (order::LEND_VIEW, _) => view::lend()?,
                    (_, SIGKILL) => break,
                    (_, signal) => drop(signal_all(signal)?),
                }
            }
            if exited != 0 {
                sys::read(exits.raw(), &mut [0; 128])?;
                while self.reap(WNOHANG)? {}
            }
            // A listener hangs up for good when its last process is ending.
            broker = broker.filter(|_| called == 0 || called & sys::POLLIN != 0);
            if let Some(broker) = &mut broker {
                if called != 0 {
                    broker.serve();
                }
                broker.tend();
            }
        }
        Ok(())
    }

    /// Kills and reaps until the kernel says that we have no child. Each orphan becomes ours, so
    /// that means no descendant.
    fn end(&mut self) -> Result<()> {
        let mut sweep = || -> Result<()> {
            loop {
                while self.reap(WNOHANG)? {}
                if signal_all(SIGKILL)? {
                    self.reap(0)?;
                }
            }
        };
        match sweep() {
            Err(ECHILD) => Ok(()),
            result => {
                // The last resort ends us too, and the missing report tells the caller.
                sys::kill(OUR_GROUP, SIGKILL);
                result
            }
        }
    }

    fn signal_foreground(&self, signal: usize) {
        match self.terminal.as_ref().map(sys::foreground) {
            // Only a group of our session can be in the foreground, but its last member may be gone.
            Some(Ok(group)) if group > 1 && sys::session_of(group) == Ok(sys::own_pid()) => {
                sys::kill(-(group as isize), signal)
            }
            _ => signal_group_of(self.command as isize, signal),
        }
    }

    /// Whether a child had news.
    fn reap(&mut self, options: usize) -> Result<bool> {
        const STOPS_AND_CONTINUATIONS: usize = 2 | 8;
        let follows_stops = self.terminal.is_some();
        let options = options | if follows_stops { STOPS_AND_CONTINUATIONS } else { 0 };
        let (pid, status) = sys::wait(-1, options)?;
        if pid == self.command && self.ended.is_none() {
            match status & 0xff {
                0x7f | 0xff if follows_stops => {
                    send([report::PAUSED, u64::from(status & 0xff == 0x7f), 0, 0, 0])
                }
                _ => self.ended = Some((status, sys::now())),
            }
        }
        Ok(pid != 0)
    }
}

/// Every group in our session, or in one that a descendant made, holds only descendants.
fn signal_group_of(child: isize, signal: usize) {
    match sys::group_of(child) {
        Ok(group) if group == sys::own_pid() => sys::kill(OUR_GROUP, signal),
        Ok(group) if group > 1 => sys::kill(-(group as isize), signal),
        _ => {}
    }
}

/// Signals as much of the tree as can be named without a race, and tells whether that was anyone.
fn signal_all(signal: usize) -> Result<bool> {
    if sys::own_pid() == 1 {
        // We are the init of a PID namespace, so "everyone" is the tree and nobody else.
        sys::kill(-1, signal);
        return Ok(true);
    }
    if signal != SIGKILL {
        sys::kill(OUR_GROUP, signal);
    }
    // A child's id cannot be reused until we reap it, and a group with that id is the child's own.
    let children = sys::open(c"/proc/thread-self/children", 0)?;
    let (mut chunk, mut pid, mut any) = ([0; 4096], 0, false);
    loop {
        let count = sys::read(children.raw(), &mut chunk)?;
        if count == 0 {
            return Ok(any);
        }
        for &byte in &chunk[..count] {
            if byte.is_ascii_digit() {
                pid = pid * 10 + isize::from(byte - b'0');
                continue;
            }
            // A `/proc` of another PID namespace would list ids that are not our children's.
            if pid > 1 && sys::is_child(pid) {
                if signal == SIGKILL {
                    sys::kill(-pid, signal);
                    sys::kill(pid, signal);
                } else if sys::group_of(pid) != Ok(sys::own_pid()) {
                    signal_group_of(pid, signal);
                }
                any = true;
            } else if pid > 1 {
                return Err(sys::EINVAL);
            }
            pid = 0;
        }
    }
}
