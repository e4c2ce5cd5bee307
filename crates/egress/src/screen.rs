//! Watching what the command sends into a tunnel, for the name of another host.
//!
//! One server often serves many sites, and chooses by the TLS name or the `Host` header. So those
//! are held back until they are known to match. All else passes at once, since a protocol that we
//! do not know may be waiting for its answer.

use std::io;

use provebox_core::hosts::Target;

use crate::dial::Refusal;
use crate::flow::Flow;
use crate::stream::{MAX_HEAD, Parsed, Short, look, read_more};
use crate::tls;

const MAX_HEADERS: usize = 256;

pub(crate) struct Screen<'a, 'f> {
    pub(crate) flow: &'a mut Flow<'f>,
    pub(crate) target: &'a Target,
}

/// What matters of a request's headers.
struct Head {
    hosts: Vec<Vec<u8>>,
    /// `None` if the body comes in chunks.
    length: Option<u64>,
}

enum Stop {
    Refused(Refusal),
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Stop::Failed(error)
    }
}

impl Screen<'_, '_> {
    /// Returns when nothing more can be checked or, with last words for the client, on a denial.
    pub(crate) async fn run(mut self) -> io::Result<Option<Vec<u8>>> {
        let is_tls = self.has(1).await?
            && tls::RECORD_TYPES.contains(&self.flow.held[0])
            && self.has(2).await?
            && self.flow.held[1] == tls::MAJOR_VERSION;
        let result = if is_tls { self.greeting().await } else { self.requests().await };
        let refusal = match result {
            Ok(()) => return Ok(None),
            Err(Stop::Refused(refusal)) => refusal,
            Err(Stop::Failed(error)) if error.kind() == io::ErrorKind::InvalidData => {
                self.flow.context.deny_unclear(self.target)
            }
            Err(Stop::Failed(error)) => return Err(error),
        };
        let text = format!("provebox: {refusal}\n");
        let length = text.len();
        let answer = format!(
            "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}"
        );
        Ok(Some(if is_tls { tls::ACCESS_DENIED.into() } else { answer.into() }))
    }

    async fn greeting(&mut self) -> Result<(), Stop> {
        let (name, _) = self.look(tls::server_name).await?;
        name.map_or(Ok(()), |name| self.check(&name))
    }

    /// Follows plain HTTP from request to request, for as long as that is what comes.
    async fn requests(&mut self) -> Result<(), Stop> {
        while let Some((line, unsent)) = self.request_line().await? {
            let (Head { mut hosts, length }, size) =
                self.look(|bytes| head(&bytes[unsent..])).await?;
            hosts.extend(authority(&line).map(Vec::from));
            hosts.iter().try_for_each(|host| self.check(host))?;
            self.flow.pass((unsent + size) as u64).await?;
            match length {
                Some(length) => self.flow.pass(length).await?,
                None => self.chunks().await?,
            }
        }
        Ok(())
    }

    /// The next line if it starts a request, and how much of it is still held. No server acts on
    /// half a line, so that is passed on as it comes.
    async fn request_line(&mut self) -> io::Result<Option<(Vec<u8>, usize)>> {
        let mut line = Vec::new();
        while self.has(1).await? {
            let held = &self.flow.held;
            let end = held.iter().position(|&byte| byte == b'\n');
            let count = end.map_or(held.len(), |end| end + 1);
            line.extend_from_slice(&held[..count]);
            let text = line.trim_ascii();
            let method = text.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            let last = text.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
            let is_request = last.get(..7).is_some_and(|it| it.eq_ignore_ascii_case(b"HTTP/1."));
            match end {
                _ if !method.iter().all(u8::is_ascii_graphic) => break,
                Some(_) if is_request => return Ok(Some((line, count))),
                Some(_) if text.is_empty() => line.clear(),
                Some(_) => break,
                None if line.len() < MAX_HEAD => {}
                None if text.is_empty() || names_a_resource(text) => {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                None => break,
            }
            self.flow.pass(count as u64).await?;
        }
        Ok(None)
    }

    async fn chunks(&mut self) -> io::Result<()> {
        loop {
            let (size, line) = self.look(chunk_size).await?;
            self.flow.pass(line as u64).await?;
            if size == 0 {
                let (_, trailers) = self.look(head).await?;
                return self.flow.pass(trailers as u64).await;
            }
            self.flow.pass(size.saturating_add(2)).await?;
        }
    }

    fn check(&self, claimed: &[u8]) -> Result<(), Stop> {
        self.flow.context.check_claim(self.target, claimed).map_err(Stop::Refused)
    }

    /// Whether `count` bytes come before the end.
    async fn has(&mut self, count: usize) -> io::Result<bool> {
        let Flow { from, held, activity, .. } = self.flow;
        while held.len() < count && read_more(from, held).await? > 0 {
            activity.note();
        }
        Ok(held.len() >= count)
    }

    async fn look<T>(&mut self, parse: impl Fn(&[u8]) -> Parsed<T>) -> io::Result<(T, usize)> {
        look(&mut self.flow.from, &mut self.flow.held, parse).await
    }
}

/// The second word of a request's line.
fn resource(line: &[u8]) -> &[u8] {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1).unwrap_or_default()
}

fn names_a_resource(line: &[u8]) -> bool {
    resource(line).starts_with(b"/") || authority(line).is_some()
}

/// The host in a request for a whole URL, which a server prefers to the header.
fn authority(line: &[u8]) -> Option<&[u8]> {
    let mut parts = resource(line).split(|byte| b"/?#".contains(byte));
    let is_url = parts.next()?.ends_with(b":") && parts.next()?.is_empty();
    parts.next().filter(|_| is_url)
}

fn head(bytes: &[u8]) -> Parsed<Head> {
    let mut room = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let (size, headers) = match httparse::parse_headers(bytes, &mut room) {
        Ok(httparse::Status::Complete(parsed)) => parsed,
        Ok(httparse::Status::Partial) => return Err(Short::Incomplete),
        Err(_) => return Err(Short::Malformed),
    };
    let values = |name: &str| -> Vec<&[u8]> {
        let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value.trim_ascii()).collect()
    };
    // Where the server could see the body end elsewhere, a request could hide in it.
    let length = match (&*values("content-length"), &*values("transfer-encoding")) {
        ([], []) => Some(0),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => {
            Some(String::from_utf8_lossy(digits).parse().map_err(|_| Short::Malformed)?)
        }
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => None,
        _ => return Err(Short::Malformed),
    };
    Ok((Head { hosts: values("host").into_iter().map(Vec::from).collect(), length }, size))
}

fn chunk_size(bytes: &[u8]) -> Parsed<u64> {
    match httparse::parse_chunk_size(bytes).map_err(|_| Short::Malformed)? {
        httparse::Status::Complete((line, size)) => Ok((size, line)),
        httparse::Status::Partial => Err(Short::Incomplete),
    }
}
