//! The plan's rules, as the broker needs them.

use super::wire::place::{CLOSED, DEVICE, GRANTED, HIDDEN, WITHHELD};
use crate::sys;
use crate::text::{Path, is_within};

/// The list that `wire::place` describes.
#[derive(Clone, Copy)]
pub struct Places(pub &'static [u8]);

impl Places {
    fn all(self) -> impl Iterator<Item = (u8, &'static [u8])> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let (&[kind, ref length @ ..], after) = rest.split_first_chunk::<5>()?;
            let text;
            (text, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some((kind, text))
        })
    }

    fn zones(self) -> impl Iterator<Item = (u8, &'static [u8])> {
        self.all()
            .filter(|(kind, _)| matches!(*kind, GRANTED | WITHHELD | DEVICE | CLOSED | HIDDEN))
    }

    pub fn of_kind(self, wanted: u8) -> impl Iterator<Item = &'static [u8]> {
        self.all().filter(move |(kind, _)| *kind == wanted).map(|(_, rest)| rest)
    }

    /// The zone of the real path `path`.
    pub fn zone(self, path: &[u8]) -> u8 {
        // The kernel adds this to a name that is gone, and the file may have another.
        let former = path.strip_suffix(b" (deleted)").map(|former| self.zone(former));
        if let Some(guard @ (CLOSED | HIDDEN)) = former {
            return guard;
        }
        let covers = |&(kind, dir): &(u8, &[u8])| {
            is_within(path, dir) || matches!(kind, CLOSED | HIDDEN) && may_be_within(path, dir, dir)
        };
        self.zones().filter(covers).last().map_or(CLOSED, |(kind, _)| kind)
    }

    /// Whether a zone begins at `path` or beneath it, so that `path` must stay where it is.
    pub fn is_fixed(self, path: &[u8]) -> bool {
        self.zones().any(|(_, zone)| is_within(zone, path) || may_be_within(zone, path, zone))
    }
}

/// Whether `path` would be within `dir` on a file system that ignores case, and this may be one.
/// `ruled` is the one of them that a rule spells.
fn may_be_within(path: &[u8], dir: &[u8], ruled: &[u8]) -> bool {
    let Some((start, [] | [b'/', ..])) = path.split_at_checked(dir.len()) else { return false };
    if !start.eq_ignore_ascii_case(dir) {
        return false;
    }
    let identity = |path: &[u8]| {
        let file = sys::open(Path::of(&[path])?.c(), sys::O_PATH | sys::O_NOFOLLOW)?;
        sys::status(&file).map(|status| status.identity)
    };
    // Only a file that exists can show that the two spellings differ.
    identity(&ruled[..dir.len()]).is_err() || identity(start) == identity(dir)
}
