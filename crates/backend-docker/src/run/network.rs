//! The container's loopback, reached through the relay: a channel for each connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use provebox_core::{DenialLog, Routes, SpawnError};
use provebox_egress::{Closing, Dialer, Egress, Listener, Stream, ports_inside};
use provebox_linux::frame::{IPV6, Kind, WINDOW};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Semaphore, mpsc};

use super::link::{Channel, Event, Lines};

/// Linux's number, whatever the caller runs on.
const EAGAIN: usize = 11;
/// How long to wait when the relay is out of channels or descriptors.
const BACK_OFF: Duration = Duration::from_millis(50);
/// The most bytes of one frame. Two fit in a window, so that one can travel while one is taken.
const CHUNK: usize = WINDOW / 2;

/// Serves `routes` over `lines`, unless there are none.
pub(super) fn serve(
    routes: &Routes,
    denials: DenialLog,
    lines: Lines,
) -> Result<Option<Arc<Egress>>, SpawnError> {
    if routes.is_empty() {
        return Ok(None);
    }
    let listener = |(index, port)| (port, Box::new(Port { lines: lines.clone(), index }) as _);
    let listeners = ports_inside(routes).into_iter().enumerate().map(listener).collect();
    Ok(Some(Arc::new(Egress::for_own_network(routes, denials, listeners, Arc::new(lines))?)))
}

/// One of the relay's listeners.
struct Port {
    lines: Lines,
    index: usize,
}

#[async_trait]
impl Listener for Port {
    async fn next(&mut self, _: &Closing) -> Option<Stream> {
        while !self.lines.have_ended() {
            match open(&self.lines, Kind::Accept, self.index).await {
                Ok(stream) => return Some(stream),
                Err(Some(EAGAIN)) => break,
                Err(_) => tokio::time::sleep(BACK_OFF).await,
            }
        }
        None
    }
}

#[async_trait]
impl Dialer for Lines {
    async fn dial(&self, address: SocketAddr) -> io::Result<Stream> {
        let to = usize::from(address.port()) + if address.is_ipv6() { IPV6 } else { 0 };
        open(self, Kind::Dial, to).await.map_err(|_| io::ErrorKind::ConnectionRefused.into())
    }
}

/// A channel that is given back when it is dropped.
struct Line(Channel);

impl Drop for Line {
    fn drop(&mut self) {
        self.0.sender.say(Kind::Close, 0);
    }
}

/// A connection, or the relay's error number if it gave one.
async fn open(lines: &Lines, how: Kind, count: usize) -> Result<Stream, Option<usize>> {
    let mut line = Line(lines.open().ok_or(None)?);
    line.0.sender.say(how, count);
    match line.0.events.recv().await {
        Some(Event::Opened(0)) => {}
        Some(Event::Opened(errno)) => return Err(Some(errno)),
        _ => return Err(None),
    }
    let (ours, theirs) = tokio::io::duplex(CHUNK);
    tokio::spawn(carry(line, ours));
    Ok(theirs.into())
}

/// Returns when both directions have ended, or the link has.
async fn carry(mut line: Line, pipe: DuplexStream) {
    let Channel { sender, events } = &mut line.0;
    let (mut reader, mut writer) = tokio::io::split(pipe);
    // It is closed when the reader inside has left.
    let credit = Semaphore::new(WINDOW);
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    // Apart from the writing, so that a full pipe does not hold up the other direction's credit.
    let sort = async {
        let mut arrived = Some(arrived);
        while let Some(event) = events.recv().await {
            match event {
                Event::Data(bytes) => drop(arrived.as_ref().map(|queue| queue.send(bytes))),
                Event::End => arrived = None,
                Event::Taken(count) => credit.add_permits(count),
                _ => credit.close(),
            }
        }
    };
    let outward = async {
        while let Some(bytes) = arrivals.recv().await {
            if writer.write_all(&bytes).await.is_err() {
                return sender.say(Kind::Gone, 0);
            }
            sender.say(Kind::Taken, bytes.len());
        }
        let _ = writer.shutdown().await;
    };
    let inward = async {
        let mut chunk = Vec::with_capacity(CHUNK / 32);
        while let Ok(count @ 1..) = reader.read_buf(&mut chunk).await {
            credit.acquire_many(count as u32).await?.forget();
            sender.data(&chunk);
            let is_busy = count == chunk.capacity();
            chunk.clear();
            chunk.reserve_exact(if is_busy { CHUNK } else { 0 });
        }
        sender.say(Kind::End, 0);
        // Closing the channel would drop what the relay has yet to write.
        credit.acquire_many(WINDOW as u32).await.map(drop)
    };
    tokio::select! {
        () = sort => {}
        _ = async { tokio::join!(outward, inward) } => {}
    }
}
