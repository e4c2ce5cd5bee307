//! Carrying bytes both ways between the command and the outside.

use std::io;

use provebox_core::hosts::Target;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::Stream;
use crate::screen::Screen;
use crate::serve::Context;
use crate::stream::{Activity, Carrier};

const SMALL_CHUNK: usize = 2 << 10;
const LARGE_CHUNK: usize = 64 << 10;

pub(crate) trait Reader: AsyncRead + Unpin + Send {
    /// The socket behind it, if reading that is the same.
    #[cfg(target_os = "linux")]
    fn socket(&self) -> Option<&tokio::net::TcpStream> {
        None
    }
}

pub(crate) trait Writer: AsyncWrite + Unpin + Send {
    #[cfg(target_os = "linux")]
    fn socket(&self) -> Option<&tokio::net::TcpStream> {
        None
    }
}

impl Reader for tokio::net::tcp::ReadHalf<'_> {
    #[cfg(target_os = "linux")]
    fn socket(&self) -> Option<&tokio::net::TcpStream> {
        Some(self.as_ref())
    }
}

impl Writer for tokio::net::tcp::WriteHalf<'_> {
    #[cfg(target_os = "linux")]
    fn socket(&self) -> Option<&tokio::net::TcpStream> {
        Some(self.as_ref())
    }
}

impl Reader for tokio::io::ReadHalf<&mut tokio::io::DuplexStream> {}
impl Writer for tokio::io::WriteHalf<&mut tokio::io::DuplexStream> {}

/// One direction of a tunnel.
pub(crate) struct Flow<'a> {
    pub(crate) from: Box<dyn Reader + 'a>,
    pub(crate) to: Box<dyn Writer + 'a>,
    /// What has been read and not yet written.
    pub(crate) held: Vec<u8>,
    pub(crate) activity: &'a Activity,
    pub(crate) context: &'a Context,
}

/// Returns when both ends have finished, or the command has and all that it sent is delivered.
/// With a `target`, the command may ask the server for no other host.
pub(crate) async fn carry(
    mut inner: Stream,
    mut outer: Stream,
    target: Option<&Target>,
    context: &Context,
) -> io::Result<()> {
    let result = both_ways(&mut inner, &mut outer, target, context).await;
    if result.is_err() {
        inner.abort();
    }
    result
}

async fn both_ways(
    inner: &mut Stream,
    outer: &mut Stream,
    target: Option<&Target>,
    context: &Context,
) -> io::Result<()> {
    let ((from_inner, to_inner), (from_outer, to_outer)) =
        (split(&mut inner.carrier), split(&mut outer.carrier));
    let activity = &inner.activity;
    let flow =
        |from, to, unread| Flow { from, to, held: std::mem::take(unread), activity, context };
    let mut outward = flow(from_inner, to_outer, &mut inner.unread);
    let mut inward = flow(from_outer, to_inner, &mut outer.unread);
    let farewell = {
        let mut send = std::pin::pin!(async {
            if let Some(target) = target
                && let Some(farewell) = (Screen { flow: &mut outward, target }).run().await?
            {
                return Ok(Some(farewell));
            }
            outward.finish().await.map(|()| None)
        });
        let mut receive = std::pin::pin!(inward.finish());
        tokio::select! {
                    sent = &mut send => match sent {
                        Ok(Some(farewell)) => farewell,
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error),
                        // Even if the server has stopped reading, its answer may be on the way.
                        sent => {
                            tokio::select! {
                                received = receive => received?,
                                () = context.closing.begun() => {}
                            }
                            return sent.map(drop);
                        }
                    },
                    received = &mut receive => {
                        // A command that has left may still have bytes on their way out.
                        if received.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                            return received;
                        }
                        return send.await.map(drop);
                    }
                }
    };
    inward.to.write_all(&farewell).await
}

fn split(carrier: &mut Carrier) -> (Box<dyn Reader + '_>, Box<dyn Writer + '_>) {
    match carrier {
        Carrier::Socket(socket) => {
            let (reader, writer) = socket.split();
            (Box::new(reader), Box::new(writer))
        }
        Carrier::Relayed(pipe) => {
            let (reader, writer) = tokio::io::split(pipe);
            (Box::new(reader), Box::new(writer))
        }
    }
}

impl Flow<'_> {
    /// Carries all that is left, and passes its end on.
    async fn finish(&mut self) -> io::Result<()> {
        self.pass(u64::MAX).await?;
        // It fails only if the reader has left, which the other direction finds out.
        let _ = self.to.shutdown().await;
        Ok(())
    }

    /// Carries `count` bytes, or as many as there are.
    pub(crate) async fn pass(&mut self, mut count: u64) -> io::Result<()> {
        let at_most = |count: u64, most: usize| count.min(most as u64) as usize;
        let early = at_most(count, self.held.len());
        self.to.write_all(&self.held[..early]).await.map_err(unwritable)?;
        self.held.drain(..early);
        count -= early as u64;

        // Most connections idle most of the time, so only a busy one gets much room.
        let mut chunk = Vec::new();
        let mut is_busy = false;
        while count > 0 {
            self.activity.note();
            #[cfg(target_os = "linux")]
            if let (true, Some(from), Some(to)) = (is_busy, self.from.socket(), self.to.socket())
                && let Some(moved) =
                    self.context.pipes.splice(from, to, at_most(count, isize::MAX as usize)).await?
            {
                count = if moved == 0 { 0 } else { count - moved as u64 };
                continue;
            }
            chunk.resize(at_most(count, if is_busy { LARGE_CHUNK } else { SMALL_CHUNK }), 0);
            let read = self.from.read(&mut chunk).await?;
            self.to.write_all(&chunk[..read]).await.map_err(unwritable)?;
            is_busy = read >= SMALL_CHUNK;
            count = if read == 0 { 0 } else { count - read as u64 };
        }
        Ok(())
    }
}

/// Gives every failure to write one kind, which no failure to read has.
pub(crate) fn unwritable(_: io::Error) -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}
