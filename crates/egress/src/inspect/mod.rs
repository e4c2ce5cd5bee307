//! A tunnel to a host that has a secret or a rule on requests.
//!
//! Nothing passes through it as it came. Each request is parsed and vetted, and then written anew on a
//! connection of ours, which speaks the same version of HTTP.

mod host;
mod websocket;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, StatusCode, Uri, Version};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use provebox_core::Hint;
use provebox_core::hosts::Target;
use rustls::server::Acceptor;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use self::host::{Host, Io, Protocol, SEND_BUFFER};
use crate::context::{AFTERTHOUGHT, Context};
use crate::dial::Refusal;
use crate::message::{Answer, own, pass_back, strip};
use crate::scrub::Scrubber;
use crate::stream::{MAX_HEAD, Short, Stream};
use crate::tls::{ACCESS_DENIED, HANDSHAKE};

/// How many requests one HTTP/2 connection can have under way.
const STREAMS: u32 = 100;

/// Serves `client`, for which `outer` was connected to `target`.
pub(crate) async fn serve(
    mut client: Stream,
    outer: Stream,
    target: &Target,
    context: &Arc<Context>,
) -> io::Result<()> {
    let work = async {
        let _place = context.inspected.acquire().await;
        let first = client.parse(|bytes| Ok((*bytes.first().ok_or(Short::Incomplete)?, 0)));
        let is_tls = timeout(context.bounds.head, first).await?? == HANDSHAKE;
        let mut host = Host::new(context, target, is_tls);
        if !is_tls {
            host.take(outer, &[Protocol::Http1]).await;
            return Line::serve(host, Box::new(client)).await;
        }
        match timeout(context.bounds.head, open(client, outer, &mut host)).await?? {
            Some(client) => Line::serve(host, client).await,
            None => Ok(()),
        }
    };
    context.closing.within(AFTERTHOUGHT, work).await.ok_or(io::ErrorKind::TimedOut)?
}

/// Makes TLS with the real host, and then with the client. There is nothing if that was denied.
async fn open(client: Stream, outer: Stream, host: &mut Host) -> io::Result<Option<Box<dyn Io>>> {
    let (context, target) = (Arc::clone(&host.context), host.target.clone());
    let mut start =
        LazyConfigAcceptor::new(Acceptor::default(), client).await.inspect_err(|_| {
            context.deny_unclear(&target);
        })?;
    let hello = start.client_hello();
    if hello.server_name().is_some_and(|it| context.check_claim(&target, it.as_bytes()).is_err()) {
        return start.io.write_all(ACCESS_DENIED).await.map(|()| None);
    }
    let offered = Vec::from_iter(hello.alpn().into_iter().flatten().filter_map(Protocol::named));
    host.take(outer, &offered).await;
    let mut config = context.authority()?.server(&target.name)?;
    config
        .alpn_protocols
        .extend(offered.contains(&host.protocol).then(|| host.protocol.name().into()));
    let client = start.into_stream(Arc::new(config)).await.inspect_err(|_| {
        context.deny(&target, "", &Hint::TrustProxy);
    })?;
    Ok(Some(Box::new(client)))
}

/// One client's connection.
struct Line {
    host: Host,
    /// The two ends of the WebSocket that it turns into, once the last answer is sent.
    upgrade: Mutex<Option<([OnUpgrade; 2], Option<Scrubber>)>>,
}

/// Why the host's answer is not passed on.
enum Fault {
    Refused(Refusal),
    /// The host's connection or stream broke. So does the client's, which decides whether to retry.
    Broken(hyper::Error),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Fault::Refused(refusal)
    }
}

impl Line {
    async fn serve(host: Host, client: Box<dyn Io>) -> io::Result<()> {
        let line = Arc::new(Line { host, upgrade: Mutex::default() });
        let Host { context, target, protocol, is_tls, .. } = &line.host;
        let service = hyper::service::service_fn(|request| Arc::clone(&line).answer(request));
        let ended = match protocol {
            Protocol::Http1 => {
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(context.bounds.head)
                    .max_buf_size(SEND_BUFFER)
                    .half_close(!is_tls)
                    .preserve_header_case(true)
                    .auto_date_header(false)
                    .serve_connection(TokioIo::new(client), service)
                    .with_upgrades()
                    .await
            }
            Protocol::Http2 => {
                http2::Builder::new(TokioExecutor::new())
                    .max_concurrent_streams(STREAMS)
                    .max_header_list_size(MAX_HEAD as u32)
                    .max_send_buf_size(SEND_BUFFER)
                    .auto_date_header(false)
                    .serve_connection(TokioIo::new(client), service)
                    .await
            }
        };
        if ended.as_ref().is_err_and(hyper::Error::is_parse) {
            context.deny(target, "", &Hint::SpeakHttp);
        }
        ended.map_err(io::Error::other)?;
        let upgrade = line.upgrade.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(([client, server], scrubber)) = upgrade else { return Ok(()) };
        let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
        websocket::carry(TokioIo::new(client), TokioIo::new(server), scrubber).await
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> hyper::Result<Answer> {
        self.exchange(request).await.or_else(|fault| match fault {
            Fault::Refused(refusal) => Ok(own(refusal.status(), &refusal.to_string())),
            Fault::Broken(error) => Err(error),
        })
    }

    async fn exchange(&self, mut request: Request<Incoming>) -> Result<Answer, Fault> {
        let Host { context, target, protocol, is_tls, .. } = &self.host;
        let in_url = request.uri().authority().map(|it| it.as_str().as_bytes());
        let in_headers = request.headers().get_all(header::HOST).iter().map(HeaderValue::as_bytes);
        in_headers.chain(in_url).try_for_each(|claimed| context.check_claim(target, claimed))?;

        let headers = request.headers_mut();
        let takes_trailers = headers.get(header::TE).is_some_and(|it| it == "trailers");
        let wants_upgrade = strip(headers, *protocol == Protocol::Http1);
        headers
            .extend(takes_trailers.then_some((header::TE, HeaderValue::from_static("trailers"))));
        let client = hyper::upgrade::on(&mut request);
        let vetted = context.vet(&mut request, target, *is_tls).await?;
        self.address(&mut request).ok_or_else(|| context.deny_unclear(target))?;

        let mut answer = self.host.send(request).await?.map_err(Fault::Broken)?;
        let scrubber = context.scrubber(vetted, &answer, target)?;
        let switches = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
        if strip(answer.headers_mut(), switches && wants_upgrade) {
            let ends = [client, hyper::upgrade::on(&mut answer)];
            *self.upgrade.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((ends, scrubber.clone()));
        } else if switches {
            return Err(context.deny(target, "it switched protocols", &Hint::SpeakHttp).into());
        }
        Ok(pass_back(answer, scrubber))
    }

    /// Names the host in `request` as it was checked, never as the client spelled it.
    fn address(&self, request: &mut Request<Incoming>) -> Option<()> {
        let Host { target, protocol, is_tls, .. } = &self.host;
        let is_usual = target.port == if *is_tls { 443 } else { 80 };
        let host = if is_usual { target.name.to_string() } else { target.to_string() };
        // hyper would take any other start for a host.
        let path =
            request.uri().path_and_query().filter(|_| request.uri().authority().is_none())?;
        match protocol {
            Protocol::Http1 => {
                request.headers_mut().insert(header::HOST, host.try_into().ok()?);
                *request.version_mut() = Version::HTTP_11;
            }
            Protocol::Http2 => {
                let url =
                    Uri::builder().scheme("https").authority(host).path_and_query(path.clone());
                *request.uri_mut() = url.build().ok()?;
                request.headers_mut().remove(header::HOST);
            }
        }
        Some(())
    }
}
