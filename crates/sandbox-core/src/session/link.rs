//! Our end of the server's two streams: which commands are under way, and the frames for each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, watch};

use super::streams::Streams;
use super::wire::{CHUNK, HEADER, Header, kind, whom};
use crate::{Exit, Signal};

/// For how many ticks a killed tree may take to be confirmed gone.
const OBEDIENCE: u32 = 3;
/// For how many ticks the server may be silent.
const SILENCE: u32 = 15;

pub(super) struct Link {
    outbox: UnboundedSender<Parcel>,
    table: Mutex<Table>,
    /// A command has been entered.
    pub(super) stirred: Notify,
}

/// A frame for the server.
pub(super) struct Parcel {
    pub(super) bytes: Vec<u8>,
    /// Its sender waits until this is dropped.
    _receipt: Option<mpsc::Sender<()>>,
}

#[derive(Default)]
struct Table {
    slots: HashMap<u32, Arc<Slot>>,
    last: u32,
    is_closed: bool,
    /// The ticks since the server itself last answered.
    silence: u32,
}

/// One command, from its request until the server has reported its end.
pub(super) struct Slot {
    pub(super) line: Line,
    pub(super) progress: watch::Sender<Progress>,
    pub(super) paused: watch::Sender<bool>,
    pub(super) streams: Mutex<Streams>,
    /// The ticks since its tree was to be killed.
    doom: Mutex<Option<u32>>,
}

/// What sends one command's frames.
#[derive(Clone)]
pub(super) struct Line {
    outbox: UnboundedSender<Parcel>,
    command: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Asked,
    Started,
    /// This step failed with this error number.
    Failed(u8, u32),
    Ended(Exit),
    /// The session has ended, and nothing of it is left.
    Lost,
}

/// Why the link cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The server's stream has ended.
    Closed,
    Malformed,
    /// The process that watched a command is gone.
    Orphaned,
    Disobedient,
    Silent,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    /// Also returns the frames that are to be written.
    pub(super) fn new() -> (Arc<Self>, UnboundedReceiver<Parcel>) {
        let (outbox, parcels) = unbounded_channel();
        (Arc::new(Link { outbox, table: Mutex::default(), stirred: Notify::new() }), parcels)
    }

    /// Sends `request`. `None` if the session is ending.
    pub(super) fn enter(
        &self,
        request: &[u8],
        streams: Streams,
        paused: watch::Sender<bool>,
    ) -> Option<Arc<Slot>> {
        let mut table = lock(&self.table);
        if table.is_closed {
            return None;
        }
        table.last = table.last.wrapping_add(1);
        let line = Line { outbox: self.outbox.clone(), command: table.last };
        line.post(kind::START, 0, request.len(), request, None);
        let (progress, streams) = (watch::Sender::new(Progress::Asked), Mutex::new(streams));
        let slot = Arc::new(Slot { line, progress, paused, streams, doom: Mutex::default() });
        table.slots.insert(slot.line.command, Arc::clone(&slot));
        self.stirred.notify_one();
        Some(slot)
    }

    /// Lets no more commands enter.
    pub(super) fn close(&self) {
        lock(&self.table).is_closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.table).is_closed
    }

    /// Tells the commands that were under way that the session is gone.
    pub(super) fn abandon(&self) {
        for (_, slot) in lock(&self.table).slots.drain() {
            slot.progress.send_replace(Progress::Lost);
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.table).slots.is_empty()
    }

    /// Counts one tick, and tells whether the server owes an answer from before it. Unlike a clock,
    /// ticks stand still while we are stopped ourselves.
    pub(super) fn tick(&self) -> Result<bool, Fault> {
        let mut table = lock(&self.table);
        for slot in table.slots.values() {
            if let Some(ticks) = &mut *lock(&slot.doom) {
                *ticks += 1;
                if *ticks > OBEDIENCE {
                    return Err(Fault::Disobedient);
                }
            }
        }
        table.silence += 1;
        Line { outbox: self.outbox.clone(), command: 0 }.say(kind::PING, 0, 0);
        if table.silence > SILENCE { Err(Fault::Silent) } else { Ok(table.silence > 1) }
    }

    /// Acts on the server's frames, until there is a fault.
    pub(super) async fn listen(&self, answers: impl AsyncRead + Unpin) -> Fault {
        let mut answers = BufReader::with_capacity(CHUNK, answers);
        let (mut bytes, mut payload) = ([0; HEADER], Vec::new());
        while answers.read_exact(&mut bytes).await.is_ok() {
            let header = Header::parse(bytes);
            if header.payload() > CHUNK {
                return Fault::Malformed;
            }
            payload.resize(header.payload(), 0);
            if answers.read_exact(&mut payload).await.is_err() {
                break;
            }
            if let Err(fault) = self.take(header, &payload) {
                return fault;
            }
        }
        Fault::Closed
    }

    fn take(&self, header: Header, payload: &[u8]) -> Result<(), Fault> {
        let Header { kind, detail, command, count } = header;
        let mut table = lock(&self.table);
        if kind == kind::PING {
            table.silence = 0;
            return Ok(());
        }
        // Only the processes that a command left can still be lost once it has ended.
        let Some(slot) = table.slots.get(&command).cloned() else {
            return if kind == kind::LOST { Ok(()) } else { Err(Fault::Malformed) };
        };
        let progress = match (kind, *slot.progress.borrow()) {
            (kind::LOST, _) => return Err(Fault::Orphaned),
            (kind::STARTED, Progress::Asked) => Progress::Started,
            (kind::FAILED, Progress::Asked) => Progress::Failed(detail, count),
            (kind::ENDED, Progress::Started) => {
                Progress::Ended(exit(payload).ok_or(Fault::Malformed)?)
            }
            (kind::PAUSED, Progress::Started) => {
                slot.paused.send_replace(count != 0);
                return Ok(());
            }
            (_, Progress::Started) => {
                return lock(&slot.streams)
                    .take(&slot.line, header, payload)
                    .ok_or(Fault::Malformed);
            }
            _ => return Err(Fault::Malformed),
        };
        if progress != Progress::Started {
            table.slots.remove(&command);
        }
        slot.progress.send_replace(progress);
        Ok(())
    }
}

fn exit(payload: &[u8]) -> Option<Exit> {
    let (&[status, wall, cpu, peak, killed], []) = payload.as_chunks() else { return None };
    let [status, wall, cpu, peak, killed] =
        [status, wall, cpu, peak, killed].map(u64::from_le_bytes);
    let exit = Exit::from_status(status as u32);
    let [wall, cpu] = [wall, cpu].map(|micros| Some(Duration::from_micros(micros)));
    let peak_memory = Some(peak.saturating_mul(1024));
    Some(Exit { wall, cpu, peak_memory, ended_processes: killed, ..exit })
}

impl Slot {
    /// Has its whole tree killed. If that is not confirmed in time, the session is ended.
    pub(super) fn kill(&self) {
        let is_under_way = matches!(*self.progress.borrow(), Progress::Asked | Progress::Started);
        let mut doom = lock(&self.doom);
        if is_under_way && doom.is_none() {
            *doom = Some(0);
            self.line.say(kind::SIGNAL, whom::TREE, Signal::Kill.number() as usize);
        }
    }
}

impl Line {
    /// Sends a frame with nothing after its header.
    pub(super) fn say(&self, kind: u8, detail: u8, count: usize) {
        self.post(kind, detail, count, &[], None);
    }

    /// For a thread that copies: sends a frame, and waits until it has been written. A server that
    /// reads nothing then cannot make us queue without end.
    pub(super) fn send(&self, kind: u8, detail: u8, count: usize, payload: &[u8]) {
        let (receipt, written) = mpsc::channel();
        self.post(kind, detail, count, payload, Some(receipt));
        let _ = written.recv();
    }

    fn post(
        &self,
        kind: u8,
        detail: u8,
        count: usize,
        payload: &[u8],
        receipt: Option<mpsc::Sender<()>>,
    ) {
        let header = Header { kind, detail, command: self.command, count: count as u32 };
        // It fails only if the session is ending.
        let _ = self
            .outbox
            .send(Parcel { bytes: [&header.bytes(), payload].concat(), _receipt: receipt });
    }
}
