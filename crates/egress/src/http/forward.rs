//! Passing a plain HTTP request on, and its answer back.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::http1::Builder;
use hyper::header::{self};
use hyper::{Method, Request, StatusCode, Version};
use hyper_util::rt::TokioIo;
use provebox_core::hosts::Target;

use super::session::{Fault, Kept, Session, unwrap};
use crate::dial::Refusal;
use crate::message::{Answer, pass_back, strip};
use crate::upstream::{Upstream, Use, Way};

impl<'a> Session<'a> {
    pub(super) async fn forward(
        &mut self,
        mut request: Request<Incoming>,
    ) -> Result<Answer, Fault> {
        let is_plain = request.uri().scheme_str() == Some("http");
        let target = self.target(&request, Some(if is_plain { 80 } else { 443 }))?;
        if !is_plain {
            let why = "this proxy fetches only http:// URLs; ask for a tunnel with CONNECT";
            return Err(Fault::Malformed(why.to_owned()));
        }
        for claimed in request.headers().get_all(header::HOST) {
            self.context.check_claim(&target, claimed.as_bytes())?;
        }
        let is_inspected = self.context.routes.inspection.covers(&target);
        let vetted = match is_inspected {
            true => Some(self.context.vet(&mut request, &target, false).await?),
            false => None,
        };
        let kept = match self.kept.take().filter(|kept| kept.target == target) {
            Some(mut kept) => kept.sender.ready().await.is_ok().then_some(kept),
            None => None,
        };
        let is_reused = kept.is_some();
        let mut kept = match kept {
            Some(kept) => kept,
            None => self.open(&target).await?,
        };
        let unreachable = |error| Fault::from(Refusal::Unreachable(target.clone(), error));

        let upgrade = hyper::upgrade::on(&mut request);
        // After an upgrade the client would be talking to the upstream proxy itself, or unread.
        let may_upgrade = kept.through.is_none() && !is_inspected;
        strip(request.headers_mut(), may_upgrade);
        rewrite(&mut request, &target, kept.through)?;
        let mut answer = match kept.sender.send_request(request).await {
            Ok(answer) => answer,
            Err(_) if is_reused => return Err(Fault::Stale),
            Err(error) => return Err(unreachable(io::Error::other(error))),
        };
        let scrubber = vetted.map(|it| self.context.scrubber(it, &answer, &target)).transpose()?;
        match (answer.status(), kept.through) {
            // The client would answer with our secret, and cannot know the caller's.
            (StatusCode::PROXY_AUTHENTICATION_REQUIRED, Some(upstream)) => {
                return Err(unreachable(upstream.blame(io::Error::other("it answered 407"))));
            }
            (StatusCode::SWITCHING_PROTOCOLS, _) if may_upgrade => {
                let outer = unwrap(hyper::upgrade::on(&mut answer).await).map_err(unreachable)?;
                self.tunnel = Some((upgrade, outer, target));
            }
            _ => {
                strip(answer.headers_mut(), false);
                self.kept = Some(kept);
            }
        }
        Ok(pass_back(answer, scrubber.flatten()))
    }

    async fn open(&self, target: &Target) -> Result<Kept<'a>, Refusal> {
        let Way { stream, through } = self.context.open(target, Use::Requests).await?;
        let mut builder = Builder::new();
        let handshake = builder.preserve_header_case(true).handshake(TokioIo::new(stream));
        let failed = |error| Refusal::Unreachable(target.clone(), io::Error::other(error));
        let (sender, connection) = handshake.await.map_err(failed)?;
        // It ends when the sender and the last answer's body are dropped.
        tokio::spawn(connection.with_upgrades());
        Ok(Kept { target: target.clone(), sender, through })
    }
}

/// Makes `request` one for the server, or for the proxy that it goes `through`. Only the name that
/// was checked goes on, never the client's spelling of it.
fn rewrite(
    request: &mut Request<Incoming>,
    target: &Target,
    through: Option<&Upstream>,
) -> Result<(), Fault> {
    let malformed = |error: &dyn std::fmt::Display| Fault::Malformed(error.to_string());
    let login = through.and_then(Upstream::authorization);
    if login.is_some() && request.method() == Method::TRACE {
        return Err(malformed(&"TRACE could show the password of the caller's proxy"));
    }
    let host = if target.port == 80 { target.name.to_string() } else { target.to_string() };
    let origin = through.map(|_| format!("http://{host}")).unwrap_or_default();
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let uri = format!("{origin}{}{query}", request.uri().path());
    *request.uri_mut() = uri.parse().map_err(|error| malformed(&error))?;
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    headers.insert(header::HOST, host.try_into().map_err(|error| malformed(&error))?);
    headers.extend(login.map(|login| (header::PROXY_AUTHORIZATION, login)));
    Ok(())
}
