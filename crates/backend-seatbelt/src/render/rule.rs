//! Seatbelt's rules, as data.
//!
//! Among the rules that name an operation the last match wins, and one that names it exactly beats
//! any that names it by a wildcard. Text from outside this crate fits only where it becomes a
//! parameter.

use std::path::{Path, PathBuf};

/// What we reckon that a filter compiles to, beside its text.
const FILTER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Allow,
    Deny,
}

/// One decision for some operations, where any of the filters matches or there is none.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub(super) action: Action,
    pub(super) operations: &'static [&'static str],
    pub(super) filters: Vec<Filter>,
}

#[derive(Clone, Debug)]
pub(super) enum Filter {
    /// Exactly this path.
    Literal(PathBuf),
    /// This path and all beneath it.
    Subpath(PathBuf),
    /// One end of a Unix socket, whose path matches.
    Socket(End, Box<Filter>),
    /// One end of a TCP connection on loopback.
    LoopbackPort(End, u16),
    /// A Mach service whose name changes from run to run.
    Service(String),
    /// A filter with one constant string.
    Named(&'static str, &'static str),
    /// Constant SBPL.
    Fixed(&'static str),
}

/// Outbound traffic must be filtered on its remote end: every connection has a local one.
#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    Local,
    Remote,
}

impl Rule {
    /// A rule for every use of the operations.
    pub(super) fn always(action: Action, operations: &'static [&'static str]) -> Option<Rule> {
        Some(Rule { action, operations, filters: Vec::new() })
    }

    /// No rule if there is no filter, since that one would match everything.
    pub(super) fn when(
        action: Action,
        operations: &'static [&'static str],
        filters: impl IntoIterator<Item = Filter>,
    ) -> Option<Rule> {
        let filters: Vec<_> = filters.into_iter().collect();
        (!filters.is_empty()).then_some(Rule { action, operations, filters })
    }

    /// An estimate of its compiled size, which counts no text as shared.
    pub(super) fn size(&self) -> usize {
        FILTER_BYTES * self.operations.len() + self.filters.iter().map(Filter::size).sum::<usize>()
    }
}

impl Filter {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Filter::Literal(path) | Filter::Subpath(path) => Some(path),
            Filter::Socket(_, filter) => filter.path(),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        match self {
            Filter::Literal(path) | Filter::Subpath(path) => size_of_path(path),
            Filter::Socket(_, filter) => FILTER_BYTES + filter.size(),
            Filter::LoopbackPort(..) => FILTER_BYTES,
            Filter::Service(text) => FILTER_BYTES + text.len(),
            Filter::Named(_, text) | Filter::Fixed(text) => FILTER_BYTES + text.len(),
        }
    }
}

/// The estimated size of a filter on `path`.
pub(super) fn size_of_path(path: &Path) -> usize {
    FILTER_BYTES + path.as_os_str().len()
}
