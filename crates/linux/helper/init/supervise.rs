//! The init's life while the command runs: reap, pass signals on, and leave nothing behind.

use crate::broker::{self, Broker};
use crate::channel::SocketChannel;
use crate::control::{self, CONTROL, send};
use crate::rt::Result;
use crate::sys::{
    self, CLONE_FILES, CLONE_VM, ECHILD, Fd, Pid, SIGKILL, STREAMS, Target, WCONTINUED, WNOHANG,
    WUNTRACED,
};
use crate::wire::{Confine, Rest, failed, order, report};
use crate::{Prepared, command, process, view};

/// The command and its descendants. One with no terminal starts in our own process group. We block
/// every signal, so of those sent to that group only SIGKILL reaches us.
struct Tree {
    command: Pid,
    terminal: Option<Fd>,
    /// The command's wait status and the time of its end, once it has been reaped.
    ended: Option<(u64, u64)>,
}

/// Starts the command in a child, and returns the init's exit code once its whole tree is gone.
pub fn run(recipe: &Rest<'static>, mut prepared: Prepared, caller: Option<Fd>) -> u8 {
    let exits = process::lead_session()
        .and_then(|()| sys::become_opaque())
        .and_then(|()| prepared.broker.as_mut().map_or(Ok(()), broker::Settings::enter))
        .and_then(|()| sys::child_exits())
        .unwrap_or_else(|error| control::fail(failed::FORK, error));
    let began = sys::now();
    let files = if prepared.broker.is_some() { CLONE_FILES } else { 0 };
    // The child borrows our memory until it executes, unless it joins a cgroup, which cannot kill a
    // process for memory that is another's.
    let joins_cgroups =
        recipe.confine.iter().flatten().any(|(_, step)| matches!(step, Confine::JoinCgroups));
    let memory = if joins_cgroups { 0 } else { CLONE_VM };
    // We resume when the child has executed the program or reported why it could not.
    let child = sys::vfork(files | memory, &|| command::become_command(recipe, &prepared))
        .unwrap_or_else(|error| control::fail(failed::FORK, error));
    send([report::STARTED, 0, 0, 0, 0]);
    // A reader sees the end of a stream only when every copy is closed.
    STREAMS.into_iter().for_each(sys::close);

    let mut tree = Tree { command: child, terminal: prepared.terminal, ended: None };
    // Whatever stops the watch, be it the caller's death or an error, the tree ends.
    let _ = match prepared.broker {
        Some(settings) => {
            let broker = Broker::start(settings, prepared.ruleset);
            broker
                .attend(|serve| tree.watch(&exits, caller.as_ref(), prepared.channel, Some(serve)))
        }
        None => tree.watch(&exits, caller.as_ref(), prepared.channel, None),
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
        mut channel: Option<SocketChannel>,
        mut broker: Option<broker::Duty<'_>>,
    ) -> Result<()> {
        while self.ended.is_none() {
            let listener = broker.as_ref().map(broker::Duty::listener);
            let [exited, ordered, orphaned, asked, called] = sys::poll_readable(
                [
                    Some(exits.raw()),
                    Some(CONTROL),
                    caller.map(Fd::raw),
                    channel.as_ref().map(SocketChannel::raw),
                    listener,
                ],
                broker.as_ref().and_then(broker::Duty::patience),
            )?;
            if orphaned != 0 {
                break;
            }
            if asked != 0 {
                channel = channel.filter(|channel| channel.answer().is_ok());
            }
            if ordered != 0 {
                let mut order = [0; 2];
                sys::read_exactly(CONTROL, &mut order)?;
                match (order[0], order[1].into()) {
                    (order::COMMAND, signal) => sys::kill(Target::Process(self.command), signal),
                    (order::GROUP, signal) => signal_group_of(self.command, signal),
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
                // We cannot find the rest of the tree. Killing our own group ends what is in it and us
                // too, and the caller learns of that from the missing report.
                sys::kill(Target::OwnGroup, SIGKILL);
                result
            }
        }
    }

    fn signal_foreground(&self, signal: usize) {
        match self.terminal.as_ref().map(sys::foreground) {
            // Only a group of our session can be in the foreground, but its last member may be gone.
            Some(Ok(group))
                if group > Pid::FIRST && sys::session_of(group) == Ok(sys::own_pid()) =>
            {
                sys::kill(Target::Group(group), signal)
            }
            _ => signal_group_of(self.command, signal),
        }
    }

    /// Whether a child had news.
    fn reap(&mut self, options: usize) -> Result<bool> {
        let follows_stops = self.terminal.is_some();
        let options = options | if follows_stops { WUNTRACED | WCONTINUED } else { 0 };
        let Some((pid, status)) = sys::wait(None, options)? else { return Ok(false) };
        if pid == self.command && self.ended.is_none() {
            match status & 0xff {
                0x7f | 0xff if follows_stops => {
                    send([report::PAUSED, u64::from(status & 0xff == 0x7f), 0, 0, 0])
                }
                _ => self.ended = Some((status, sys::now())),
            }
        }
        Ok(true)
    }
}

/// Every group in our session, or in one that a descendant made, holds only descendants.
fn signal_group_of(child: Pid, signal: usize) {
    match sys::group_of(child) {
        Ok(group) if group == sys::own_pid() => sys::kill(Target::OwnGroup, signal),
        Ok(group) => sys::kill(Target::Group(group), signal),
        Err(_) => {}
    }
}

/// Signals as much of the tree as can be named without a race, and tells whether that was anyone.
fn signal_all(signal: usize) -> Result<bool> {
    if sys::own_pid() == Pid::FIRST {
        // We are the init of a PID namespace, so "everyone" is the tree and nobody else.
        sys::kill(Target::Namespace, signal);
        return Ok(true);
    }
    if signal != SIGKILL {
        sys::kill(Target::OwnGroup, signal);
    }
    // A child's id cannot be reused until we reap it, and a group with that id is the child's own.
    let children = sys::open(c"/proc/thread-self/children", 0)?;
    let (mut chunk, mut digits, mut any) = ([0; 4096], 0, false);
    loop {
        let count = sys::read(children.raw(), &mut chunk)?;
        if count == 0 {
            return Ok(any);
        }
        for &byte in &chunk[..count] {
            if byte.is_ascii_digit() {
                digits = digits * 10 + usize::from(byte - b'0');
                continue;
            }
            let pid = Pid::new(core::mem::take(&mut digits));
            // A `/proc` of another PID namespace would list ids that are not our children's.
            if pid > Pid::FIRST && sys::is_child(pid) {
                if signal == SIGKILL {
                    sys::kill(Target::Group(pid), signal);
                    sys::kill(Target::Process(pid), signal);
                } else if sys::group_of(pid) != Ok(sys::own_pid()) {
                    signal_group_of(pid, signal);
                }
                any = true;
            } else if pid > Pid::FIRST {
                return Err(sys::EINVAL);
            }
        }
    }
}
