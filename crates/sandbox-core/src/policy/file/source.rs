//! A file's text, and errors that point into it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::de::DeTable;

use crate::Error;
use crate::text::show;

const MAX_BYTES: usize = 16 << 20;
/// How many characters of a line are quoted on each side of the start of a mistake.
const CONTEXT: usize = 60;

/// Text that a person wrote, and the name to call it by.
pub struct Source {
    /// Its path.
    pub name: Arc<Path>,
    /// Its content.
    pub text: String,
}

/// A place in a [`Source`], kept for an error that only a later step can find.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) struct Site {
    position: String,
    excerpt: String,
}

impl Site {
    pub(crate) fn blame(&self, problem: impl Display) -> Error {
        Error::invalid(format!("{}: {problem}\n{}", self.position, self.excerpt))
    }

    pub(super) fn blame_unquoted(&self, problem: impl Display) -> Error {
        Error::invalid(format!("{}: {problem}", self.position))
    }
}

impl Source {
    /// Reads `path`, which may be a pipe.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = |(file, is_pipe): (File, bool)| match file
            .take(MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?
        {
            // The default policy must not stand in for one whose writer failed.
            0 if is_pipe => Err(io::Error::other("nothing came through this pipe")),
            _ => Ok(()),
        };
        open(path).and_then(read).map_err(|error| {
            let problem = match error.kind() {
                ErrorKind::NotFound => "there is no such file; correct the path".to_owned(),
                ErrorKind::IsADirectory => "this is a directory; name a file".to_owned(),
                _ => format!("cannot read it: {error}"),
            };
            Error::invalid(format!("{}: {problem}", show(path)))
        })?;
        Source::new(path, &bytes)
    }

    /// Takes UTF-8, or the UTF-16 with a byte-order mark that Windows PowerShell writes.
    pub fn new(name: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let fail = |problem| Error::invalid(format!("{}: {problem}", show(name)));
        if bytes.len() > MAX_BYTES {
            return Err(fail("it is larger than 16 MiB; name directories, not each file in them"));
        }
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let text = if text.contains('\n') { text.into() } else { text.replace('\r', "\n") };
        let source = Source { name: name.into(), text };
        match source.text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) {
            Some(at) => {
                Err(source.blame(at..at, "this is not UTF-8; save the file in that encoding"))
            }
            None => Ok(source),
        }
    }

    /// Its keys and values, each with its place.
    pub fn toml(&self) -> Result<DeTable<'_>, Error> {
        DeTable::parse(&self.text).map(|table| table.into_inner()).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = &self.text[self.line_at(self.boundary(span.start))];
            let advice = match line {
                _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
                _ if line.contains('\u{a0}') => "; replace the no-break spaces with plain ones",
                _ if line.starts_with("```") => "; remove the Markdown fence",
                _ if line.contains('\\') => "; put a text with backslashes in 'single quotes'",
                _ if self.text.trim_start().starts_with('{') => {
                    "; for sandbox-runtime's JSON, use `provebox import srt`"
                }
                _ => "",
            };
            self.blame(span, format_args!("this is not TOML: {}{advice}", show(error.message())))
        })
    }

    /// An error that quotes the line of `span`, with carets under it.
    pub fn blame(&self, span: Range<usize>, problem: impl Display) -> Error {
        self.site(span).blame(problem)
    }

    pub(crate) fn site(&self, span: Range<usize>) -> Site {
        // A text that ends too early is shown at its last line, not at the empty one after it.
        let start = self.boundary(span.start.min(self.text.trim_end().len()));
        let line = self.line_at(start);
        let number = self.text[..line.start].matches('\n').count() + 1;
        let (before, after) = (&self.text[line.start..start], &self.text[start..line.end]);
        let column = before.chars().count();
        let quote = |text: String| show(text.trim_end_matches('\r').replace('\t', " "));
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let left = quote(before.chars().skip(column.saturating_sub(CONTEXT)).collect());
        let left = format!("{}{left}", dots(column > CONTEXT));
        let right = quote(after.chars().take(CONTEXT).collect());
        let marked = after.char_indices().take(CONTEXT).take_while(|(at, _)| start + at < span.end);
        let gutter = " ".repeat(number.to_string().len());
        Site {
            position: format!("{}:{number}:{}", show(&*self.name), column + 1),
            excerpt: format!(
                "  {number} | {left}{right}{}\n  {gutter} | {}{}",
                dots(after.chars().nth(CONTEXT).is_some()),
                " ".repeat(left.chars().count()),
                "^".repeat(marked.count().max(1)),
            ),
        }
    }

    fn boundary(&self, at: usize) -> usize {
        (0..=at.min(self.text.len())).rfind(|&at| self.text.is_char_boundary(at)).unwrap_or(0)
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }
}

/// The file, and whether it is a pipe. One that nobody comes to write to reads as empty.
fn open(path: &Path) -> io::Result<(File, bool)> {
    #[cfg(unix)]
    if std::os::unix::fs::FileTypeExt::is_fifo(&path.metadata()?.file_type()) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        use rustix::fs::{Mode, OFlags};
        let pipe = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        let patience = Timespec { tv_sec: 2, tv_nsec: 0 };
        let _ = poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&patience));
        rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
        return Ok((pipe.into(), true));
    }
    Ok((File::open(path)?, false))
}
