//! The error of everything but running, which ends in an [`Outcome`](crate::Outcome).

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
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
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Invalid, message: message.into() }
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Refused, message: message.into() }
    }

    #[doc(hidden)]
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Error { kind: ErrorKind::Failed, message: format!("supervision failed: {cause}") }
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
