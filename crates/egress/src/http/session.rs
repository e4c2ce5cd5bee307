//! What the requests on one HTTP connection share.

use std::io;

use hyper::Request;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use provebox_core::Hint;
use provebox_core::hosts::Target;

use crate::context::Context;
use crate::dial::Refusal;
use crate::stream::Stream;
use crate::upstream::Upstream;

/// One client's connection.
pub(super) struct Session<'a> {
    pub(super) context: &'a Context,
    /// The connection that its last request used.
    pub(super) kept: Option<Kept<'a>>,
    /// What it turns into once the last answer is sent.
    pub(super) tunnel: Option<(OnUpgrade, Stream, Target)>,
}

/// A connection to a server.
pub(super) struct Kept<'a> {
    pub(super) target: Target,
    pub(super) sender: SendRequest<Incoming>,
    pub(super) through: Option<&'a Upstream>,
}

/// Why a request is answered by us, or not at all.
pub(super) enum Fault {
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

impl Session<'_> {
    pub(super) fn target(
        &self,
        request: &Request<Incoming>,
        usual_port: Option<u16>,
    ) -> Result<Target, Fault> {
        let whole = "this is a proxy, so a request must name a whole URL";
        let authority = request.uri().authority().ok_or(Fault::Malformed(whole.to_owned()))?;
        Target::parse(authority.as_str(), usual_port).map_err(|problem| {
            let shown: String =
                authority.as_str().rsplit('@').take(1).flat_map(str::chars).take(300).collect();
            self.context.deny(&shown, problem, &Hint::NamePlainly).into()
        })
    }
}

/// Takes a connection back from hyper.
pub(super) fn unwrap(upgraded: hyper::Result<Upgraded>) -> io::Result<Stream> {
    let parts = upgraded.map_err(io::Error::other)?.downcast::<TokioIo<Stream>>();
    let parts = parts.map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut stream = parts.io.into_inner();
    stream.unread.splice(..0, parts.read_buf);
    Ok(stream)
}
