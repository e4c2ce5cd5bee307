//! What a command's streams are connected to.

use std::fs::File;
use std::io;
use std::sync::Arc;

use provebox_core::{Input, Output, pipe};

/// What one of a command's streams is connected to.
///
/// A file that the policy does not let the command write is never handed over: the command gets a
/// pipe, so that it cannot reopen the file or change its metadata. Nor is a terminal: the command
/// gets a private one, and its keys, size and modes are passed between the two.
#[derive(Clone, Debug)]
pub struct Stdio(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Null,
    Inherit,
    Piped,
    Capture,
    Stdout,
    File(Arc<File>),
    Bare(Arc<File>),
    Bytes(Vec<u8>),
}

impl Stdio {
    /// The null device.
    pub fn null() -> Self {
        Stdio(Kind::Null)
    }

    /// The caller's own stream.
    pub fn inherit() -> Self {
        Stdio(Kind::Inherit)
    }

    /// A pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Self {
        Stdio(Kind::Piped)
    }

    /// For stdout and stderr: keep the output in the [`Outcome`](crate::Outcome), up to the cap.
    pub fn capture() -> Self {
        Stdio(Kind::Capture)
    }

    /// For stdin: these bytes, then the end of input.
    pub fn bytes(input: impl Into<Vec<u8>>) -> Self {
        Stdio(Kind::Bytes(input.into()))
    }

    /// For stderr: wherever `stdout` goes.
    pub(crate) fn joining(stdout: &Stdio) -> Self {
        match stdout.0 {
            // These may be terminals.
            Kind::File(_) | Kind::Bare(_) => stdout.clone(),
            Kind::Inherit => {
                duplicate(io::stdout()).ok().flatten().map_or(Stdio::null(), Stdio::from)
            }
            _ => Stdio(Kind::Stdout),
        }
    }

    /// A private terminal that another process of provebox's keeps. It is handed over as it is.
    #[doc(hidden)]
    pub fn bare(terminal: File) -> Self {
        Stdio(Kind::Bare(Arc::new(terminal)))
    }

    /// The command's input, and our end if it is piped.
    pub(crate) fn input(self) -> io::Result<(Input, Option<File>)> {
        Ok(match self.0 {
            Kind::Null => (Input::Null, None),
            Kind::Inherit => (duplicate(io::stdin())?.map_or(Input::Null, Input::File), None),
            Kind::Piped => pipe().map(|(theirs, ours)| (Input::File(theirs), Some(ours)))?,
            Kind::File(file) => (Input::File(file.try_clone()?), None),
            Kind::Bare(file) => (Input::Bare(file.try_clone()?), None),
            Kind::Bytes(bytes) => (Input::Bytes(bytes), None),
            Kind::Capture | Kind::Stdout => {
                return Err(io::Error::other("stdin cannot be captured; pipe it"));
            }
        })
    }

    /// One of the command's outputs, and our end if it is piped. `own` is the caller's stream.
    pub(crate) fn output(self, own: impl Borrowed) -> io::Result<(Output, Option<File>)> {
        Ok(match self.0 {
            Kind::Null => (Output::Null, None),
            Kind::Inherit => (duplicate(own)?.map_or(Output::Null, Output::File), None),
            Kind::Piped => pipe().map(|(ours, theirs)| (Output::Stream(theirs), Some(ours)))?,
            Kind::File(file) => (Output::File(file.try_clone()?), None),
            Kind::Bare(file) => (Output::Stream(file.try_clone()?), None),
            Kind::Capture => (Output::Capture, None),
            Kind::Stdout => (Output::Stdout, None),
            Kind::Bytes(_) => return Err(io::Error::other("bytes can only be given to stdin")),
        })
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        Stdio(Kind::File(Arc::new(file)))
    }
}

#[cfg(unix)]
pub(crate) use std::os::fd::AsFd as Borrowed;
#[cfg(windows)]
pub(crate) use std::os::windows::io::AsHandle as Borrowed;

/// A copy of one of the caller's streams, unless that is closed.
fn duplicate(stream: impl Borrowed) -> io::Result<Option<File>> {
    #[cfg(unix)]
    let (copy, closed) = (stream.as_fd().try_clone_to_owned(), 9); // EBADF
    #[cfg(windows)]
    let (copy, closed) = (stream.as_handle().try_clone_to_owned(), 6); // ERROR_INVALID_HANDLE
    match copy {
        Err(error) if error.raw_os_error() == Some(closed) => Ok(None),
        copy => Ok(Some(copy?.into())),
    }
}
