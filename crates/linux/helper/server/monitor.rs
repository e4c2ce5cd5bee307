//! The parent of one command. It adopts that command's orphans, so a timeout finds those and nobody
//! else's, and it stays for as long as any of them does.

use core::cell::Cell;

use crate::rt::{Result, Strings};
use crate::sample::Sampler;
use crate::say;
use crate::start::{Started, start};
use crate::sys::{self, CLONE_VM, EAGAIN, EINVAL, Fd, Modes, POLLIN, SIGKILL, STDOUT, Watch};
use crate::tree::signal_all;
use crate::wire::{HEADER, Header, MAX_REQUEST, kind, stream, whom};

/// How often, in microseconds, we look at what a command does with its terminal.
const TICK: u64 = 25_000;

struct Monitor<'a> {
    command: u32,
    socket: &'a Fd,
    exits: &'a Fd,
    run: Started,
    /// Whether the tree has been told to end.
    is_doomed: bool,
    /// The modes that the terminal began with, until the command needs every key.
    first_modes: Option<Modes>,
    /// When we last looked for a reader of it.
    last_look: u64,
}

/// Runs the command that comes on `socket`. After an error some of its tree may be left.
pub fn run(socket: &Fd, exits: &Fd, environment: Strings) -> Result<()> {
    sys::adopt_orphans()?;
    let header = receive(socket)?;
    let request = sys::allocate(header.payload().min(MAX_REQUEST))?;
    sys::read_exactly(socket.raw(), request)?;
    let (command, began) = (header.command, sys::now());
    let (run, first_modes) = match start(request, environment) {
        Ok(started) => started,
        Err((step, error)) => {
            say(kind::FAILED, step, command, error.0 as u32);
            return Ok(());
        }
    };
    say(kind::STARTED, 0, command, 0);
    let mut monitor =
        Monitor { command, socket, exits, run, is_doomed: false, first_modes, last_look: began };
    // Whatever stops us early, be it the server's end or an error, the tree ends.
    monitor.attend(began).or_else(|error| monitor.run.tree.end().and(Err(error)))
}

fn receive(socket: &Fd) -> Result<Header> {
    let mut bytes = [0; HEADER];
    sys::read_exactly(socket.raw(), &mut bytes).map(|()| Header::parse(bytes))
}

impl Monitor<'_> {
    fn attend(&mut self, began: u64) -> Result<()> {
        while self.run.tree.ended.is_none() {
            self.turn()?;
        }
        if self.is_doomed {
            self.run.tree.end()?;
        }
        self.report(began)?;
        while self.run.tree.reap_all()? {
            self.linger()?;
        }
        Ok(())
    }

    /// Waits until something can be done for the running command, and does it.
    fn turn(&mut self) -> Result<()> {
        let [stdin, keys] = self.run.inlets.each_ref().map(|inlet| inlet.watch());
        let [out, err, screen] = self.run.outlets.each_ref().map(|outlet| outlet.watch());
        let [ordered, exited] =
            [self.socket, self.exits].map(|fd| Watch::new(Some(fd.raw()), POLLIN));
        let mut watches = [ordered, exited, stdin, keys, out, err, screen];
        let sampling = self.run.sampler.as_ref().map(Sampler::patience);
        sys::poll(&mut watches, self.first_modes.map(|_| TICK).into_iter().chain(sampling).min())?;
        let [ordered, exited, stdin, keys, outputs @ ..] = watches.map(Watch::seen);

        // Before the output, so that a prompt finds the caller's terminal ready for its answer.
        if self.first_modes.is_some_and(|first| self.is_interactive(first)) {
            self.first_modes = None;
            say(kind::INTERACTIVE, 0, self.command, 0);
        }
        for (inlet, seen) in self.run.inlets.iter_mut().zip([stdin, keys]) {
            inlet.step(self.command, seen);
        }
        for (outlet, _) in self.run.outlets.iter_mut().zip(outputs).filter(|(_, seen)| *seen != 0) {
            outlet.step(self.command);
        }
        if ordered != 0 {
            self.obey()?;
        }
        if exited != 0 {
            sys::read(self.exits.raw(), &mut [0; 128])?;
            self.run.tree.reap_all()?;
            if let Some(paused) = self.run.tree.paused.take() {
                say(kind::PAUSED, 0, self.command, paused.into());
            }
        }
        if self.run.sampler.as_mut().map_or(Ok(false), |it| it.is_over(0))? {
            self.run.tree.end()?;
        }
        Ok(())
    }

    /// Whether the command has changed its terminal's modes or foreground, or is waiting for keys that
    /// it would not get.
    fn is_interactive(&mut self, first: Modes) -> bool {
        let (tree, master) = (&self.run.tree, self.run.outlets[2].fd());
        let Some((master, probe)) = master.zip(tree.terminal.as_ref()) else { return false };
        let is_due = !self.run.gets_lines && sys::now() >= self.last_look + TICK;
        if is_due {
            self.last_look = sys::now();
        }
        sys::modes(master.raw()) != Ok(first)
            || sys::foreground(master).is_ok_and(|group| group != tree.command)
            || is_due && has_reader(probe)
    }

    fn obey(&mut self) -> Result<()> {
        let Header { kind, detail, count, .. } = receive(self.socket)?;
        let (Started { tree, inlets, outlets, .. }, number) = (&mut self.run, count as usize);
        let outlet = usize::from(detail).wrapping_sub(1);
        match (kind, detail) {
            (kind::DATA, _) => {
                inlets[usize::from(detail == stream::TERMINAL)].receive(self.socket, number)?;
            }
            (kind::SIGNAL, whom::TREE) if number == SIGKILL || tree.ended.is_some() => {
                tree.end()?
            }
            _ if tree.ended.is_some() => {}
            (kind::SIGNAL, whom::TREE) => {
                self.is_doomed = true;
                // If the children cannot be listed, this has still reached the command's group.
                let _ = signal_all(number);
            }
            (kind::SIGNAL, whom::GROUP) => tree.signal_group(number),
            (kind::SIGNAL, whom::FOREGROUND) => tree.signal_foreground(number),
            (kind::SIGNAL, _) => tree.signal_command(number),
            (kind::TAKEN, _) => outlets.get_mut(outlet).ok_or(EINVAL)?.credit += number,
            (kind::CLOSE, stream::STDIN) => inlets[0].close(self.command),
            (kind::CLOSE, stream::TERMINAL) => {
                inlets[1].close(self.command);
                outlets[2].close();
            }
            (kind::CLOSE, _) => outlets.get_mut(outlet).ok_or(EINVAL)?.close(),
            (kind::RESIZE, _) => drop(outlets[2].fd().map(|master| sys::resize(master, count))),
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    fn report(&mut self, began: u64) -> Result<()> {
        let Started { tree, sampler, inlets, outlets, .. } = &mut self.run;
        inlets.iter_mut().for_each(|inlet| inlet.close(self.command));
        outlets.iter_mut().for_each(|outlet| outlet.flush(self.command));
        let ((status, ended), (cpu, peak)) = (tree.ended.ok_or(EINVAL)?, sys::usage_of_children());
        let (status, cpu) =
            sampler.as_ref().map_or((status, cpu), |it| it.amend(status, cpu, peak));
        let numbers = [status, ended - began, cpu, peak, tree.killed].map(u64::to_le_bytes);
        let mut frame = [0; HEADER + 40];
        let header = Header { kind: kind::ENDED, detail: 0, command: self.command, count: 40 };
        frame[..HEADER].copy_from_slice(&header.bytes());
        frame[HEADER..].copy_from_slice(numbers.as_flattened());
        sys::write(STDOUT, &frame).map(drop)
    }

    /// Keeps what the command left running from blocking on its output, or dying of a broken pipe.
    fn linger(&mut self) -> Result<()> {
        let [out, err, screen] = self.run.outlets.each_ref().map(|it| it.fd().map(Fd::raw));
        let fds = [Some(self.socket.raw()), Some(self.exits.raw()), out, err, screen];
        let [ordered, exited, outputs @ ..] = sys::poll_readable(fds, None)?;
        for (outlet, _) in self.run.outlets.iter_mut().zip(outputs).filter(|(_, seen)| *seen != 0) {
            outlet.discard();
        }
        if exited != 0 {
            sys::read(self.exits.raw(), &mut [0; 128])?;
        }
        if ordered != 0 { self.obey() } else { Ok(()) }
    }
}

/// A process that waits to read a terminal holds a lock, which fails even an empty read of another's.
/// It is our controlling terminal and we are in its background, so a child in a new session must try.
fn has_reader(probe: &Fd) -> bool {
    let found = Cell::new(false);
    let look = || {
        found.set(sys::new_session().and_then(|_| sys::read(probe.raw(), &mut [])) == Err(EAGAIN))
    };
    let _ = sys::vfork(CLONE_VM, &look).and_then(|child| sys::wait(Some(child), 0));
    found.get()
}
