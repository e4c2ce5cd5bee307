//! Git's configuration files, read by git's own grammar.

/// One `key = value` line, with the section that it is in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    /// In lower case. It is empty for a line that git cannot read, whose text is then the value.
    pub(crate) section: String,
    pub(crate) subsection: Option<Vec<u8>>,
    /// In lower case.
    pub(crate) name: String,
    /// `None` for a key that stands alone, which means "true".
    pub(crate) value: Option<Vec<u8>>,
}

impl Entry {
    /// The entry for a whole `key`, such as `remote.origin.url`.
    pub(crate) fn of(key: &[u8], value: &[u8]) -> Self {
        let mut parts = key.rsplitn(2, |&byte| byte == b'.');
        let (name, header) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Entry::within(header, lower(name), Some(value.to_vec()))
    }

    /// `header` is a section, or a section, a dot and a subsection.
    fn within(header: &[u8], name: String, value: Option<Vec<u8>>) -> Self {
        let mut parts = header.splitn(2, |&byte| byte == b'.');
        let section = lower(parts.next().unwrap_or_default());
        Entry { section, subsection: parts.next().map(Vec::from), name, value }
    }

    pub(crate) fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name && self.subsection.is_none()
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    /// Its key, for a message. A subsection is left out, since it can be a URL with a password.
    pub(crate) fn key(&self) -> String {
        match (&*self.section, &self.subsection) {
            ("", _) => "a line that git cannot read".to_owned(),
            (section, Some(_)) => format!("{section}.*.{}", self.name),
            (section, None) => format!("{section}.{}", self.name),
        }
    }
}

fn lower(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_ascii_lowercase()
}

/// The entries of a file. Git stops at a line that it cannot read. We go on at the next, since
/// those count again once the user has mended it.
pub(crate) fn parse(text: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    each_entry(text, |entry, _| entries.push(entry));
    entries
}

/// Visits each of those, with the place of its bytes.
pub(crate) fn each_entry(text: &[u8], mut visit: impl FnMut(Entry, std::ops::Range<usize>)) {
    let offset = |rest: &[u8]| text.len() - rest.len();
    let mut input = Input(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text));
    let mut header = Vec::new();
    while !input.0.is_empty() {
        let start = input.0;
        let read = match input.next() {
            byte if is_space(byte) => Some(()),
            b'#' | b';' => {
                input.0 = split_line(input.0).1;
                Some(())
            }
            b'[' => input.header().map(|next| header = next),
            first @ (b'a'..=b'z' | b'A'..=b'Z') => input.setting(first).map(|(name, value)| {
                visit(Entry::within(&header, name, value), offset(start)..offset(input.0))
            }),
            _ => None,
        };
        // Git would end a name or a value at a NUL, and so read another than we do.
        if read.is_none() || start[..start.len() - input.0.len()].contains(&0) {
            let (line, rest) = split_line(start);
            visit(
                Entry { value: Some(line.to_vec()), ..Entry::default() },
                offset(start)..offset(rest),
            );
            input.0 = if read.is_none() && rest.len() < input.0.len() { rest } else { input.0 };
        }
    }
}

/// A file that holds just `entries`, less the lines that git cannot read.
pub(crate) fn write<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<u8> {
    let (mut text, mut last) = (Vec::new(), None);
    for Entry { section, subsection, name, value } in entries.filter(|it| !it.section.is_empty()) {
        if last.replace((section, subsection)) != Some((section, subsection)) {
            text.extend(format!("[{section}").bytes());
            subsection.iter().for_each(|name| text.extend([&b" "[..], &quoted(name)].concat()));
            text.extend(b"]\n");
        }
        text.extend(format!("\t{name}").bytes());
        if let Some(value) = value {
            let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\#;".contains(byte);
            text.extend(b" = ");
            text.extend(if value.iter().all(is_plain) { value.clone() } else { quoted(value) });
        }
        text.push(b'\n');
    }
    text
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'\n' => quoted.extend(b"\\n"),
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// The first line of `text`, and what follows it.
fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(|&byte| byte == b'\n');
    end.map_or((text, &[]), |end| (&text[..end], &text[end + 1..]))
}

fn is_space(byte: u8) -> bool {
    b" \t\r\n".contains(&byte)
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

/// What is left to read. Each method gives `None` where git reports an error.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    /// The next byte. CRLF and the end of the file both read as a newline.
    fn next(&mut self) -> u8 {
        self.0 = self.0.strip_prefix(b"\r").filter(|it| it.starts_with(b"\n")).unwrap_or(self.0);
        self.0.split_off_first().copied().unwrap_or(b'\n')
    }

    /// The next byte of this line that is no blank.
    fn next_after_blanks(&mut self, mut byte: u8) -> u8 {
        while byte != b'\n' && is_space(byte) {
            byte = self.next();
        }
        byte
    }

    /// What follows `[`.
    fn header(&mut self) -> Option<Vec<u8>> {
        let mut header = Vec::new();
        let after = loop {
            match self.next() {
                byte if is_name(byte) || byte == b'.' => header.push(byte.to_ascii_lowercase()),
                b']' => return (!header.is_empty()).then_some(header),
                byte => break byte,
            }
        };
        (is_space(after) && self.next_after_blanks(after) == b'"').then_some(())?;
        header.push(b'.');
        loop {
            match self.next() {
                b'"' => return (self.next() == b']').then_some(header),
                b'\\' => header.push(Some(self.next()).filter(|&byte| byte != b'\n')?),
                b'\n' => return None,
                byte => header.push(byte),
            }
        }
    }

    /// A name that begins with `first`, and its value.
    fn setting(&mut self, first: u8) -> Option<(String, Option<Vec<u8>>)> {
        let (mut name, mut byte) = (Vec::new(), first);
        while is_name(byte) {
            name.push(byte);
            byte = self.next();
        }
        match self.next_after_blanks(byte) {
            b'\n' => Some((lower(&name), None)),
            b'=' => Some((lower(&name), Some(self.value()?))),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        // Blanks at the end do not count, so `kept` is the length up to the last other byte.
        let (mut value, mut kept, mut is_quoted) = (Vec::new(), 0, false);
        loop {
            match self.next() {
                b'\n' if is_quoted => return None,
                b'\n' => break,
                b'#' | b';' if !is_quoted => {
                    self.0 = split_line(self.0).1;
                    break;
                }
                byte if is_space(byte) && !is_quoted => {
                    value.extend((!value.is_empty()).then_some(byte));
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    byte @ (b'"' | b'\\') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
        value.truncate(kept);
        Some(value)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::*;

    /// What git itself reads in `text`, unless it reports an error.
    fn by_git(text: &[u8]) -> Option<Vec<Entry>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = Command::new("git");
        let listed = git.args(["config", "-z", "--list", "-f"]).arg(file.path()).output().unwrap();
        let entry = |pair: &[u8]| {
            let mut parts = pair.splitn(2, |&byte| byte == b'\n');
            let entry = Entry::of(parts.next().unwrap(), b"");
            Entry { value: parts.next().map(Vec::from), ..entry }
        };
        let pairs = listed.stdout.split(|&byte| byte == 0).filter(|pair| !pair.is_empty());
        listed.status.success().then(|| pairs.map(entry).collect())
    }

    #[test]
    fn a_file_is_read_as_git_reads_it_and_written_so_that_git_reads_the_same() {
        let whole =
            ["[Core]", "[a \"B]#\\\"\"]", "[a.B]", "\nKey = v", "\nflag\n", "\r\nk=\"a ;\""];
        let pieces = ["\n", " ", "\"", "\\", "\\\n", "\\\r\n", "\\n", "#", ";", "=", "]", "[", "x"];
        let (mut random, mut sound) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..400 {
            let mut text = String::from(random.choice(["[s]", "\u{feff}[s]\r\n"]).unwrap());
            for _ in 0..random.usize(1..9) {
                let from = if random.bool() { &whole[..] } else { &pieces[..] };
                text.push_str(random.choice(from).unwrap());
            }
            let ours = parse(text.as_bytes());
            match by_git(text.as_bytes()) {
                Some(theirs) => {
                    assert_eq!(ours, theirs, "{text:?}");
                    assert_eq!(by_git(&write(ours.iter())), Some(theirs), "{text:?}");
                    sound += 1;
                }
                None => assert!(ours.iter().any(|entry| entry.section.is_empty()), "{text:?}"),
            }
        }
        assert!(sound > 100, "only {sound} files were well formed");
    }

    #[test]
    fn a_nul_cannot_hide_a_key() {
        let entries = parse(b"[core \"x\0\"]\nbare = true\n[user]\nname = a\0b\n");
        assert_eq!(entries.iter().filter(|entry| entry.section.is_empty()).count(), 2);
    }
}
