//! The caller's terminal: taking it, giving it back, and stopping the job that it controls.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
use nix::unistd::{getpgrp, tcgetpgrp};
use rustix::fs::{Mode, OFlags};
use rustix::process::kill_current_process_group;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, Winsize, tcgetattr, tcgetwinsize,
    tcsetattr, ttyname,
};

/// Settings that do nothing in raw mode, and tell another run that the mode is one of ours. That
/// run must neither copy it nor put it back.
const MARK: [(SpecialCodeIndex, u8); 2] =
    [(SpecialCodeIndex::VEOL, b'P'), (SpecialCodeIndex::VEOL2, b'B')];

#[derive(Debug)]
pub(super) struct User {
    file: File,
    is_controlling: bool,
    /// Its modes from before we took it.
    saved: Option<Termios>,
}

/// What is left on when the terminal is taken.
#[derive(Clone, Copy)]
pub(super) struct Keep {
    /// For a backend that gives the command no controlling terminal.
    pub(super) signals: bool,
    /// For the rest of a pipeline, which writes to the terminal itself.
    pub(super) newlines: bool,
}

impl User {
    pub(super) fn open(stream: &File) -> io::Result<User> {
        let is_controlling = is_controlling(stream);
        // Opened anew, it can be made never to block with no effect on those who share the stream.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let names =
            ttyname(stream, []).into_iter().chain(is_controlling.then(|| c"/dev/tty".into()));
        let mut opened = names.filter_map(|name| rustix::fs::open(name, flags, Mode::empty()).ok());
        let file = opened.next().map_or_else(|| stream.try_clone(), |fd| Ok(fd.into()))?;
        Ok(User { file, is_controlling, saved: None })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn size(&self) -> io::Result<Winsize> {
        Ok(tcgetwinsize(&self.file)?)
    }

    /// Its modes, unless another run has taken it.
    pub(super) fn usual_modes(&self) -> Option<Termios> {
        tcgetattr(&self.file).ok().filter(|modes| !is_taken(modes))
    }

    /// Whether its keys signal this process.
    pub(super) fn controls_us(&self) -> bool {
        self.is_controlling && !self.is_another_jobs()
    }

    pub(super) fn is_another_jobs(&self) -> bool {
        self.is_controlling && tcgetpgrp(&self.file) != Ok(getpgrp())
    }

    /// Makes it pass every byte on. A shell undoes that when its job stops, so it can be repeated.
    pub(super) fn take(&mut self, keep: Keep) {
        let Some(usual) = self.usual_modes() else { return };
        let mut raw = usual.clone();
        raw.make_raw();
        raw.control_modes = usual.control_modes;
        raw.local_modes.set(LocalModes::ISIG, keep.signals);
        if keep.newlines {
            raw.output_modes = usual.output_modes;
        }
        MARK.into_iter().for_each(|(index, byte)| raw.special_codes[index] = byte);
        if tcsetattr(&self.file, OptionalActions::Now, &raw).is_ok() {
            self.saved = Some(usual);
        }
    }

    /// Puts its modes back, unless somebody has set others since.
    pub(super) fn give_back(&mut self) {
        if let Some(saved) = self.saved.take().filter(|_| self.usual_modes().is_none()) {
            // By now the shell may have the foreground, if the rest of our job has ended.
            while_blocked(Signal::SIGTTOU, || {
                let _ = tcsetattr(&self.file, OptionalActions::Now, &saved);
            });
        }
    }
}

pub(super) fn is_taken(modes: &Termios) -> bool {
    !modes.local_modes.contains(LocalModes::ICANON)
        && MARK.into_iter().all(|(index, byte)| modes.special_codes[index] == byte)
}

/// The master of a pseudo-terminal answers as a terminal does, and is only a stream.
pub(crate) fn is_terminal(file: &File) -> bool {
    file.is_terminal() && rustix::pty::ptsname(file, []).is_err()
}

pub(super) fn is_same(a: &File, b: &File) -> bool {
    let device = |file: &File| file.metadata().map(|file| (file.dev(), file.rdev())).ok();
    // One of them may have been opened as /dev/tty.
    device(a) == device(b) || is_controlling(a) && is_controlling(b)
}

fn is_controlling(file: &File) -> bool {
    // Only our own terminal answers this, if with an id that our PID namespace may lack.
    tcgetpgrp(file).is_ok()
}

/// Stops this process, or its whole group, as the terminal's key would have. Returns once it has
/// been continued, or at once if it handles the signal or has no shell that could continue it.
pub(super) fn stop(whole_job: bool) {
    // The group's signal may reach any thread, a moment later. One that is aimed at this thread
    // acts as soon as it is unblocked, and is discarded if we have been continued by then.
    while_blocked(Signal::SIGTSTP, || {
        let _ = raise(Signal::SIGTSTP);
        if whole_job {
            let _ = kill_current_process_group(rustix::process::Signal::TSTP);
        }
        let _ = SigSet::from(Signal::SIGTSTP).thread_unblock();
    });
}

fn while_blocked(signal: Signal, act: impl FnOnce()) {
    let before = SigSet::from(signal).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    act();
    let _ = before.and_then(|mask| mask.thread_set_mask());
}
