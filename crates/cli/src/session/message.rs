//! What a named session and its clients say to each other: lines of JSON on a Unix socket.
//!
//! A client sends its version on a line of its own, and then an [`Ask`]. With the first byte come
//! the session's lock file and, for a command, its three streams. Every version keeps that much, and
//! `Stop`, `Describe` and their answers, so that an old session can still be listed and stopped.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use provebox::Error;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt, Interest};

use super::store::{self, Name};
use crate::report::Report;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long either side waits for the other's first message.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// Room for the lock file and three streams.
const ROOM: usize = rustix::cmsg_space!(ScmRights(4));

#[derive(Deserialize, Serialize)]
pub(super) enum Ask {
    Stop,
    Describe,
    /// Whether it was started with these options.
    Compare(String),
    /// Where this file of `--outcome` is, if no command of the session can reach it.
    Vet(OsString),
    Exec(Box<Exec>),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Exec {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) cwd: Option<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) timeout: Option<Duration>,
    pub(super) max_output: Option<u64>,
    pub(super) keep_output: Option<u64>,
    pub(super) checkpoint: bool,
    pub(super) captures: bool,
    pub(super) wants_json: bool,
}

/// What a client may send while its command runs. Hanging up ends the command at once.
#[derive(Deserialize, Serialize)]
pub(super) enum Order {
    Signal(i32),
    Pause(bool),
    Cancel,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Answer {
    /// It is done or, for a command, under way.
    Yes,
    No(String),
    Summary(Summary),
    Path(OsString),
    /// Whether the command is stopped.
    Paused(bool),
    /// How far its checkpoint has come.
    Progress(Option<u8>),
    Ended(Report),
}

/// An entry of `session list --json`.
#[derive(Deserialize, Serialize)]
pub(super) struct Summary {
    pub(super) name: String,
    pub(super) backend: String,
    pub(super) workspace: String,
    /// How many are running.
    pub(super) commands: usize,
    pub(super) pid: u32,
    pub(super) version: String,
}

/// A client's way to a session, on which nothing has been said yet.
pub(super) struct Connection {
    pub(super) name: Name,
    pub(super) socket: UnixStream,
    /// The session's lock file.
    pub(super) key: File,
}

impl Connection {
    /// Returns the one answer, once the session has hung up. A `No` is an error.
    pub(super) fn ask(self, ask: &Ask) -> Result<Answer, Error> {
        let ended = Error::broken(silence(&self.name, hang_up()));
        self.ask_unless_ending(ask)?.ok_or(ended)
    }

    /// The same, or `None` if the session is ending and hangs up with no answer.
    pub(super) fn ask_unless_ending(self, ask: &Ask) -> Result<Option<Answer>, Error> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let patience = if matches!(ask, Ask::Stop) { store::PATIENCE } else { PATIENCE };
        let answer = self.send(ask, &[]).and_then(|()| {
            self.socket.set_read_timeout(Some(patience))?;
            let (mut reader, mut line) = (BufReader::new(&self.socket), Vec::new());
            reader.read_until(b'\n', &mut line)?;
            let _ = reader.fill_buf();
            parse(&line)
        });
        match answer {
            Ok(Answer::No(why)) => Err(Error::invalid(why)),
            Ok(answer) => Ok(Some(answer)),
            Err(it) if [BrokenPipe, ConnectionReset, UnexpectedEof].contains(&it.kind()) => {
                Ok(None)
            }
            Err(error) => Err(Error::broken(silence(&self.name, error))),
        }
    }

    pub(super) fn send(&self, ask: &Ask, streams: &[BorrowedFd<'_>]) -> io::Result<()> {
        let bytes = [line(&VERSION), line(ask)].concat();
        let (files, mut room) =
            ([&[self.key.as_fd()], streams].concat(), [MaybeUninit::uninit(); ROOM]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&files));
        self.socket.set_write_timeout(Some(PATIENCE))?;
        let sent =
            sendmsg(&self.socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::empty())?;
        (&self.socket).write_all(&bytes[sent..])
    }
}

/// What to say when the session `name` has not answered as it should.
pub(super) fn silence(name: &Name, error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            format!("the session `{name}` does not answer; continue or kill its provebox process")
        }
        _ => format!("the session `{name}` has ended ({error}); start it again"),
    }
}

/// The first bytes from a client, and the files that came with them.
pub(super) async fn receive_files(
    socket: &tokio::net::UnixStream,
) -> io::Result<(Vec<u8>, Vec<File>)> {
    let (mut bytes, mut room) = (vec![0; 4096], [MaybeUninit::uninit(); ROOM]);
    let mut files = Vec::new();
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let receive = || {
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let message = recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                files.extend(fds.map(File::from));
            }
        }
        Ok(message.bytes)
    };
    let count = socket.async_io(Interest::READABLE, receive).await?;
    if flags.is_empty() {
        files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    }
    bytes.truncate(count);
    Ok((bytes, files))
}

pub(super) async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<T> {
    let mut line = Vec::new();
    from.read_until(b'\n', &mut line).await?;
    parse(&line)
}

pub(super) async fn send(
    to: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    to.write_all(&line(message)).await
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("it has no odd keys");
    line.push(b'\n');
    line
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> io::Result<T> {
    if !line.ends_with(b"\n") {
        return Err(hang_up());
    }
    Ok(serde_json::from_slice(line)?)
}

fn hang_up() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "its process hung up")
}
