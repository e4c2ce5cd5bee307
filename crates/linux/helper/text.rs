//! Strings on the stack.

use core::ffi::CStr;

use crate::rt::Result;
use crate::sys::{ENAMETOOLONG, terminated};

/// Room for the longest path and one more name.
pub type Path = Text<4400>;
/// Room for the longest name and a slash.
pub type Name = Text<258>;

/// Fewer than `N` bytes, and a terminator.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub fn new() -> Self {
        Text { bytes: [0; N], length: 0 }
    }

    pub fn of(parts: &[&[u8]]) -> Result<Self> {
        let mut text = Text::new();
        parts.iter().try_for_each(|part| text.push(part))?;
        Ok(text)
    }

    pub fn push(&mut self, more: &[u8]) -> Result<()> {
        self.fill(|room| {
            room.get_mut(..more.len()).ok_or(ENAMETOOLONG)?.copy_from_slice(more);
            Ok(more.len())
        })
    }

    /// Appends the bytes that `write` puts at the start of its buffer, and counts. A full buffer
    /// means that there were too many.
    pub fn fill(&mut self, write: impl FnOnce(&mut [u8]) -> Result) -> Result<()> {
        let end = self.length + write(&mut self.bytes[self.length..])?;
        *self.bytes.get_mut(end).ok_or(ENAMETOOLONG)? = 0;
        self.length = end;
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn c(&self) -> &CStr {
        terminated(&self.bytes[..=self.length])
    }
}

/// `number` in decimal.
pub fn decimal(number: usize) -> Text<24> {
    let length = number.checked_ilog10().map_or(1, |log| log as usize + 1);
    let (mut bytes, mut rest) = ([0; 24], number);
    for digit in bytes[..length].iter_mut().rev() {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    Text { bytes, length }
}

/// Whether `path` is `dir` or lies beneath it.
pub fn is_within(path: &[u8], dir: &[u8]) -> bool {
    dir == b"/" && path.starts_with(dir) || matches!(path.strip_prefix(dir), Some([] | [b'/', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_that_is_too_long_is_an_error_and_is_never_cut() {
        assert_eq!(Text::<4>::of(&[b"a", b"bc"]).map(|text| text.c() == c"abc"), Ok(true));
        assert_eq!(Text::<4>::of(&[b"ab", b"cd"]).err(), Some(ENAMETOOLONG));
        for number in [0, 9, 10, usize::MAX] {
            assert_eq!(decimal(number).bytes(), number.to_string().as_bytes());
        }
    }

    #[test]
    fn a_path_is_within_a_directory_only_by_whole_names() {
        let paths = ["/a", "/a/b", "/ab", "/", "pipe:[1]"];
        let within = |dir: &str| paths.map(|path| is_within(path.as_bytes(), dir.as_bytes()));
        assert_eq!(within("/a"), [true, true, false, false, false]);
        assert_eq!(within("/"), [true, true, true, true, false]);
    }
}
