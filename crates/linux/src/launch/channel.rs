//! Serving the run's network from outside, on sockets that the init makes inside.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use async_trait::async_trait;
use provebox_core::{DenialLog, Routes, SpawnError};
use provebox_egress::{Dialer, Egress, Listener, SocketListener, Stream, ports_inside};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, SocketType, recvmsg, send,
};
use tokio::io::Interest;
use tokio::net::{TcpSocket, UnixStream};
use tokio::sync::Mutex;

use super::{Init, socket_pair};
use crate::wire::channel;

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));

/// Our end of the socket that `wire::channel` describes.
struct SocketChannel {
    /// Only polled as a stream, never read as one.
    socket: UnixStream,
    /// Held from a request to its answer.
    turn: Mutex<()>,
}

/// Serves `routes` for `init`, and lets it go on. If the init has ended this
/// never returns: its report, or the lack of one, says why.
pub(super) async fn serve(
    init: &Init,
    routes: &Routes,
    denials: DenialLog,
) -> Result<Egress, SpawnError> {
    let failed =
        |error: io::Error| SpawnError::Failed(format!("cannot open the run's network: {error}"));
    let (socket, theirs) = socket_pair(SocketType::SEQPACKET).map_err(failed)?;
    let channel = Arc::new(SocketChannel { socket, turn: Mutex::new(()) });
    init.send_descriptor(theirs.as_fd()).await.map_err(failed)?;
    drop(theirs);

    let mut listeners: Vec<(u16, Box<dyn Listener>)> = Vec::new();
    for port in ports_inside(routes) {
        let socket = unless_ended(channel.receive(channel::IPV4).await).await.map_err(failed)?;
        // We own the namespace, so a port below 1024 needs no privilege.
        let (listener, _) = SocketListener::bind(socket, port).map_err(|error| {
            SpawnError::Failed(format!("cannot listen on port {port} in the sandbox: {error}"))
        })?;
        listeners.push((port, Box::new(listener)));
    }
    // A client of a published port may be waiting already, and the init takes no request yet.
    let _turn = channel.turn.lock().await;
    let egress = Egress::for_own_network(routes, denials, listeners, Arc::clone(&channel) as _)?;
    unless_ended(channel.send(channel::SERVING).await).await.map_err(failed)?;
    Ok(egress)
}

async fn unless_ended<T>(result: io::Result<T>) -> io::Result<T> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    match result {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
            std::future::pending().await
        }
        result => result,
    }
}

impl SocketChannel {
    async fn send(&self, byte: u8) -> io::Result<usize> {
        let send = || Ok(send(&self.socket, &[byte], SendFlags::NOSIGNAL)?);
        match send() {
            Err(_) => self.socket.async_io(Interest::WRITABLE, send).await,
            sent => sent,
        }
    }

    /// The next socket of `family`. One of the other family answers a request that was given up.
    async fn receive(&self, family: u8) -> io::Result<OwnedFd> {
        loop {
            let (answer, socket) =
                self.socket.async_io(Interest::READABLE, || receive(&self.socket)).await?;
            match (answer, socket) {
                ([other, _], _) if other != family => {}
                (_, Some(socket)) => return Ok(socket),
                ([_, 0], None) => return Err(rustix::io::Errno::MFILE.into()),
                ([_, errno], None) => return Err(io::Error::from_raw_os_error(errno.into())),
            }
        }
    }
}

fn receive(channel: &UnixStream) -> io::Result<([u8; 2], Option<OwnedFd>)> {
    let (mut answer, mut room) = ([0; 2], [MaybeUninit::uninit(); ROOM]);
    let mut ancillary = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC;
    if recvmsg(channel, &mut [IoSliceMut::new(&mut answer)], &mut ancillary, flags)?.bytes == 0 {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    let socket = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    Ok((answer, socket))
}

#[async_trait]
impl Dialer for SocketChannel {
    async fn dial(&self, address: SocketAddr) -> io::Result<Stream> {
        let family = if address.is_ipv4() { channel::IPV4 } else { channel::IPV6 };
        let socket = {
            let _turn = self.turn.lock().await;
            self.send(family).await?;
            std::net::TcpStream::from(self.receive(family).await?)
        };
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket).connect(address).await?.into())
    }
}
