//! What all HTTP messages through the proxy have in common.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Response, StatusCode, Version};

use crate::scrub::Scrubber;

/// A server's answer, or ours.
pub(crate) type Answer = Response<Either<Passed, Full<Bytes>>>;

/// The headers that concern one connection. hyper sees to `Transfer-Encoding`.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

/// An answer of ours. Many clients show only its first line, so that says it all too.
pub(crate) fn own(status: StatusCode, text: &str) -> Answer {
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

/// The `USER:PASSWORD` of Basic authentication.
pub(crate) fn basic_login(header: &HeaderValue) -> Option<Vec<u8>> {
    let (way, login) = header.to_str().ok()?.split_once(' ')?;
    let login = way.eq_ignore_ascii_case("basic").then_some(login)?;
    STANDARD_NO_PAD.decode(login.trim().trim_end_matches('=')).ok()
}

/// Removes what concerns only the connection that `headers` came on. If it `may_upgrade`, a wish for
/// WebSocket stays, and that is returned.
pub(crate) fn strip(headers: &mut HeaderMap, may_upgrade: bool) -> bool {
    let is_websocket = |it: &HeaderValue| it.as_bytes().eq_ignore_ascii_case(b"websocket");
    let upgrades = may_upgrade && headers.get(header::UPGRADE).is_some_and(is_websocket);
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|list| list.split(',')).map(|name| name.trim().to_lowercase()).collect();
    let is_framing = |name: &&str| matches!(*name, "content-length" | "transfer-encoding");
    for name in listed.iter().map(String::as_str).filter(|it| !is_framing(it)).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    if upgrades {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    upgrades
}

/// Makes a server's answer one for the client. With a `scrubber`, no secret's value is left in it.
pub(crate) fn pass_back(answer: Response<Incoming>, mut scrubber: Option<Scrubber>) -> Answer {
    let (mut head, body) = answer.into_parts();
    head.version = head.version.max(Version::HTTP_11);
    if let Some(scrubber) = &mut scrubber {
        scrub_headers(&mut head.headers, scrubber);
        let reason = head.extensions.remove::<ReasonPhrase>();
        if let Some(Ok(reason)) = reason.map(|it| scrubber.whole(it.as_bytes()).try_into()) {
            head.extensions.insert::<ReasonPhrase>(reason);
        }
    }
    let kind = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let has_envelopes =
        kind.starts_with(b"application/grpc") || kind.starts_with(b"application/connect+");
    let envelopes = has_envelopes.then(Envelopes::default);
    let passed = Passed { body, scrubber, envelopes, trailers: None, has_ended: false };
    Response::from_parts(head, Either::Left(passed))
}

fn scrub_headers(headers: &mut HeaderMap, scrubber: &mut Scrubber) {
    let telling = headers.keys().filter(|name| scrubber.is_in_name(name.as_str()));
    for name in Vec::from_iter(telling.cloned()) {
        headers.remove(name);
    }
    for value in headers.values_mut() {
        let scrubbed = scrubber.whole(value.as_bytes());
        *value = scrubbed.try_into().expect("a placeholder is printable ASCII");
    }
}

/// A server's body on its way to the client.
pub(crate) struct Passed {
    body: Incoming,
    scrubber: Option<Scrubber>,
    envelopes: Option<Envelopes>,
    /// They wait while the last of the data goes.
    trailers: Option<HeaderMap>,
    has_ended: bool,
}

impl Body for Passed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Passed { body, scrubber, envelopes, trailers, has_ended } = &mut *self;
        let Some(scrubber) = scrubber else { return Pin::new(body).poll_frame(cx) };
        while !*has_ended {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
            let data = match frame.map(Frame::into_data) {
                Some(Ok(data)) => {
                    let ends = envelopes.as_mut().is_some_and(|it| it.end_with(&data));
                    scrubber.push(&data, ends || body.is_end_stream())
                }
                last => {
                    *trailers = last.and_then(|frame| frame.err()?.into_trailers().ok());
                    trailers.iter_mut().for_each(|it| scrub_headers(it, scrubber));
                    *has_ended = true;
                    scrubber.push(&[], true)
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data.into()))));
            }
        }
        Poll::Ready(trailers.take().map(|trailers| Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        let is_holding = self.scrubber.as_ref().is_some_and(|it| it.held() > 0);
        self.body.is_end_stream() && !is_holding && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.scrubber.as_ref().map_or(0, Scrubber::held) as u64;
        let exact = self.body.size_hint().exact();
        exact.map_or_else(SizeHint::default, |size| SizeHint::with_exact(size + held))
    }
}

/// Follows the messages of gRPC, each of which comes after a flag and its length. The client may have
/// to answer one before the server sends more, so the end of one must never wait.
#[derive(Default)]
struct Envelopes {
    head: Vec<u8>,
    /// How much of the current message is still to come.
    left: usize,
}

impl Envelopes {
    /// Takes the next piece of the stream, and tells whether a message ends with it.
    fn end_with(&mut self, mut piece: &[u8]) -> bool {
        loop {
            let skipped = self.left.min(piece.len());
            self.left -= skipped;
            let Some((&byte, rest)) = piece[skipped..].split_first() else {
                return self.left == 0 && self.head.is_empty();
            };
            piece = rest;
            self.head.push(byte);
            if let [_, a, b, c, d] = self.head[..] {
                self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                self.head.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_messages_are_found_wherever_the_stream_is_cut() {
        let stream = b"\0\0\0\0\x02hi\0\0\0\0\0\x01\0\0\0\x01!";
        for cut in 0..stream.len() {
            let mut envelopes = Envelopes::default();
            assert_eq!(envelopes.end_with(&stream[..cut]), [0, 7, 12].contains(&cut), "{cut}");
            assert!(envelopes.end_with(&stream[cut..]));
        }
    }
}
