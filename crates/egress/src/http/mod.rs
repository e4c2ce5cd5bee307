//! The HTTP side of the proxy: plain requests, and CONNECT.

mod forward;
mod session;

use std::io;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Mutex;

use self::session::{Fault, Session, unwrap};
use crate::context::{AFTERTHOUGHT, Context};
use crate::message::{Answer, basic_login, own};
use crate::stream::{MAX_HEAD, Stream};
use crate::tunnel;
use crate::upstream::Use;

pub(crate) async fn serve(client: Stream, context: &Arc<Context>) -> io::Result<()> {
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
    tunnel::to_host(unwrap(client.await)?, outer, &target, context).await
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
            Fault::Refused(why) => Ok(own(why.status(), &why.to_string())),
            Fault::Stale => Err(io::ErrorKind::ConnectionAborted.into()),
        })
    }

    async fn connect(&mut self, request: Request<Incoming>) -> Result<Answer, Fault> {
        let target = self.target(&request, None)?;
        let way = self.context.open(&target, Use::Tunnel).await?;
        self.tunnel = Some((hyper::upgrade::on(request), way.stream, target));
        Ok(Response::new(Either::Right(Full::default())))
    }
}

fn password(request: &Request<Incoming>) -> Option<Vec<u8>> {
    let login = basic_login(request.headers().get(header::PROXY_AUTHORIZATION)?)?;
    login.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}
