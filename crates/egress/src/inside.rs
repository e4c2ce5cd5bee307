//! The command's side: what a backend provides of the run's own network.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::stream::Stream;

/// The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;
/// How long to wait when the process is out of descriptors.
const BACK_OFF: Duration = Duration::from_millis(50);

/// A port that connections arrive at.
#[async_trait]
pub trait Listener: Send + 'static {
    /// The next connection. Once the command has ended, those that it left waiting, then `None`.
    async fn next(&mut self, closing: &Closing) -> Option<Stream>;
}

/// Connects to the command's own servers.
#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    /// Connects to `address`, a loopback address of the run's network.
    async fn dial(&self, address: SocketAddr) -> io::Result<Stream>;
}

/// Tells when the command has ended.
#[derive(Clone)]
pub struct Closing(pub(crate) watch::Receiver<bool>);

impl Closing {
    /// Returns once it has.
    pub(crate) async fn begun(&self) {
        let _ = self.0.clone().wait_for(|closing| *closing).await;
    }

    /// Does `work`, but gives up `grace` after the command's end.
    pub(crate) async fn within<T>(
        &self,
        grace: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let late = async {
            self.begun().await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            biased;
            result = work => Some(result),
            () = late => None,
        }
    }
}

/// A listening socket that this process holds, whichever network it is in.
pub struct SocketListener {
    socket: Option<std::net::TcpListener>,
    /// The same, once the runtime that serves it watches it.
    watched: Option<TcpListener>,
}

impl SocketListener {
    /// Makes the unbound IPv4 `socket` listen on `127.0.0.1:port`, and tells which port that is.
    pub fn bind(socket: impl Into<Socket>, port: u16) -> io::Result<(Self, u16)> {
        let socket: Socket = socket.into();
        // On Windows it would let us take a port that is in use.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        let socket = std::net::TcpListener::from(socket);
        let port = socket.local_addr()?.port();
        Ok((SocketListener { socket: Some(socket), watched: None }, port))
    }

    pub(crate) fn on_host(port: u16) -> io::Result<(Self, u16)> {
        SocketListener::bind(Socket::new(Domain::IPV4, Type::STREAM, None)?, port)
    }
}

#[async_trait]
impl Listener for SocketListener {
    async fn next(&mut self, closing: &Closing) -> Option<Stream> {
        if let Some(socket) = self.socket.take() {
            self.watched = TcpListener::from_std(socket).ok();
        }
        let listener = self.watched.as_ref()?;
        loop {
            tokio::select! {
                biased;
                () = closing.begun() => break,
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => return Some(stream.into()),
                    Err(_) => tokio::time::sleep(BACK_OFF).await,
                },
            }
        }
        // The runtime may not have heard of the last arrivals yet, so ask the kernel.
        let (socket, _) = socket2::SockRef::from(listener).accept().ok()?;
        socket.set_nonblocking(true).ok()?;
        TcpStream::from_std(socket.into()).ok().map(Stream::from)
    }
}
