//! One connection, whatever carries it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::TcpStream;

/// The most bytes of a request's head, a TLS greeting or a line of either.
pub(crate) const MAX_HEAD: usize = 64 << 10;

/// A connection.
pub struct Stream {
    pub(crate) carrier: Carrier,
    /// What was read ahead, and comes first.
    pub(crate) unread: Vec<u8>,
    pub(crate) activity: Activity,
}

pub(crate) enum Carrier {
    Socket(TcpStream),
    Relayed(DuplexStream),
}

/// Notes that bytes moved.
#[derive(Clone, Default)]
pub(crate) struct Activity(Arc<AtomicBool>);

impl Activity {
    pub(crate) fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns when none have moved for `limit`, or for up to twice as long.
    pub(crate) async fn ceased(&self, limit: Duration) {
        self.note();
        while self.0.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(limit).await;
        }
    }
}

/// Why a parser has no result.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Short {
    Incomplete,
    Malformed,
}

/// A message, and how many bytes it took.
pub(crate) type Parsed<T> = Result<(T, usize), Short>;

/// The bytes that a parser has yet to look at.
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8], Short> {
        self.0.split_off(..count).ok_or(Short::Incomplete)
    }

    /// A big-endian number of `width` bytes.
    pub(crate) fn number(&mut self, width: usize) -> Result<usize, Short> {
        Ok(self.take(width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// Bytes that follow their length, a number of `width` bytes.
    pub(crate) fn counted(&mut self, width: usize) -> Result<&'a [u8], Short> {
        let count = self.number(width)?;
        self.take(count)
    }

    pub(crate) fn expect(&mut self, byte: u8) -> Result<(), Short> {
        if self.take(1)? == [byte] { Ok(()) } else { Err(Short::Malformed) }
    }
}

/// Reads into `buffer` until it starts with a message, and leaves that there.
pub(crate) async fn look<T>(
    from: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
    parse: impl Fn(&[u8]) -> Parsed<T>,
) -> io::Result<(T, usize)> {
    loop {
        match parse(buffer) {
            Ok(message) => return Ok(message),
            Err(Short::Incomplete) if buffer.len() < MAX_HEAD => {}
            Err(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
        if read_more(from, buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

pub(crate) async fn read_more(
    from: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> io::Result<usize> {
    buffer.reserve(2048);
    from.read_buf(buffer).await
}

impl Stream {
    fn new(carrier: Carrier) -> Self {
        Stream { carrier, unread: Vec::new(), activity: Activity::default() }
    }

    /// Takes one message.
    pub(crate) async fn parse<T>(&mut self, parse: impl Fn(&[u8]) -> Parsed<T>) -> io::Result<T> {
        let mut buffer = std::mem::take(&mut self.unread);
        let (message, length) = look(self, &mut buffer, parse).await?;
        self.unread = buffer.split_off(length);
        Ok(message)
    }

    /// Has the peer see a reset when this is dropped, so that a cut does not pass for an end.
    pub(crate) fn abort(&self) {
        if let Carrier::Socket(socket) = &self.carrier {
            let _ = socket2::SockRef::from(socket).set_linger(Some(Duration::ZERO));
        }
    }

    fn writer(&mut self) -> Pin<&mut (dyn AsyncWrite + Unpin)> {
        self.activity.note();
        match &mut self.carrier {
            Carrier::Socket(socket) => Pin::new(socket),
            Carrier::Relayed(pipe) => Pin::new(pipe),
        }
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        // The two ends have already decided what to send together.
        let _ = socket.set_nodelay(true);
        Stream::new(Carrier::Socket(socket))
    }
}

/// For a connection whose bytes a backend carries itself.
impl From<DuplexStream> for Stream {
    fn from(pipe: DuplexStream) -> Self {
        Stream::new(Carrier::Relayed(pipe))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let count = self.unread.len().min(into.remaining());
            into.put_slice(self.unread.drain(..count).as_slice());
            return Poll::Ready(Ok(()));
        }
        let polled = match &mut self.carrier {
            Carrier::Socket(socket) => Pin::new(socket).poll_read(cx, into),
            Carrier::Relayed(pipe) => Pin::new(pipe).poll_read(cx, into),
        };
        polled.map_ok(|()| self.activity.note())
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.writer().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.writer().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer().poll_shutdown(cx)
    }
}

/// Gives every failure to write one kind, which no failure to read has.
pub(crate) fn unwritable(_: io::Error) -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}
