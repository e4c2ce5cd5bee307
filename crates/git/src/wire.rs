//! Lists of byte strings, for journals, the index cache and the watcher's reports.

use std::path::{Path, PathBuf};

use crate::sys::{bytes_of, path_of};

/// Each field is its length, as eight little-endian bytes, and then its bytes.
#[derive(Default)]
pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    pub(crate) fn number(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend(bytes);
        self
    }

    pub(crate) fn path(&mut self, path: &Path) -> &mut Self {
        self.bytes(bytes_of(path))
    }

    pub(crate) fn paths(&mut self, paths: &[PathBuf]) -> &mut Self {
        paths.iter().fold(self.number(paths.len() as u64), |writer, path| writer.path(path))
    }
}

/// Each method gives `None` if the input ends too soon.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    pub(crate) fn path(&mut self) -> Option<PathBuf> {
        self.bytes().map(path_of)
    }

    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    pub(crate) fn paths(&mut self) -> Option<Vec<PathBuf>> {
        self.list(Self::path)
    }
}
