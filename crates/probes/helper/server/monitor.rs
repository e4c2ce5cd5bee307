//! The parent of one command, which stays for as long as any of that command's tree does.
//!
//! macOS lets nobody adopt orphans. So the monitor leads a POSIX session, which an orphan keeps, and
//! a timeout finds the tree by that and by parents. It misses an orphan that has left the session.

use std::io::{self, ErrorKind, PipeReader};
use std::time::{Duration, Instant};

use crate::start::{Started, start};
use crate::sys::{self, Exits, SIGKILL, Watch};
use crate::tree::Tree;
use crate::wire::{Header, kind, step, stream, whom};
use crate::{invalid, number, receive, say, send};

/// How often we look at what a command does with its terminal.
const TICK: Duration = Duration::from_millis(25);
/// How often we look whether anything that a command left is still there.
const ROUND: Duration = Duration::from_secs(1);

struct Monitor {
    command: u32,
    orders: PipeReader,
    exits: Exits,
    tree: Tree,
    run: Started,
    /// The command's wait status and the time of its end, once it has been reaped.
    ended: Option<(i32, Instant)>,
    /// Whether the tree has been told to end.
    is_doomed: bool,
    is_paused: bool,
    /// How many of the other processes we have killed.
    killed: usize,
}

/// Runs the command that `request` asks for. After an error some of its tree may be left.
pub fn run(command: u32, request: &[u8], orders: PipeReader) -> io::Result<()> {
    let began = Instant::now();
    let prepare = || -> io::Result<_> {
        sys::lead_session()?;
        Ok((Exits::watch()?, Tree::new(std::process::id() as i32, None)?))
    };
    let prepared = prepare().map_err(|error| (step::PROCESS, error));
    let ((exits, tree), run) = match prepared.and_then(|it| Ok((it, start(request)?))) {
        Ok(started) => started,
        Err((step, error)) => {
            say(kind::FAILED, step, command, number(&error) as u32);
            return Ok(());
        }
    };
    say(kind::STARTED, 0, command, 0);
    let (ended, is_doomed, is_paused, killed) = (None, false, false, 0);
    let mut monitor =
        Monitor { command, orders, exits, tree, run, ended, is_doomed, is_paused, killed };
    // Whatever stops us early, be it the server's end or an error, the tree ends.
    let Err(error) = monitor.attend(began) else { return Ok(()) };
    monitor.end_tree()?;
    if error.kind() == ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) }
}

impl Monitor {
    fn attend(&mut self, began: Instant) -> io::Result<()> {
        let (status, ended) = loop {
            match self.ended {
                Some(ended) => break ended,
                None => self.turn()?,
            }
        };
        if self.is_doomed {
            self.end_tree()?;
        }
        self.report(status, ended - began);
        self.linger()
    }

    /// Waits until something can be done for the running command, and does it.
    fn turn(&mut self) -> io::Result<()> {
        let Started { pid, inlets, outlets, terminal } = &mut self.run;
        let [stdin, keys] = inlets.each_ref().map(|inlet| inlet.watch());
        let [out, err, screen] = outlets.each_ref().map(|outlet| outlet.watch());
        let [ordered, exited] = [Watch::input(Some(&self.orders)), Watch::input(Some(&self.exits))];
        // No signal need tell us that a stopped child goes on.
        let must_look = self.is_paused || terminal.as_ref().is_some_and(|it| it.takes_lines());
        let patience = inlets[0].patience().into_iter().chain(must_look.then_some(TICK)).min();
        let [ordered, exited, _, _, outputs @ ..] =
            sys::poll([ordered, exited, stdin, keys, out, err, screen], patience)?;

        // Before the output, so that a prompt finds the caller's terminal ready for its answer.
        if terminal.as_mut().is_some_and(|terminal| terminal.has_become_interactive(*pid)) {
            say(kind::INTERACTIVE, 0, self.command, 0);
        }
        inlets.iter_mut().for_each(|inlet| inlet.step(self.command));
        for (outlet, _) in outlets.iter_mut().zip(outputs).filter(|(_, is_ready)| *is_ready) {
            outlet.step(self.command);
        }
        if exited {
            self.exits.clear()?;
        }
        if let Some(paused) = terminal.as_ref().and_then(|_| sys::pause_of(*pid as u32)) {
            self.is_paused = paused;
            say(kind::PAUSED, 0, self.command, paused.into());
        }
        if exited {
            self.ended = sys::reap(*pid, false)?.map(|status| (status, Instant::now()));
        }
        if ordered { self.obey() } else { Ok(()) }
    }

    fn obey(&mut self) -> io::Result<()> {
        let (Header { kind, detail, count, .. }, payload) = receive(&mut self.orders)?;
        let Started { inlets, outlets, .. } = &mut self.run;
        let outlet = usize::from(detail).wrapping_sub(1);
        match (kind, detail) {
            (kind::SIGNAL, whom::TREE) if count == SIGKILL as u32 || self.ended.is_some() => {
                self.end_tree()?
            }
            // Its id may be another's by now.
            _ if self.ended.is_some() => {}
            (kind::SIGNAL, _) => self.signal(detail, sys::signal_of(count).ok_or_else(invalid)?)?,
            (kind::DATA, _) => inlets[usize::from(detail == stream::TERMINAL)].fill(payload),
            (kind::TAKEN, _) => {
                outlets.get_mut(outlet).ok_or_else(invalid)?.credit += count as usize
            }
            (kind::CLOSE, stream::STDIN) => inlets[0].close(self.command),
            (kind::CLOSE, stream::TERMINAL) => {
                inlets[1].close(self.command);
                outlets[2].close();
            }
            (kind::CLOSE, _) => outlets.get_mut(outlet).ok_or_else(invalid)?.close(),
            (kind::RESIZE, _) => drop(outlets[2].file().map(|master| sys::resize(master, count))),
            _ => return Err(invalid()),
        }
        Ok(())
    }

    fn signal(&mut self, whom: u8, signal: i32) -> io::Result<()> {
        let Started { pid, terminal, .. } = &self.run;
        match whom {
            whom::TREE => {
                self.is_doomed = true;
                self.tree.signal(signal)?;
            }
            whom::GROUP | whom::FOREGROUND => {
                let terminal = terminal.as_ref().filter(|_| whom == whom::FOREGROUND);
                let foreground = terminal.and_then(|terminal| sys::foreground(&terminal.slave));
                let group = foreground.or(sys::group_of(*pid));
                group.into_iter().for_each(|group| sys::kill(-group, signal));
            }
            _ => sys::kill(*pid, signal),
        }
        Ok(())
    }

    fn end_tree(&mut self) -> io::Result<()> {
        let running = self.ended.is_none().then_some(self.run.pid);
        self.killed += self.tree.end(running)?;
        if let Some(pid) = running {
            self.ended = sys::reap(pid, true)?.map(|status| (status, Instant::now()));
        }
        Ok(())
    }

    fn report(&mut self, status: i32, wall: Duration) {
        self.run.inlets.iter_mut().for_each(|inlet| inlet.close(self.command));
        self.run.outlets.iter_mut().for_each(|outlet| outlet.flush(self.command));
        let (cpu, peak) = sys::usage_of_children();
        let numbers = [status.into(), wall.as_micros() as i64, cpu, peak >> 10, self.killed as i64];
        send(kind::ENDED, 0, self.command, numbers.map(i64::to_le_bytes).as_flattened());
    }

    /// Keeps what the command left running from blocking on its output, or dying of a broken pipe.
    /// An open pipe counts as a process, since one that we cannot find may hold it.
    fn linger(&mut self) -> io::Result<()> {
        let mut left = Vec::new();
        loop {
            // Listing costs far more than asking after those that were there last time.
            if !left.iter().any(|&pid| sys::group_of(pid).is_some()) {
                left = self.tree.members()?;
            }
            let next = Instant::now() + ROUND;
            while let Some(patience) = next.checked_duration_since(Instant::now()) {
                let outlets = &mut self.run.outlets;
                if left.is_empty() && outlets[..2].iter().all(|pipe| pipe.file().is_none()) {
                    return Ok(());
                }
                let [out, err, screen] = outlets.each_ref().map(|it| Watch::input(it.file()));
                let watches = [Watch::input(Some(&self.orders)), out, err, screen];
                let [ordered, outputs @ ..] = sys::poll(watches, Some(patience))?;
                let ready = outlets.iter_mut().zip(outputs).filter(|(_, is_ready)| *is_ready);
                ready.for_each(|(outlet, _)| outlet.discard());
                if ordered {
                    self.obey()?;
                }
            }
        }
    }
}
