//! Outside the sandbox: start the command, pass signals on, and leave nothing behind.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

use crate::enter;
use crate::start::{self, Start};
use crate::sys::{self, SIGKILL};
use crate::tree::Tree;
use crate::wire::{self, Message, order, report, setting};

/// How often we check that the caller lives. Its socket tells us at once, unless a fork of the
/// caller has a copy of that.
const HEARTBEAT: Duration = Duration::from_millis(250);

enum Event {
    Start(Start),
    Order(Message),
    /// The command may have ended.
    Stirred,
    HungUp,
}

pub fn run() {
    // What is sent to the caller's group or terminal no longer reaches us. The group that we end
    // below is this new one.
    if sys::lead_session().and_then(|()| sys::close_above(wire::STREAMS[2])).is_err() {
        return;
    }
    let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        return;
    };
    let last = Run::begin(&control)
        .map_err(|error| Message::failure(wire::SUPERVISE, &error))
        .map_or_else(|failure| failure, |(run, events)| run.complete(&control, &events));
    let _ = (&control).write_all(&last.encode());
    // Unlike a sweep, this cannot lose a race against a process that keeps forking.
    sys::kill(0, SIGKILL);
}

struct Run {
    caller: i64,
    command: Child,
    tree: Tree,
    terminal: Option<File>,
    /// When the program was executed.
    began: Option<Instant>,
}

impl Run {
    fn begin(control: &UnixStream) -> io::Result<(Run, Receiver<Event>)> {
        let mut control = control.try_clone()?;
        let request = Message::read(&mut control)?;
        let settings = enter::read_settings(&mut control)?;
        let caller = request.number_at(0)?;
        let tree = Tree::new(std::process::id() as i32, Some(request.word_at(1)))?;
        let has_terminal = settings.iter().any(|it| it.is(setting::TERMINAL));
        let terminal = has_terminal.then(|| sys::take_terminal(wire::STREAMS)).transpose()?;
        let (command, output) =
            start::spawn(request.fields.get(2..).unwrap_or(&[]), &settings, terminal.as_ref())?;

        let (sender, events) = mpsc::channel();
        let [starts, orders, ends] = [sender.clone(), sender.clone(), sender];
        Builder::new().spawn(move || drop(starts.send(Event::Start(start::observe(output)))))?;
        Builder::new().spawn(move || {
            while let Ok(order) = Message::read(&mut control) {
                let _ = orders.send(Event::Order(order));
            }
            let _ = orders.send(Event::HungUp);
        })?;
        let pid = command.id();
        Builder::new().spawn(move || {
            // On macOS the wait also returns, again and again, for a child that is only stopped.
            loop {
                sys::await_end(pid);
                let _ = ends.send(Event::Stirred);
                thread::sleep(Duration::from_millis(20));
            }
        })?;
        Ok((Run { caller, command, tree, terminal, began: None }, events))
    }

    /// Returns the last report, once the tree is gone.
    fn complete(mut self, control: &UnixStream, events: &Receiver<Event>) -> Message {
        // Whatever stops the watch, be it the caller's death or an error, the tree ends.
        let failed_start = self.watch(control, events);
        let wall = self.began.map_or(0, |began| began.elapsed().as_micros() as i64);
        let ended = self.tree.end(Some(self.command.id() as i32));
        let (status, killed) = match ended.and_then(|killed| Ok((self.command.wait()?, killed))) {
            Ok((status, killed)) => (status.into_raw().into(), killed as i64),
            Err(error) => return Message::failure("end the tree", &error),
        };
        match failed_start {
            Err(error) => Message::failure("watch the command", &error),
            Ok(Some(Start::Failed(failure))) => failure,
            Ok(Some(Start::Rejected(printed))) => {
                Message::new(report::REJECTED).number(status).words([OsStr::from_bytes(&printed)])
            }
            Ok(_) => {
                let (cpu, peak) = sys::usage_of_children();
                [status, wall, cpu, peak, killed]
                    .into_iter()
                    .fold(Message::new(report::ENDED), Message::number)
            }
        }
    }

    /// Returns when the command has ended or must, with the reason if it never started.
    fn watch(
        &mut self,
        mut control: &UnixStream,
        events: &Receiver<Event>,
    ) -> io::Result<Option<Start>> {
        let mut failed_start = None;
        while i64::from(parent_id()) == self.caller {
            match events.recv_timeout(HEARTBEAT) {
                Ok(Event::Start(Start::Executed)) => {
                    self.began = Some(Instant::now());
                    control.write_all(&Message::new(report::STARTED).encode())?;
                }
                Ok(Event::Start(failure)) => failed_start = Some(failure),
                Ok(Event::Order(order)) if !self.obey(&order)? => break,
                Ok(Event::HungUp) => break,
                _ => {}
            }
            if self.terminal.is_some()
                && self.began.is_some()
                && let Some(paused) = sys::pause_of(self.command.id())
            {
                control.write_all(&Message::new(report::PAUSED).number(paused.into()).encode())?;
            }
            // Only here is the command reaped, so an order never goes to a reused id.
            let is_settled = self.began.is_some() || failed_start.is_some();
            if is_settled && self.command.try_wait()?.is_some() {
                break;
            }
        }
        Ok(failed_start)
    }

    /// Returns whether the run goes on.
    fn obey(&mut self, order: &Message) -> io::Result<bool> {
        let (pid, signal) = (self.command.id() as i32, order.number_at(0)? as i32);
        match order.name.as_str() {
            order::COMMAND => sys::kill(pid, signal),
            // The group is ours, where the signal is blocked, or one that the tree made.
            order::GROUP => sys::group_of(pid).into_iter().for_each(|id| sys::kill(-id, signal)),
            order::FOREGROUND => {
                let foreground = self.terminal.as_ref().and_then(sys::foreground);
                foreground.or(sys::group_of(pid)).into_iter().for_each(|id| sys::kill(-id, signal))
            }
            order::TREE if signal == SIGKILL => return Ok(false),
            order::TREE => self.tree.signal(signal)?,
            _ => return Err(wire::malformed()),
        }
        Ok(true)
    }
}
