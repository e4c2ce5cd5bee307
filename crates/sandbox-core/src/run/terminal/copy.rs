//! The thread between the private terminal and the caller's keys and screen.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, tcgetpgrp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{
    LocalModes, OutputModes, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize, tcsetwinsize,
};

use super::pty::{Pty, has_reader};
use super::user::{Keep, is_taken};
use super::{State, TICK, Terminal};
use crate::run::cap::Cap;
use crate::run::relay::is_closed;

/// No more than a pipe with room takes without blocking.
const CHUNK: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(super) struct Copier {
    terminal: Terminal,
    master: File,
    probe: File,
    keys: Option<File>,
    screen: File,
    /// Whether the caller's terminal is the command's stdin, and its stdout.
    on_it: [bool; 2],
    cap: Cap,
    /// The modes and the foreground group that the private terminal began with.
    first: (Termios, Option<Pid>),
    /// Once the command has needed every key, it keeps getting them.
    is_interactive: bool,
    /// The size that was last passed on. The command may have set another since.
    size: Option<[u16; 4]>,
    /// Keys that the private terminal has yet to take.
    typed: Vec<u8>,
    mid_line: bool,
    /// What the caller's terminal has echoed already, and the private one is about to.
    echoed: VecDeque<u8>,
}

impl Copier {
    pub(super) fn new(
        terminal: Terminal,
        Pty { master, probe, .. }: Pty,
        [keys, screen]: [File; 2],
        on_it: [bool; 2],
        cap: Cap,
    ) -> io::Result<Self> {
        Ok(Copier {
            first: (tcgetattr(&probe)?, None),
            terminal,
            master,
            probe,
            keys: Some(keys),
            screen,
            on_it,
            cap,
            is_interactive: false,
            size: None,
            typed: Vec::new(),
            mid_line: false,
            echoed: VecDeque::new(),
        })
    }

    /// Copies until `stop` has closed and all output is shown. If the screen goes away first, the
    /// private terminal hangs up too.
    pub(super) fn run(mut self, stop: &File) -> io::Result<()> {
        SigSet::from_iter([Signal::SIGPIPE, Signal::SIGTTIN, Signal::SIGTTOU]).thread_block()?;
        match self.copy(stop) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            Err(error) if error.raw_os_error() == Some(nix::libc::EIO) => Ok(()),
            result => result,
        }
    }

    fn copy(&mut self, stop: &File) -> io::Result<()> {
        let (terminal, mut chunk) = (self.terminal.clone(), [0; CHUNK]);
        // A prompt must not show before keys can be taken, nor a key signal nobody.
        while !terminal.lock().has_started && !is_closed(stop) {
            let _ = poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&timespec(TICK / 25)));
        }
        loop {
            let (began, is_over) = (Instant::now(), is_closed(stop));
            let count = match (&self.master).read(&mut chunk) {
                Err(error) if is_passing(&error) => 0,
                count => count?,
            };
            // Before the output is shown, so that a prompt finds the terminal ready for its answer.
            let mut state = terminal.lock();
            // It fails if either terminal has hung up, which the next read or write tells.
            let listens = !is_over && self.attend(&mut state).unwrap_or(false);
            state.quiet = state.quiet.max((count == 0).then_some(began));
            drop(state);
            match (&self.master).write(&self.typed) {
                Ok(count) => drop(self.typed.drain(..count)),
                Err(error) if is_passing(&error) || is_over => {}
                Err(error) => return Err(error),
            }
            match (count, is_over) {
                (0, true) => return Ok(()),
                (0, false) => self.rest(listens, stop)?,
                _ => self.show(&chunk[..count])?,
            }
        }
    }

    /// Waits for something to do, and for a tick at most.
    fn rest(&self, listens: bool, stop: &File) -> io::Result<()> {
        let room = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        let mut fds = vec![
            PollFd::new(&self.master, PollFlags::IN | room),
            PollFd::new(stop, PollFlags::IN),
            PollFd::new(&self.screen, PollFlags::empty()),
        ];
        let keys = self.keys.as_ref().filter(|_| listens && self.typed.is_empty());
        fds.extend(keys.map(|keys| PollFd::new(keys, PollFlags::IN)));
        retry_on_intr(|| poll(&mut fds, Some(&timespec(TICK))))?;
        match fds[2].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        }
    }

    /// Brings the two terminals in step and takes the keys that wait. Tells whether more are wanted.
    fn attend(&mut self, state: &mut State) -> io::Result<bool> {
        let size = state.user.as_ref().map_or(state.size, |user| tcgetwinsize(user.file()).ok());
        if let Some(size) = size {
            let numbers = [size.ws_row, size.ws_col, size.ws_xpixel, size.ws_ypixel];
            if self.size.replace(numbers) != Some(numbers) {
                tcsetwinsize(&self.master, size)?;
            }
        }
        if state.is_abandoned {
            return Ok(false);
        }
        let inner = tcgetattr(&self.master)?;
        let Some(user) = &mut state.user else {
            self.read_keys(&inner, None, &mut state.asked);
            return Ok(true);
        };
        // The keys of a terminal that is not ours were given to the command only as its stdin.
        if user.is_another_jobs() || !user.controls_us() && !self.on_it[0] {
            return Ok(false);
        }

        let group = tcgetpgrp(&self.master).ok().filter(|group| group.as_raw() > 0);
        self.first.1 = self.first.1.or(group);
        self.is_interactive |= !user.controls_us()
            || group.is_some_and(|group| Some(group) != self.first.1)
            || differ(&inner, &self.first.0);
        let outer = tcgetattr(user.file())?;
        let edits_lines = outer.local_modes.contains(LocalModes::ICANON);
        // A pager at the end of our pipeline reads single keys, and those are not ours to take.
        let listens = self.is_interactive
            || self.on_it[0] && (edits_lines || self.on_it[1])
            || has_reader(&self.probe);
        let had_keys = listens && self.read_keys(&inner, Some(&outer), &mut state.asked);
        // Whole lines come first: a change of mode would lose the end of input among them.
        if self.is_interactive && !is_taken(&outer) && !(had_keys && edits_lines) {
            let signals = group.is_none() && inner.local_modes.contains(LocalModes::ISIG);
            user.take(Keep { signals, newlines: !self.on_it[1] });
            // The unfinished line was echoed as well.
            let mut outer = outer;
            outer.local_modes.remove(LocalModes::ICANON);
            self.read_keys(&inner, Some(&outer), &mut state.asked);
        }
        Ok(listens)
    }

    /// Takes keys if some wait, and tells whether any did. `outer` are the modes they were typed in.
    fn read_keys(
        &mut self,
        inner: &Termios,
        outer: Option<&Termios>,
        asked: &mut Option<Instant>,
    ) -> bool {
        let mut chunk = [0; CHUNK];
        let Some(mut keys) = self.keys.as_ref().filter(|_| self.typed.is_empty()) else {
            return false;
        };
        if poll(&mut [PollFd::new(keys, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            return false;
        }
        let keys = match keys.read(&mut chunk) {
            Ok(count) => &chunk[..count],
            // From a terminal, an error means that another job has come to the foreground.
            Err(error) if outer.is_some() || is_passing(&error) => return false,
            Err(_) => &[],
        };
        let is_set = |modes: &Termios, flag| modes.local_modes.contains(flag);
        let end = inner.special_codes[SpecialCodeIndex::VEOF];
        self.typed.extend(keys);
        match outer {
            None if keys.is_empty() => {
                // After part of a line, the first one only sends that part on.
                self.typed.extend(std::iter::repeat_n(end, 1 + usize::from(self.mid_line)));
                self.keys = None;
            }
            Some(outer) if is_set(outer, LocalModes::ICANON) => {
                self.typed.extend((keys.last() != Some(&b'\n')).then_some(end));
            }
            // An editor's command for stopping ends with Enter.
            _ if keys.contains(&inner.special_codes[SpecialCodeIndex::VSUSP])
                || outer.is_some() && keys.contains(&b'\r') =>
            {
                *asked = Some(Instant::now());
            }
            _ => {}
        }
        self.mid_line = !matches!(keys.last(), Some(b'\n' | b'\r'));
        let echoes = |modes| is_set(modes, LocalModes::ECHO);
        if outer.is_some_and(echoes) && echoes(inner) {
            self.echoed.extend(keys);
        }
        true
    }

    fn show(&mut self, output: &[u8]) -> io::Result<()> {
        let output = skip_echo(output, &mut self.echoed);
        let mut output = self.cap.admit(output).to_vec();
        let adds_returns = OutputModes::OPOST | OutputModes::ONLCR;
        if tcgetattr(&self.screen).is_ok_and(|modes| modes.output_modes.contains(adds_returns)) {
            let is_doubled = |at: &usize| output[*at..].starts_with(b"\r\n");
            output = (0..output.len()).filter(|at| !is_doubled(at)).map(|at| output[at]).collect();
        }
        let mut rest = &output[..];
        while !rest.is_empty() {
            retry_on_intr(|| poll(&mut [PollFd::new(&self.screen, PollFlags::OUT)], None))?;
            match (&self.screen).write(rest) {
                Err(error) if is_passing(&error) => {}
                // A terminal that could only be opened for reading shows nothing.
                Err(error) if error.raw_os_error() == Some(nix::libc::EBADF) => break,
                count => rest = &rest[count?..],
            }
        }
        Ok(())
    }
}

/// Whether keys would be treated differently.
fn differ(a: &Termios, b: &Termios) -> bool {
    use SpecialCodeIndex as Key;
    let keys = [Key::VINTR, Key::VQUIT, Key::VSUSP, Key::VEOF, Key::VERASE, Key::VKILL];
    let flags = |it: &Termios| (it.input_modes, it.output_modes, it.local_modes);
    flags(a) != flags(b) || keys.into_iter().any(|key| a.special_codes[key] != b.special_codes[key])
}

/// What is left of `output` after the second echo of `echoed`, if it starts with that.
pub(crate) fn skip_echo<'a>(mut output: &'a [u8], echoed: &mut VecDeque<u8>) -> &'a [u8] {
    while let Some(key) = echoed.front().filter(|_| !output.is_empty()) {
        output = match (key, output) {
            (b'\n', [b'\r', b'\n', rest @ ..]) => rest,
            (key, [byte, rest @ ..]) if byte == key => rest,
            _ => {
                echoed.clear();
                break;
            }
        };
        echoed.pop_front();
    }
    output
}

fn timespec(moment: Duration) -> Timespec {
    Timespec { tv_sec: 0, tv_nsec: moment.subsec_nanos().into() }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
