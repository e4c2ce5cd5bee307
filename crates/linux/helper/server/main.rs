//! A session's server: the one command of a sandbox that lasts, which starts all the others.
//!
//! It is confined like any command, and each command inherits that. For each one it forks a
//! [`monitor`], and passes the library's frames on to it. `wire` describes those.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![cfg_attr(not(test), no_std, no_main)]
#![deny(unsafe_code)]
#![allow(unreachable_pub, reason = "it is a program, and exports nothing")]

#[path = "../exec.rs"]
mod exec;
mod files;
mod monitor;
#[path = "../rt/mod.rs"]
mod rt;
#[path = "../sample.rs"]
mod sample;
mod start;
mod streams;
#[path = "../sys/mod.rs"]
mod sys;
#[allow(dead_code, reason = "the init uses the rest")]
#[path = "../text.rs"]
mod text;
#[path = "../tree.rs"]
mod tree;
mod wire;

use rt::{Result, Strings};
use sys::{EAGAIN, Fd, Pid, SIGCONT, STDIN, STDOUT, Target, WNOHANG, WUNTRACED};
use tree::Tree;
use wire::{CHUNK, HEADER, Header, MAX_COMMANDS, kind, step};

/// Our hold on one monitor.
struct Monitor {
    pid: Pid,
    socket: Fd,
    /// It has none while it waits for its request.
    command: Option<u32>,
}

struct Server {
    monitors: [Option<Monitor>; MAX_COMMANDS],
    /// How many of those slots have ever been used.
    used: usize,
    exits: Fd,
    environment: Strings,
}

fn run(mut args: Strings, environment: Strings) -> u8 {
    // What a command sends to its group or to everybody must not end us.
    let _ = sys::set_blocked_signals(!0);
    if let Some(operation) = args.nth(1) {
        return files::perform(operation, args).map_or_else(|error| error.0 as u8, |()| 0);
    }
    let _ = sys::set_name(c"sandbox-session");
    let exits = sys::become_opaque().and(sys::adopt_orphans()).and(sys::child_exits());
    let Ok(exits) = exits else { return 125 };
    let _ = Server { monitors: [const { None }; _], used: 0, exits, environment }.serve();
    // Not every backend can end a tree.
    if Tree::new(Pid::SELF, None).end().is_ok() { 0 } else { 125 }
}

/// Sends a frame with nothing after its header. If nobody reads it, stdin is about to close.
fn say(kind: u8, detail: u8, command: u32, count: u32) {
    let _ = sys::write(STDOUT, &Header { kind, detail, command, count }.bytes());
}

impl Server {
    /// Returns when stdin has closed.
    fn serve(&mut self) -> Result<()> {
        let mut frame = [0; HEADER + CHUNK];
        loop {
            let [asked, exited] = sys::poll_readable([Some(STDIN), Some(self.exits.raw())], None)?;
            if exited != 0 {
                sys::read(self.exits.raw(), &mut [0; 128])?;
                self.reap();
            }
            if asked != 0 {
                self.pass_on(&mut frame)?;
            }
        }
    }

    /// Gives the library's next frame to the monitor that it is for, if that is still there.
    fn pass_on(&mut self, frame: &mut [u8; HEADER + CHUNK]) -> Result<()> {
        let mut bytes = [0; HEADER];
        sys::read_exactly(STDIN, &mut bytes)?;
        frame[..HEADER].copy_from_slice(&bytes);
        let header = Header::parse(bytes);
        match header.kind {
            kind::PING => {
                say(kind::PING, 0, 0, 0);
                return Ok(());
            }
            kind::START => match self.spare() {
                Ok(monitor) => monitor.command = Some(header.command),
                Err(error) => say(kind::FAILED, step::PROCESS, header.command, error.0 as u32),
            },
            _ => {}
        }
        let socket = self.find(|it| it.command == Some(header.command));
        let socket = socket.and_then(|slot| slot.as_ref()).map(|it| it.socket.raw());
        let (mut start, mut left) = (HEADER, header.payload());
        while start + left > 0 {
            let end = start + left.min(CHUNK);
            sys::read_exactly(STDIN, &mut frame[start..end])?;
            let _ = socket.map(|socket| sys::write_all(socket, &frame[..end]));
            (start, left) = (0, left - (end - start));
        }
        if header.kind == kind::START {
            // The next command then need not wait for a fork.
            let _ = self.spare();
        }
        Ok(())
    }

    fn find(&mut self, is_it: impl Fn(&Monitor) -> bool) -> Option<&mut Option<Monitor>> {
        self.monitors[..self.used].iter_mut().find(|slot| slot.as_ref().is_some_and(&is_it))
    }

    /// A monitor that has no command yet.
    fn spare(&mut self) -> Result<&mut Monitor> {
        let is_spare =
            |slot: &Option<Monitor>| slot.as_ref().is_some_and(|it| it.command.is_none());
        let index = match self.monitors[..self.used].iter().position(is_spare) {
            Some(index) => index,
            None => self.fork()?,
        };
        self.monitors[index].as_mut().ok_or(EAGAIN)
    }

    fn fork(&mut self) -> Result<usize> {
        let index = self.monitors.iter().position(Option::is_none).ok_or(EAGAIN)?;
        let [socket, theirs] = sys::socket_pair()?;
        let Some(pid) = sys::fork(0)? else {
            // A monitor learns of our end from its socket, so no other may hold a copy.
            drop(socket);
            self.monitors[..self.used].iter().flatten().for_each(|it| sys::close(it.socket.raw()));
            rt::exit(monitor::run(&theirs, &self.exits, self.environment).map_or(125, |()| 0));
        };
        self.monitors[index] = Some(Monitor { pid, socket, command: None });
        self.used = self.used.max(index + 1);
        Ok(index)
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = sys::wait(None, WNOHANG | WUNTRACED) {
            let Some(slot) = self.find(|it| it.pid == pid) else { continue };
            if status & 0xff == 0x7f {
                // Its command has stopped it, and would never be reported.
                sys::kill(Target::Process(pid), SIGCONT);
            } else if let Some(command) =
                slot.take().and_then(|it| it.command).filter(|_| status != 0)
            {
                say(kind::LOST, 0, command, 0);
            }
        }
    }
}
