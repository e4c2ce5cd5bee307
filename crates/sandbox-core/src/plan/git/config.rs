//! The few keys of git's configuration that decide what must be guarded.

use std::path::{Path, PathBuf};

use crate::Host;
use crate::host::{path_from_bytes, read_start};
use crate::plan::realpath::real_path_from;

const MAX_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 64;

/// What a file and those that it includes say. Every value counts, overridden or conditional.
#[derive(Debug, Default)]
pub(super) struct Config {
    /// The files, whether or not they exist.
    pub(super) files: Vec<PathBuf>,
    pub(super) hooks: Vec<PathBuf>,
    pub(super) is_per_worktree: bool,
    worktree: Option<PathBuf>,
}

impl Config {
    pub(super) fn read(file: &Path, host: &Host) -> Self {
        let mut config = Config::default();
        config.include(file, host);
        config
    }

    /// The system's and the user's.
    pub(super) fn shared(host: &Host) -> Self {
        let mut config = Config::read(Path::new("/etc/gitconfig"), host);
        let xdg = host.base_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/config"));
        let home = host.home.as_ref().map(|home| home.join(".gitconfig"));
        xdg.into_iter().chain(home).for_each(|file| config.include(&file, host));
        config
    }

    /// Where `core.worktree` leads from the real git directory `dir`.
    pub(super) fn worktree(&self, dir: &Path) -> Option<PathBuf> {
        Some(real_path_from(dir, self.worktree.as_ref()?).path)
    }

    pub(super) fn include(&mut self, file: &Path, host: &Host) {
        if self.files.len() >= MAX_FILES || self.files.iter().any(|seen| seen == file) {
            return;
        }
        self.files.push(file.to_owned());
        for (key, value) in entries(&read_start(file, MAX_BYTES).unwrap_or_default()) {
            let mut path = path_from_bytes(&value);
            if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), &host.home) {
                path = home.join(rest);
            }
            match key.as_str() {
                "extensions.worktreeconfig" => self.is_per_worktree = true,
                _ if value.is_empty() || value.contains(&0) => {}
                "core.hookspath" => self.hooks.push(path),
                "core.worktree" => self.worktree = Some(path),
                "include.path" | "includeif.path" => {
                    self.include(&file.parent().unwrap_or(file).join(path), host);
                }
                _ => {}
            }
        }
    }
}

/// Each `section.key`, in lower case and without its subsection, and its value.
fn entries(text: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut rest = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let (mut section, mut found) = (String::new(), Vec::new());
    loop {
        rest = rest.trim_ascii_start();
        match rest.first() {
            None => return found,
            Some(b'[') => {
                rest = &rest[1..];
                section = name(&mut rest);
                take_until(&mut rest, b']');
            }
            Some(_) => {
                let key = name(&mut rest);
                let value = take_until(&mut rest, b'\n');
                let value = value.strip_prefix(b"=").map(|value| &value[leading_blanks(value)..]);
                if !key.is_empty() {
                    found.push((format!("{section}.{key}"), value.unwrap_or_default().to_vec()));
                }
            }
        }
    }
}

fn leading_blanks(text: &[u8]) -> usize {
    text.iter().take_while(|byte| b" \t".contains(byte)).count()
}

fn name(rest: &mut &[u8]) -> String {
    let length =
        rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    let (name, after) = rest.split_at(length);
    *rest = &after[leading_blanks(after)..];
    String::from_utf8_lossy(name).to_ascii_lowercase()
}

/// The text up to an unquoted `end`, less quotes, escapes, a comment and trailing blanks.
fn take_until(rest: &mut &[u8], end: u8) -> Vec<u8> {
    let (mut text, mut kept, mut is_quoted, mut is_comment) = (Vec::new(), 0, false, false);
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'\n' => break,
            _ if is_comment => {}
            _ if byte == end && !is_quoted => break,
            b'#' | b';' if !is_quoted => is_comment = true,
            b'"' => is_quoted = !is_quoted,
            b'\\' => {
                *rest = rest.strip_prefix(b"\r").unwrap_or(rest);
                match rest.split_off_first() {
                    None | Some(b'\n') => {}
                    Some(b'n') => text.push(b'\n'),
                    Some(b't') => text.push(b'\t'),
                    Some(&other) => text.push(other),
                }
                kept = text.len();
            }
            _ => {
                text.push(byte);
                if is_quoted || !byte.is_ascii_whitespace() {
                    kept = text.len();
                }
            }
        }
    }
    text.truncate(kept);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_git_reads_them() {
        let text = "\u{feff}# hooksPath = no\r\n[Core] hooksPath = a b ; why\r\n\tbare\n\
                    [includeIf \"gitdir:/x]#/\"]\n path=\"c#\\\"\"\\\nd\n";
        let found = entries(text.as_bytes());
        let found: Vec<_> = found.iter().map(|(key, value)| (&**key, &value[..])).collect();
        let expected: [(_, &[u8]); 3] =
            [("core.hookspath", b"a b"), ("core.bare", b""), ("includeif.path", b"c#\"d")];
        assert_eq!(found, expected);
    }
}
