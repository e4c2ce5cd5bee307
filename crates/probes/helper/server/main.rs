//! A session's server for macOS: the one command of a sandbox that lasts, which starts all the others.
//!
//! It is confined like any command, and each command inherits that. For each one it forks a
//! [`monitor`], and passes the library's frames on to it. `wire` describes those. It never starts a
//! thread, which is what lets a fork run ordinary code. On Linux it runs only in tests.
#![deny(unsafe_code)]

mod exec;
mod files;
mod monitor;
mod start;
mod streams;
mod sys;
mod terminal;
mod tree;
mod wire;

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;

use sys::{EAGAIN, EINVAL, Exits, SIGCONT, Watch};
use tree::Tree;
use wire::{HEADER, Header, MAX_COMMANDS, MAX_REQUEST, kind, step};

/// The exit code of a server or a monitor that may have left something running.
const BROKEN: i32 = 125;

/// Our hold on one monitor.
struct Monitor {
    pid: i32,
    command: u32,
    /// It ends its tree when this closes.
    orders: Option<PipeWriter>,
}

struct Server {
    monitors: Vec<Monitor>,
}

fn main() {
    // What a command sends to its parent or to everybody must not end us.
    sys::block_signals();
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some((operation, paths)) = args.split_first() {
        sys::exit(files::perform(operation, paths).map_or_else(|error| number(&error), |()| 0));
    }
    let mut server = Server { monitors: Vec::new() };
    let _ = server.serve();
    sys::exit(server.end().map_or(BROKEN, |()| 0));
}

/// The error number that the library is told.
fn number(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(EINVAL)
}

fn invalid() -> io::Error {
    io::Error::from_raw_os_error(EINVAL)
}

/// A standard stream with no buffer, which would hide input from `poll` and split our writes.
fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn receive(from: &mut impl Read) -> io::Result<(Header, Vec<u8>)> {
    let mut bytes = [0; HEADER];
    from.read_exact(&mut bytes)?;
    let header = Header::parse(bytes);
    if header.payload() > MAX_REQUEST {
        return Err(invalid());
    }
    let mut payload = vec![0; header.payload()];
    from.read_exact(&mut payload).map(|()| (header, payload))
}

/// Sends a frame with nothing after its header.
fn say(kind: u8, detail: u8, command: u32, count: u32) {
    sys::write_out(&Header { kind, detail, command, count }.bytes());
}

/// Sends a frame, which must not be longer than [`sys::PIPE_BUF`].
fn send(kind: u8, detail: u8, command: u32, payload: &[u8]) {
    let header = Header { kind, detail, command, count: payload.len() as u32 };
    sys::write_out(&[&header.bytes(), payload].concat());
}

impl Server {
    /// Returns when stdin has closed.
    fn serve(&mut self) -> io::Result<()> {
        let (mut requests, exits) = (unbuffered(io::stdin())?, Exits::watch()?);
        loop {
            let watches = [Watch::input(Some(&requests)), Watch::input(Some(&exits))];
            let [asked, exited] = sys::poll(watches, None)?;
            if exited {
                exits.clear()?;
                while let Ok(Some((pid, status))) = sys::news_of_a_child(false) {
                    self.attend(pid, status)?;
                }
            }
            if asked {
                let (header, payload) = receive(&mut requests)?;
                self.obey(header, &payload);
            }
        }
    }

    fn obey(&mut self, header: Header, payload: &[u8]) {
        match header.kind {
            kind::PING => say(kind::PING, 0, 0, 0),
            kind::START => {
                if let Err(error) = self.fork(header.command, payload) {
                    say(kind::FAILED, step::PROCESS, header.command, number(&error) as u32);
                }
            }
            _ => {
                let monitor = self.monitors.iter().find(|it| it.command == header.command);
                // A monitor that has gone needs no more orders.
                if let Some(mut orders) = monitor.and_then(|it| it.orders.as_ref()) {
                    let _ = orders.write_all(&[&header.bytes(), payload].concat());
                }
            }
        }
    }

    fn fork(&mut self, command: u32, request: &[u8]) -> io::Result<()> {
        if self.monitors.len() >= MAX_COMMANDS {
            return Err(io::Error::from_raw_os_error(EAGAIN));
        }
        // A pipe on macOS grows to hold a whole frame, where a socket would make us wait.
        let (theirs, orders) = io::pipe()?;
        let Some(pid) = sys::fork()? else {
            // A monitor learns of our end from its pipe, so no other may hold a copy.
            drop(orders);
            self.monitors.clear();
            sys::exit(monitor::run(command, request, theirs).map_or(BROKEN, |()| 0));
        };
        self.monitors.push(Monitor { pid, command, orders: Some(orders) });
        Ok(())
    }

    /// Acts on a monitor's stop or end.
    fn attend(&mut self, pid: i32, status: i32) -> io::Result<()> {
        let Some(index) = self.monitors.iter().position(|it| it.pid == pid) else { return Ok(()) };
        if status & 0x7f == 0x7f {
            // Its command has stopped it, and would never be reported.
            sys::kill(pid, SIGCONT);
            return Ok(());
        }
        let Monitor { command, .. } = self.monitors.swap_remove(index);
        if status != 0 {
            say(kind::LOST, 0, command, 0);
            // The session that it led keeps its id for as long as any process is in there.
            Tree::new(pid, None)?.end(None)?;
        }
        Ok(())
    }

    /// Has every monitor end its tree, and waits for that.
    fn end(&mut self) -> io::Result<()> {
        self.monitors.iter_mut().for_each(|monitor| monitor.orders = None);
        let mut result = Ok(());
        while !self.monitors.is_empty() {
            if let Some((pid, status)) = sys::news_of_a_child(true)? {
                result = result.and(self.attend(pid, status));
            }
        }
        result
    }
}
