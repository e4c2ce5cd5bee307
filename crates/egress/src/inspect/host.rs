//! Our connection to the real host, for one client's requests. It is made anew when the host closes it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use provebox_core::Hint;
use provebox_core::hosts::{Name, Target};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::context::Context;
use crate::dial::{CONNECTING, Refusal};
use crate::stream::{MAX_HEAD, Stream};
use crate::upstream::Use;

/// How much of one body may wait for a slow reader.
pub(super) const SEND_BUFFER: usize = MAX_HEAD;

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    /// Its name in TLS.
    pub(super) fn name(self) -> &'static [u8] {
        match self {
            Protocol::Http1 => b"http/1.1",
            Protocol::Http2 => b"h2",
        }
    }

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        [Protocol::Http1, Protocol::Http2].into_iter().find(|it| it.name() == name)
    }
}

pub(super) struct Host {
    pub(super) context: Arc<Context>,
    pub(super) target: Target,
    pub(super) is_tls: bool,
    pub(super) protocol: Protocol,
    sender: Mutex<Option<Sender>>,
}

enum Sender {
    Http1(http1::SendRequest<Incoming>),
    Http2(http2::SendRequest<Incoming>),
}

/// Many hosts close without saying so in TLS, and clients accept that. HTTP's own framing still tells
/// if an answer is cut short.
struct Abrupt<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for Abrupt<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(cx, into) {
            Poll::Ready(Err(it)) if it.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            other => other,
        }
    }
}

type Sent = Result<Response<Incoming>, TrySendError<Request<Incoming>>>;

impl Host {
    pub(super) fn new(context: &Arc<Context>, target: &Target, is_tls: bool) -> Self {
        let (context, target) = (Arc::clone(context), target.clone());
        Host { context, target, is_tls, protocol: Protocol::Http1, sender: Mutex::default() }
    }

    /// Takes the first connection, on which the host chooses among the `offered` protocols. If that
    /// fails, the client learns why in the answer to its first request.
    pub(super) async fn take(&mut self, outer: Stream, offered: &[Protocol]) {
        match self.begin(outer, offered).await {
            Ok((protocol, sender)) => {
                (self.protocol, self.sender) = (protocol, Some(sender).into())
            }
            Err(_) if offered == [Protocol::Http2] => self.protocol = Protocol::Http2,
            Err(_) => {}
        }
    }

    /// Sends `request` on a connection whose host has been verified.
    pub(super) async fn send(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<hyper::Result<Response<Incoming>>, Refusal> {
        let mut may_retry = true;
        loop {
            let mut error = match self.hand_over(request).await?.await {
                Ok(answer) => return Ok(Ok(answer)),
                Err(error) => error,
            };
            // We get it back only if the connection closed before any of it was sent.
            match error.take_message().filter(|_| may_retry) {
                Some(unsent) => (request, may_retry) = (unsent, false),
                None => return Ok(Err(error.into_error())),
            }
        }
    }

    async fn hand_over(
        &self,
        request: Request<Incoming>,
    ) -> Result<Pin<Box<dyn Future<Output = Sent> + Send>>, Refusal> {
        let mut slot = self.sender.lock().await;
        let is_ready = match &mut *slot {
            Some(Sender::Http1(sender)) => sender.ready().await.is_ok(),
            Some(Sender::Http2(sender)) => sender.ready().await.is_ok(),
            None => false,
        };
        let sender = match slot.take().filter(|_| is_ready) {
            Some(sender) => sender,
            None => self.reconnect().await?,
        };
        Ok(match slot.insert(sender) {
            Sender::Http1(sender) => Box::pin(sender.try_send_request(request)),
            Sender::Http2(sender) => Box::pin(sender.try_send_request(request)),
        })
    }

    async fn reconnect(&self) -> Result<Sender, Refusal> {
        let outer = self.context.open(&self.target, Use::Tunnel).await?.stream;
        match self.begin(outer, &[self.protocol]).await? {
            (protocol, sender) if protocol == self.protocol => Ok(sender),
            _ => Err(self.unreachable(io::Error::other("it does not speak HTTP/2"))),
        }
    }

    async fn begin(
        &self,
        outer: Stream,
        offered: &[Protocol],
    ) -> Result<(Protocol, Sender), Refusal> {
        let (protocol, outer) = match self.is_tls {
            true => self.secure(outer, offered).await.map_err(|error| self.blame(error))?,
            false => (Protocol::Http1, Box::new(outer) as _),
        };
        let (outer, failed) =
            (TokioIo::new(outer), |error| self.unreachable(io::Error::other(error)));
        // Each task ends when its sender and the last answer's body are dropped.
        let sender = match protocol {
            Protocol::Http1 => {
                let handshake = http1::Builder::new().preserve_header_case(true).handshake(outer);
                let (sender, connection) = handshake.await.map_err(failed)?;
                tokio::spawn(connection.with_upgrades());
                Sender::Http1(sender)
            }
            Protocol::Http2 => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder.max_header_list_size(MAX_HEAD as u32).max_send_buf_size(SEND_BUFFER);
                let (sender, connection) = builder.handshake(outer).await.map_err(failed)?;
                tokio::spawn(connection);
                Sender::Http2(sender)
            }
        };
        Ok((protocol, sender))
    }

    async fn secure(
        &self,
        outer: Stream,
        offered: &[Protocol],
    ) -> io::Result<(Protocol, Box<dyn Io>)> {
        let mut config = self.context.authority()?.client(&self.context.routes.inspection).await?;
        config.alpn_protocols = offered.iter().map(|it| it.name().into()).collect();
        let name = match &self.target.name {
            Name::Domain(domain) => {
                ServerName::try_from(domain.clone()).map_err(io::Error::other)?
            }
            Name::Address(address) => (*address).into(),
        };
        let connecting = TlsConnector::from(Arc::new(config)).connect(name, outer);
        let outer = timeout(CONNECTING, connecting).await??;
        let chosen = outer.get_ref().1.alpn_protocol().and_then(Protocol::named);
        let (from, to) = tokio::io::split(outer);
        Ok((chosen.unwrap_or(Protocol::Http1), Box::new(tokio::io::join(Abrupt(from), to))))
    }

    fn blame(&self, error: io::Error) -> Refusal {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => {
                // It may quote the names in the certificate.
                let why: String = why.to_string().chars().take(300).collect();
                let hint = Hint::TrustHost(provebox_core::text::show(why));
                self.context.deny(&self.target, "it may be an impostor", &hint)
            }
            _ => self.unreachable(error),
        }
    }

    fn unreachable(&self, error: io::Error) -> Refusal {
        Refusal::Unreachable(self.target.clone(), error)
    }
}
