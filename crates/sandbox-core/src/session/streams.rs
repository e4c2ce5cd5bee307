//! Copying between one command's three files and its frames.
//!
//! The files may be shared with other processes, so they stay blocking, and each that carries
//! anything gets a thread.

use std::fs::File;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::link::{Line, lock};
use super::terminal::Bridge;
use super::wire::{CHUNK, Header, LAST_OUTPUT, WINDOW, kind, place, stream};
use crate::run::Relay;
use crate::run::cap::Cap;
use crate::run::files::{self, Source};

#[derive(Default)]
pub(super) struct Streams {
    /// Until the command has been asked for.
    stdin: Option<File>,
    terminal: Option<Arc<Bridge>>,
    /// What tells the threads for stdin and for keys how much the command has taken.
    inlets: [Option<SyncSender<usize>>; 2],
    /// Stdout, stderr, and the terminal's screen.
    outlets: [Outlet; 3],
    feeders: Vec<Relay>,
    drains: Vec<Relay>,
    failure: Option<io::Error>,
    /// Supervision does not see the screen of a terminal that its caller keeps.
    pub(super) screen_cap: Option<Cap>,
}

#[derive(Default)]
enum Outlet {
    #[default]
    None,
    Idle(Sink),
    Busy(Arc<Queue>),
}

enum Sink {
    File(File),
    Screen(Arc<Bridge>),
}

/// Output that a thread has yet to write.
#[derive(Default)]
struct Queue {
    waiting: Mutex<Waiting>,
    stirred: Condvar,
}

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    is_closed: bool,
}

impl Streams {
    /// Also returns how a request for these streams begins. A terminal that `is_asked_for` stands
    /// for no terminal of the caller's.
    pub(super) fn new(stdio: [File; 3], is_asked_for: bool) -> io::Result<(Self, Vec<u8>)> {
        let mut places = stdio.each_ref().map(|file| match file {
            _ if files::is_null(file) => place::NULL,
            _ if Bridge::fits(file) => place::TERMINAL,
            _ => place::PIPE,
        });
        if places[1..] == [place::PIPE; 2] && files::is_same(&stdio[1], &stdio[2]) {
            places[2] = place::SAME;
        }
        let mut streams = Streams::default();
        for ((number, file), place) in stdio.into_iter().enumerate().zip(places) {
            match (number, place) {
                (_, place::TERMINAL) if streams.terminal.is_none() => {
                    let bridge = Arc::new(Bridge::new(file, is_asked_for)?);
                    streams.outlets[2] = Outlet::Idle(Sink::Screen(Arc::clone(&bridge)));
                    streams.terminal = Some(bridge);
                }
                (0, place::PIPE) => streams.stdin = Some(file),
                (_, place::PIPE) => streams.outlets[number - 1] = Outlet::Idle(Sink::File(file)),
                _ => {}
            }
        }
        let size = streams.terminal.as_ref().map_or(0, |bridge| bridge.size());
        Ok((streams, [&places[..], &size.to_le_bytes()].concat()))
    }

    /// Begins to send input.
    pub(super) fn feed(&mut self, line: &Line) -> io::Result<()> {
        if let Some(file) = self.stdin.take() {
            let (line, taken) = (line.clone(), self.inlet(0));
            self.feeders.push(Relay::start(move |stop| {
                // Input that fails has merely ended.
                let _ = feed(file, &line, &taken, stop);
                line.say(kind::CLOSE, stream::STDIN, 0);
                Ok(())
            })?);
        }
        if let Some(bridge) = self.terminal.clone() {
            let (line, taken) = (line.clone(), self.inlet(1));
            self.feeders.push(Relay::start(move |stop| bridge.type_keys(&line, &taken, stop))?);
        }
        Ok(())
    }

    fn inlet(&mut self, index: usize) -> Receiver<usize> {
        let (inlet, taken) = sync_channel(2);
        self.inlets[index] = Some(inlet);
        taken
    }

    /// Acts on a frame of the server's, without blocking. `None` if it makes no sense.
    pub(super) fn take(&mut self, line: &Line, header: Header, payload: &[u8]) -> Option<()> {
        match (header.kind, header.detail) {
            (kind::INTERACTIVE, _) => self.terminal.as_ref()?.pass_every_key(),
            (kind::TAKEN, number @ (stream::STDIN | stream::TERMINAL)) => {
                let inlet = self.inlets[usize::from(number == stream::TERMINAL)].as_ref()?;
                let _ = inlet.try_send(header.count as usize);
            }
            (kind::DATA, number @ stream::STDOUT..=stream::TERMINAL) => {
                let cap = self.screen_cap.as_mut().filter(|_| number == stream::TERMINAL);
                let payload = cap.map_or(payload, |cap| cap.admit(payload));
                let queue = self.queue(line, number)?;
                let mut waiting = lock(&queue.waiting);
                if waiting.bytes.len() > WINDOW + LAST_OUTPUT {
                    return None;
                }
                if !waiting.is_closed {
                    waiting.bytes.extend(payload);
                    queue.stirred.notify_one();
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn queue(&mut self, line: &Line, number: u8) -> Option<Arc<Queue>> {
        let outlet = &mut self.outlets[usize::from(number) - 1];
        let queue = match std::mem::take(outlet) {
            Outlet::None => return None,
            Outlet::Busy(queue) => queue,
            Outlet::Idle(sink) => {
                let queue = Arc::<Queue>::default();
                let (theirs, their_line) = (Arc::clone(&queue), line.clone());
                match Relay::start(move |stop| drain(&sink, number, &theirs, &their_line, stop)) {
                    Ok(relay) => self.drains.push(relay),
                    Err(error) => {
                        queue.close();
                        line.say(kind::CLOSE, number, 0);
                        self.failure = Some(error);
                    }
                }
                queue
            }
        };
        *outlet = Outlet::Busy(Arc::clone(&queue));
        Some(queue)
    }

    /// Waits, once the command has ended, until all its output has been passed on.
    pub(super) async fn finish(mut self) -> io::Result<()> {
        self.close();
        for feeder in std::mem::take(&mut self.feeders) {
            let _ = feeder.finish().await;
        }
        let mut result = self.failure.take().map_or(Ok(()), Err);
        for drain in &mut self.drains {
            result = result.and(drain.ended().await);
        }
        result
    }

    fn close(&mut self) {
        self.inlets = [None, None];
        for outlet in std::mem::take(&mut self.outlets) {
            if let Outlet::Busy(queue) = outlet {
                queue.close();
            }
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    fn close(&self) {
        lock(&self.waiting).is_closed = true;
        self.stirred.notify_one();
    }

    /// Puts all that waits in `bytes`, and tells whether there was any. There is none only at the end.
    fn next(&self, bytes: &mut Vec<u8>) -> bool {
        let is_quiet = |waiting: &mut Waiting| waiting.bytes.is_empty() && !waiting.is_closed;
        let waiting = self.stirred.wait_while(lock(&self.waiting), is_quiet);
        bytes.clear();
        std::mem::swap(bytes, &mut waiting.unwrap_or_else(PoisonError::into_inner).bytes);
        !bytes.is_empty()
    }
}

/// Sends `file` as the command reads it. What the command leaves unread stays in the file where that
/// can be done, for whoever shares it with the caller.
fn feed(file: File, line: &Line, taken: &Receiver<usize>, stop: &File) -> io::Result<()> {
    let (mut source, mut chunk) = (Source::new(file)?, vec![0; CHUNK]);
    loop {
        let count = source.peek(&mut chunk, stop)?;
        if count == 0 {
            return Ok(());
        }
        line.send(kind::DATA, stream::STDIN, count, &chunk[..count]);
        let read = taken.recv().unwrap_or(0).min(count);
        source.consume(&mut chunk[..read])?;
        if read < count {
            return Ok(());
        }
    }
}

fn drain(sink: &Sink, number: u8, queue: &Queue, line: &Line, stop: &File) -> io::Result<()> {
    let (mut bytes, mut owed) = (Vec::new(), 0);
    while queue.next(&mut bytes) {
        let written = match sink {
            Sink::File(file) => files::write_all(file, &bytes, stop),
            Sink::Screen(bridge) => bridge.show(&bytes, stop),
        };
        if let Err(error) = written {
            queue.close();
            // The command then sees the same broken pipe.
            line.say(kind::CLOSE, number, 0);
            return if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) };
        }
        owed += bytes.len();
        if owed >= WINDOW / 4 {
            line.send(kind::TAKEN, number, std::mem::take(&mut owed), &[]);
        }
    }
    Ok(())
}
