//! Carrying bytes in one direction.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::context::Context;
use crate::stream::{Activity, Carrier, unwritable};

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

pub(crate) fn split(carrier: &mut Carrier) -> (Box<dyn Reader + '_>, Box<dyn Writer + '_>) {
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
    pub(crate) async fn finish(&mut self) -> io::Result<()> {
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
                && let Some(moved) = self
                    .context
                    .pipes
                    .splice(
                        from,
                        to,
                        at_most(count, isize::MAX as usize),
                        &self.context.bounds.share,
                    )
                    .await?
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
