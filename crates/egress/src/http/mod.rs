//! The HTTP side of the proxy: plain requests, and CONNECT.

mod forward;

use std::io;

use base64::Engine;
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use provebox_core::hosts::Target;
use tokio::sync::Mutex;

use crate::dial::{Refusal, Use};
use crate::serve::{AFTERTHOUGHT, Context};
use crate::stream::MAX_HEAD;
use crate::{Stream, tunnel};

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// One client's connection.
struct Session<'a> {
    context: &'a Context,
    /// The connection that its last request used.
    kept: Option<forward::Kept<'a>>,
    /// What it turns into once the last answer is sent.
    tunnel: Option<(OnUpgrade, Stream, Target)>,
}

/// Why a request is answered by us, or not at all.
enum Fault {
    Malformed(String),
    Refused(Refusal),
    /// The server closed a kept connection. Closing the client's too makes it try again.
    Stale,
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Fault::Refused(refusal)
    }
}

pub(crate) async fn serve(client: Stream, context: &Context) -> io::Result<()> {
    let session = Mutex::new(Session { context, kept: None, tunnel: None });
    let service = |request| async { session.lock().await.answer(request).await };
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(context.bounds.head)
        .max_buf_size(MAX_HEAD)
        .half_close(true)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), hyper::service::service_fn(service))
        .with_upgrades();
    let ended = context.closing.within(AFTERTHOUGHT, connection).await;
    ended.ok_or(io::ErrorKind::TimedOut)?.map_err(io::Error::other)?;
    let Some((client, outer, target)) = session.into_inner().tunnel else { return Ok(()) };
    tunnel::carry(unwrap(client.await)?, outer, Some(&target), context).await
}

/// Takes a connection back from hyper.
fn unwrap(upgraded: hyper::Result<Upgraded>) -> io::Result<Stream> {
    let parts = upgraded.map_err(io::Error::other)?.downcast::<TokioIo<Stream>>();
    let parts = parts.map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut stream = parts.io.into_inner();
    stream.unread.splice(..0, parts.read_buf);
    Ok(stream)
}

impl Session<'_> {
    async fn answer(&mut self, request: Request<Incoming>) -> io::Result<Answer> {
        if !self.context.proxy.admits(&password(&request).unwrap_or_default()) {
            let text = "this proxy serves one sandboxed command; use the whole URL in $https_proxy";
            let mut answer = own(StatusCode::PROXY_AUTHENTICATION_REQUIRED, text);
            let challenge = HeaderValue::from_static("Basic realm=\"provebox\"");
            answer.headers_mut().insert(header::PROXY_AUTHENTICATE, challenge);
            return Ok(answer);
        }
        let answer = match *request.method() {
            Method::CONNECT => self.connect(request).await,
            _ => self.forward(request).await,
        };
        answer.or_else(|fault| match fault {
            Fault::Malformed(why) => Ok(own(StatusCode::BAD_REQUEST, &why)),
            Fault::Refused(why @ Refusal::Denied(_)) => {
                Ok(own(StatusCode::FORBIDDEN, &why.to_string()))
            }
            Fault::Refused(why) => Ok(own(StatusCode::BAD_GATEWAY, &why.to_string())),
            Fault::Stale => Err(io::ErrorKind::ConnectionAborted.into()),
        })
    }

    async fn connect(&mut self, request: Request<Incoming>) -> Result<Answer, Fault> {
        let target = self.target(&request, None)?;
        let way = self.context.open(&target, Use::Tunnel).await?;
        self.tunnel = Some((hyper::upgrade::on(request), way.stream, target));
        Ok(Response::new(Either::Right(Full::default())))
    }

    fn target(
        &self,
        request: &Request<Incoming>,
        usual_port: Option<u16>,
    ) -> Result<Target, Fault> {
        let whole = "this is a proxy, so a request must name a whole URL";
        let authority = request.uri().authority().ok_or(Fault::Malformed(whole.to_owned()))?;
        Target::parse(authority.as_str(), usual_port).map_err(|problem| {
            let shown: String =
                authority.as_str().rsplit('@').take(1).flat_map(str::chars).take(300).collect();
            let hint = "name the host plainly".to_owned();
            self.context.deny(&shown, problem, hint).into()
        })
    }
}

fn password(request: &Request<Incoming>) -> Option<Vec<u8>> {
    let value = request.headers().get(header::PROXY_AUTHORIZATION)?.to_str().ok()?;
    let (_, login) = value.split_once(' ').filter(|(way, _)| way.eq_ignore_ascii_case("basic"))?;
    let login = base64::engine::general_purpose::STANDARD.decode(login.trim()).ok()?;
    login.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}

/// An answer of ours. Many clients show only its first line, so that says it all too.
fn own(status: StatusCode, text: &str) -> Answer {
    let mut answer = Response::new(Either::Right(format!("provebox: {text}\n").into()));
    *answer.status_mut() = status;
    let reason = format!("{} (provebox: {text})", status.canonical_reason().unwrap_or_default());
    if let Ok(reason) = ReasonPhrase::try_from(reason) {
        answer.extensions_mut().insert(reason);
    }
    let plain = HeaderValue::from_static("text/plain; charset=utf-8");
    answer.headers_mut().insert(header::CONTENT_TYPE, plain);
    answer
}
