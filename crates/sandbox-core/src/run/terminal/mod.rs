//! The command's private terminal.
//!
//! A terminal of the caller's is never handed over. The command gets a new one as its controlling
//! terminal, and a thread copies between the two. The caller's stays in its own mode, and so keeps
//! editing lines and signalling the whole job, until the command does more than read lines.

mod copy;
mod pty;
mod user;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::termios::Winsize;
use tokio::time::{sleep, timeout};

use self::copy::Copier;
pub(crate) use self::copy::skip_echo;
use self::pty::Pty;
use self::user::User;
pub(crate) use self::user::is_terminal;
use super::cap::Cap;
use super::relay::Relay;
use super::{Input, Output};
use crate::Running;

/// How often sizes, modes and the foreground are looked at. The signals that would tell us of a
/// change belong to the caller.
pub(crate) const TICK: Duration = Duration::from_millis(25);
/// How long after a key a command may take to stop, for that to count as the user's wish.
const REACTION: Duration = Duration::from_secs(3);
/// How long a command gets to stop, and then its last output to be shown.
const TIDYING: Duration = Duration::from_millis(500);

/// The caller's hold on a run's terminal, if that comes to have one.
#[derive(Clone, Debug, Default)]
pub struct Terminal(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// The size of a terminal that the caller asked for.
    size: Option<Winsize>,
    user: Option<User>,
    has_started: bool,
    is_abandoned: bool,
    /// When a key was last typed that may mean "stop".
    asked: Option<Instant>,
    /// When there was last no output to show.
    quiet: Option<Instant>,
    /// When the caller's job was last continued, after we stopped it.
    continued: Option<Instant>,
}

impl Terminal {
    /// Asks for a terminal even if no stream is one.
    pub fn of_size(rows: u16, columns: u16) -> Self {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        Terminal(Arc::new(Mutex::new(State { size: Some(size), ..State::default() })))
    }

    pub(crate) fn is_asked_for(&self) -> bool {
        self.lock().size.is_some()
    }

    /// Changes the size of one that was asked for.
    pub fn resize(&self, rows: u16, columns: u16) {
        if let Some(size) = &mut self.lock().size {
            (size.ws_row, size.ws_col) = (rows, columns);
        }
    }

    /// Puts the caller's terminal back as it was, now and for good.
    pub fn abandon(&self) {
        let mut state = self.lock();
        state.is_abandoned = true;
        state.user.iter_mut().for_each(User::give_back);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A private terminal in use.
pub(crate) struct PrivateTerminal {
    terminal: Terminal,
    path: PathBuf,
    /// Until the copying begins.
    pty: Option<Pty>,
    /// The caller's terminal, and whether it is the command's stdin and stdout.
    user: Option<(File, [bool; 2])>,
}

/// The command's ends of those streams that are the private terminal.
pub(super) type Ends = [Option<File>; 3];

impl PrivateTerminal {
    /// Makes a private terminal if a stream is a terminal, or the caller asked for one.
    pub(super) fn open(
        terminal: Terminal,
        (stdin, stdout, stderr): (&Input, &Output, &Output),
    ) -> io::Result<Option<(PrivateTerminal, Ends)>> {
        let input = if let Input::File(file) = stdin { Some(file) } else { None };
        let [out, err] = [stdout, stderr].map(|output| match output {
            Output::File(file) => Some(file),
            _ => None,
        });
        let files = [input, out, err];
        let terminals = files.map(|file| file.filter(|file| user::is_terminal(file)));
        let size = terminal.lock().size;
        let (pty, mut on_it, user) = match (terminals.into_iter().flatten().next(), size) {
            (None, None) => return Ok(None),
            (None, Some(size)) => (Pty::open(None, size)?, [true, true, false], None),
            (Some(first), _) => {
                let on_it = terminals.map(|file| file.is_some_and(|it| user::is_same(it, first)));
                let user = User::open(first)?;
                // Where none can be made, the streams travel through pipes.
                let Ok(pty) = Pty::open(user.usual_modes().as_ref(), user.size()?) else {
                    return Ok(None);
                };
                let file = user.file().try_clone()?;
                terminal.lock().user = Some(user);
                (pty, on_it, Some((file, [on_it[0], on_it[1]])))
            }
        };
        on_it[2] |= matches!(stderr, Output::Terminal);
        let [a, b, c] = on_it.map(|on_it| on_it.then(|| pty.slave.try_clone()).transpose());
        Ok(Some((
            PrivateTerminal { terminal, path: pty.path.clone(), pty: Some(pty), user },
            [a?, b?, c?],
        )))
    }

    /// The device's path on the host.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it stands for a terminal of the caller's, and not for stdin and stdout.
    pub(super) fn has_user(&self) -> bool {
        self.user.is_some()
    }

    /// Begins copying: to and from the caller's terminal, or else `streams`.
    pub(super) fn connect(&mut self, streams: Option<[File; 2]>, cap: Cap) -> io::Result<Relay> {
        let ([keys, screen], on_it) = match (self.user.take(), streams) {
            (Some((file, on_it)), _) => ([file.try_clone()?, file], on_it),
            (None, streams) => (streams.ok_or(io::ErrorKind::InvalidInput)?, [true; 2]),
        };
        let pty = self.pty.take().ok_or(io::ErrorKind::InvalidInput)?;
        let copier = Copier::new(self.terminal.clone(), pty, [keys, screen], on_it, cap)?;
        Relay::start(move |stop| copier.run(stop))
    }

    /// Follows the command's stops for as long as it runs.
    ///
    /// Only a stop that the user's key led to is passed on, or a command could suspend its caller,
    /// and the deadline with it, at will.
    pub(super) async fn follow(&self, running: &dyn Running) -> ! {
        self.terminal.lock().has_started = true;
        loop {
            running.stopped().await;
            if self.terminal.lock().asked.take().is_some_and(|at| at.elapsed() < REACTION) {
                self.stop_caller(true).await;
                running.pause(false).await;
            }
            sleep(TICK).await;
        }
    }

    /// Stops the command and then this process, and continues the one when the other is.
    pub(super) async fn suspend(&self, running: &dyn Running) {
        // A caller that waits for SIGTSTP may have caught the one that we sent to its job.
        if self.terminal.lock().continued.take().is_some_and(|at| at.elapsed() < TIDYING) {
            return;
        }
        self.terminal.lock().asked = None;
        running.pause(true).await;
        let _ = timeout(TIDYING, running.stopped()).await;
        self.stop_caller(false).await;
        running.pause(false).await;
    }

    /// Returns once the caller has been continued.
    async fn stop_caller(&self, whole_job: bool) {
        let began = Instant::now();
        while began.elapsed() < TIDYING && self.terminal.lock().quiet < Some(began) {
            sleep(TICK / 5).await;
        }
        // The lock keeps the copying thread from taking the terminal again meanwhile.
        let mut state = self.terminal.lock();
        state.user.iter_mut().for_each(User::give_back);
        if !whole_job || state.user.as_ref().is_some_and(User::controls_us) {
            user::stop(whole_job);
        }
        (state.asked, state.continued) = (None, whole_job.then(Instant::now));
    }
}

impl Drop for PrivateTerminal {
    fn drop(&mut self) {
        self.terminal.abandon();
    }
}
