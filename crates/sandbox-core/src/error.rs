//! The error of everything but running, which ends in an [`Outcome`](crate::Outcome).

use crate::registry::Refusal;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Text(String),
    #[error("{0}")]
    NoBackend(Refusal),
}

/// Errors, sorted by what the caller can do about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong: correct it.
    Invalid,
    /// The request is well formed, but no backend proved what it needs or the profile forbids it.
    Refused,
    /// The host ran out of something, or a backend broke: trying again may help.
    Failed,
}

impl Error {
    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Invalid, cause: Cause::Text(message.into()) }
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Refused, cause: Cause::Text(message.into()) }
    }

    #[doc(hidden)]
    pub fn broken(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Failed, cause: Cause::Text(message.into()) }
    }

    #[doc(hidden)]
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Error::broken(format!("supervision failed: {cause}"))
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

#[doc(hidden)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Error { kind: ErrorKind::Refused, cause: Cause::NoBackend(refusal) }
    }
}
