//! What the library and the supervisor say to each other. Both compile this file.
//!
//! The library sends [`SUPERVISE`], then settings up to `EXECUTE`, and later orders. The supervisor
//! answers with reports. A message is its length and then its fields, the first of which is its
//! name. A field is its length and then its bytes. A length is four bytes, little-endian.
#![allow(dead_code, reason = "each side uses its own half")]

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

/// The supervisor's descriptor for the socket is 0, and these hold the command's standard streams.
pub(crate) const STREAMS: [i32; 3] = [3, 4, 5];

/// The argument that makes the program the command's first moments, instead of its supervisor.
pub(crate) const ENTER: &str = "enter";

/// The caller's process id, the run's mark, and the command line of `sandbox-exec`.
pub(crate) const SUPERVISE: &str = "supervise";

/// What the command's process does to itself inside the sandbox, in the order of sending. A new one
/// needs a name here and an arm in `enter::apply`, and its failure is reported under that name.
pub(crate) mod setting {
    /// One of the streams is to be the controlling terminal. The supervisor sees to that.
    pub(crate) const TERMINAL: &str = "terminal";
    /// The directory to start in.
    pub(crate) const DIRECTORY: &str = "directory";
    /// The whole environment, as `NAME=VALUE` words.
    pub(crate) const ENVIRONMENT: &str = "environment";
    /// A resource's `RLIMIT_` number, and what its soft and hard limits are lowered to.
    pub(crate) const LIMIT: &str = "limit";
    /// The program and its arguments. It comes last.
    pub(crate) const EXECUTE: &str = "execute";
}

/// Who gets the signal whose number follows.
pub(crate) mod order {
    pub(crate) const COMMAND: &str = "signal the command";
    pub(crate) const GROUP: &str = "signal the group";
    /// The terminal's foreground group, or without one the command's.
    pub(crate) const FOREGROUND: &str = "signal the foreground";
    pub(crate) const TREE: &str = "signal the tree";
}

pub(crate) mod report {
    /// The program is executing.
    pub(crate) const STARTED: &str = "started";
    /// 1 if a command with a terminal has stopped, and 0 if it goes on.
    pub(crate) const PAUSED: &str = "paused";
    /// The name of a step, its error number or 0, and the error as text.
    pub(crate) const FAILED: &str = "failed";
    /// `sandbox-exec` ran nothing: its wait status, and what it printed.
    pub(crate) const REJECTED: &str = "rejected";
    /// The wait status, wall and CPU time in microseconds, peak memory in bytes, and how many other
    /// processes were killed. Nothing that could be found of the tree is left.
    pub(crate) const ENDED: &str = "ended";
}

/// Far more than any command line.
const LONGEST: usize = 1 << 28;

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(crate) name: String,
    pub(crate) fields: Vec<OsString>,
}

impl Message {
    pub(crate) fn new(name: &str) -> Self {
        Message { name: name.to_owned(), fields: Vec::new() }
    }

    pub(crate) fn failure(step: &str, error: &io::Error) -> Self {
        let errno = error.raw_os_error().unwrap_or(0);
        Message::new(report::FAILED).words([step]).number(errno.into()).words([error.to_string()])
    }

    pub(crate) fn words(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.fields.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub(crate) fn number(self, number: i64) -> Self {
        self.words([number.to_string()])
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name == name
    }

    /// Empty if there is no such field.
    pub(crate) fn word_at(&self, index: usize) -> &OsStr {
        self.fields.get(index).map_or(OsStr::new(""), OsString::as_os_str)
    }

    pub(crate) fn number_at(&self, index: usize) -> io::Result<i64> {
        self.word_at(index).to_str().and_then(|text| text.parse().ok()).ok_or_else(malformed)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let framed = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
        let fields = self.fields.iter().map(|field| field.as_bytes());
        let body: Vec<_> = [self.name.as_bytes()].into_iter().chain(fields).map(framed).collect();
        framed(&body.concat())
    }

    pub(crate) fn decode(mut body: &[u8]) -> io::Result<Self> {
        let name = String::from_utf8(read_frame(&mut body)?).map_err(|_| malformed())?;
        let mut fields = Vec::new();
        while !body.is_empty() {
            fields.push(OsStr::from_bytes(&read_frame(&mut body)?).to_owned());
        }
        Ok(Message { name, fields })
    }

    pub(crate) fn read(from: &mut impl Read) -> io::Result<Self> {
        Message::decode(&read_frame(from)?)
    }
}

pub(crate) fn body_length(bytes: [u8; 4]) -> io::Result<usize> {
    Some(u32::from_le_bytes(bytes) as usize)
        .filter(|&length| length <= LONGEST)
        .ok_or_else(malformed)
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; body_length(length)?];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a message is malformed")
}
