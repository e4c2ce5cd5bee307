//! Reading complaints out of a command's stderr. The text is untrusted, and only ever a hint.

use std::path::PathBuf;

use super::Act;

/// Only the end of a long stream is read, and only so many of its lines are looked into.
const MAX_BYTES: usize = 256 << 10;
const MAX_COMPLAINTS: usize = 256;
const MAX_LINE: usize = 8 << 10;

const READ_ONLY: &str = "read-only file system";
const BUSY: &str = "resource busy";
const REFUSALS: &[&str] = &[READ_ONLY, BUSY, "permission denied", "operation not permitted"];
const ABSENCES: &[&str] = &[
    "no such file",
    "directory nonexistent",
    "not found",
    "cannot find module",
    "no module named",
    "no rule to make target",
];
const WRITE_VERBS: &[&str] = &[
    "creat", "touch", "writ", "remov", "move", "mkdir", "unlink", "renam", "chang", "setting",
    "truncat", "lock", "link",
];
const MOVING_VERBS: &[&str] = &["move", "moving", "unlink", "renam"];
/// Some of git's commands give no cause after this and the path.
const NO_LOCK: &str = "error: could not lock config file ";
const MAKING_DIRECTORIES: &[&str] =
    &["mkdir", "create directory", "creating directory", "create dir"];
const READ_VERBS: &[&str] = &["reading", "read ", "cat: ", "open directory", "access", "exec"];

/// Something that a command says it could not do.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Complaint {
    Path(PathBuf, Act),
    /// It did not find `path` or, if it `writes`, the directory for it.
    Missing {
        path: PathBuf,
        writes: bool,
    },
    Address(String),
}

pub(super) fn complaints(stderr: &[u8]) -> impl Iterator<Item = Complaint> {
    let tail = &stderr[stderr.len().saturating_sub(MAX_BYTES)..];
    let lines = tail.split(|&byte| byte == b'\n').filter(|line| line.len() <= MAX_LINE);
    // Cargo and its like quote the path, and list the causes on indented lines below that.
    let mut subject = String::new();
    let complaints = lines.flat_map(move |line| {
        let line = without_colours(&String::from_utf8_lossy(line));
        let is_cause = line.starts_with(' ') && line.contains("(os error ");
        if !quoted(&line).is_empty() {
            subject.clone_from(&line);
        } else if is_cause && !line.contains('/') {
            return read_line(&format!("{}: {line}", std::mem::take(&mut subject)));
        }
        read_line(&line)
    });
    complaints.take(MAX_COMPLAINTS)
}

fn read_line(line: &str) -> Vec<Complaint> {
    // ASCII only, so that offsets in the two forms agree.
    let lower = line.to_ascii_lowercase();
    if let Some(address) = address(line, &lower) {
        return vec![Complaint::Address(address)];
    }
    let Some(&error) = REFUSALS.iter().chain(ABSENCES).find(|error| lower.contains(**error)) else {
        let config = line.trim_end().strip_prefix(NO_LOCK).filter(|it| !it.contains([':', '\0']));
        let act = Act { writes: Some(true), ..Act::default() };
        return Vec::from_iter(config.map(|path| Complaint::Path(path.into(), act)));
    };
    let mut paths = quoted(line);
    if paths.is_empty() {
        let at = lower.find("device or resource busy").or(lower.find(error));
        paths.extend(at.and_then(|at| bare(&line[..at])));
    }
    let words =
        paths.iter().fold(lower.clone(), |text, path| text.replace(&path.to_ascii_lowercase(), ""));
    let says = |verbs: &[&str]| verbs.iter().any(|verb| words.replace("eacces", "").contains(verb));
    let writes = match error {
        READ_ONLY | BUSY => Some(true),
        _ if says(WRITE_VERBS) => Some(true),
        _ => says(READ_VERBS).then_some(false),
    };
    // Moving a mount point gives that error.
    let moves = error == BUSY || says(MOVING_VERBS);
    let act = Act { writes, moves, is_new_directory: says(MAKING_DIRECTORIES) };
    let complaint = |path: &str| match ABSENCES.contains(&error) {
        true => Complaint::Missing {
            path: path.into(),
            writes: says(&["creat", "touch", "writ", "output"]),
        },
        false => Complaint::Path(path.into(), act),
    };
    paths.into_iter().filter(|path| !path.contains('\0')).map(complaint).collect()
}

/// The texts between quotation marks. An apostrophe inside a word opens none.
fn quoted(line: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut rest = line;
    while let Some((at, open)) = rest.char_indices().find(|(_, c)| "'\"`‘“".contains(*c)) {
        let in_word = rest[..at].ends_with(char::is_alphanumeric);
        rest = &rest[at + open.len_utf8()..];
        let closes = |c: char| match open {
            '‘' => c == '’',
            '“' => c == '”',
            '`' => c == '`' || c == '\'',
            _ => c == open,
        };
        if let Some((text, after)) = rest.split_once(closes).filter(|_| !in_word) {
            found.extend((!text.is_empty()).then_some(text));
            rest = after;
        }
    }
    found
}

/// The path in `tool: cannot create PATH: ` or `PATH (`, given the text before the error.
fn bare(before: &str) -> Option<&str> {
    let field = before.trim_end_matches([':', ' ', '(']).rsplit(": ").next()?;
    let path = match field.find(" /") {
        _ if field.starts_with('/') => field,
        Some(at) => &field[at + 1..],
        None => field.rsplit(' ').next()?,
    };
    // In `tool: Permission denied` the one field is the tool, not a path.
    let names_a_tool = !before.trim_end_matches([':', ' ']).contains(' ') && !path.contains('/');
    (!path.is_empty() && !names_a_tool && !path.ends_with(']')).then_some(path)
}

/// The host, or `HOST:PORT`, that a line says could not be reached.
fn address(line: &str, lower: &str) -> Option<String> {
    const LEADS: &[&str] = &[
        "could not resolve host: ",
        "could not resolve hostname ",
        "unable to resolve host address ",
        "failed to connect to ",
        "connect to host ",
        "getaddrinfo eai_again ",
        "getaddrinfo enotfound ",
        "connect enetunreach ",
        "connect eacces ",
        "dial tcp: lookup ",
        "dial tcp ",
    ];
    let start = LEADS.iter().find_map(|lead| Some(lower.find(lead)? + lead.len()))?;
    let mut words = line[start..]
        .split(' ')
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric() && !"[]/".contains(c)));
    let host = words.next()?;
    let is_address = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
    // A word such as "the" in "failed to connect to the server" is no host.
    let plausible = host.contains(['.', ':']) || host == "localhost";
    if !plausible || host.len() > 261 || !host.chars().all(is_address) {
        return None;
    }
    Some(match (words.next(), words.next().and_then(|port| port.parse::<u16>().ok())) {
        (Some("port"), Some(port)) if host.contains(':') => format!("[{host}]:{port}"),
        (Some("port"), Some(port)) => format!("{host}:{port}"),
        _ => host.to_owned(),
    })
}

fn without_colours(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        plain.push_str(
            part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest),
        );
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_the_messages_of_common_tools() {
        let cases = [
            ("touch: cannot touch '/a b/x': Read-only file system", "/a b/x", Some(true)),
            ("mkdir: cannot create directory ‘/x’: Permission denied", "/x", Some(true)),
            ("sh: 1: cannot create /a b/x: Permission denied", "/a b/x", Some(true)),
            ("sh: 1: cannot create x: Read-only file system", "x", Some(true)),
            ("bash: line 1: ../x: Permission denied", "../x", None),
            ("cat: /locks/key: Permission denied", "/locks/key", Some(false)),
            ("PermissionError: [Errno 13] Permission denied: '/x'", "/x", None),
            ("Error: EACCES: permission denied, open '/x'", "/x", None),
            ("sed: can't read /x: Permission denied", "/x", Some(false)),
            (
                "error: could not lock config file .git/config: Permission denied",
                ".git/config",
                Some(true),
            ),
            (
                "error: failed to open `/x`\n\nCaused by:\n  Permission denied (os error 13)",
                "/x",
                None,
            ),
            ("open /x: permission denied", "/x", None),
            ("java.io.FileNotFoundException: /x (Read-only file system)", "/x", Some(true)),
            ("\x1b[31merror\x1b[0m: writing `/x`: Permission denied", "/x", Some(true)),
        ];
        for (line, path, writes) in cases {
            let found: Vec<_> = complaints(line.as_bytes()).collect();
            assert_eq!(
                found,
                [Complaint::Path(
                    path.into(),
                    Act { writes, moves: false, is_new_directory: line.starts_with("mkdir") }
                )],
                "{line}"
            );
        }
    }

    #[test]
    fn addresses_are_found() {
        let cases = [
            ("curl: (6) Could not resolve host: example.com", "example.com"),
            ("curl: (7) Failed to connect to 192.0.2.1 port 80 after 0 ms", "192.0.2.1:80"),
            ("Error: connect ENETUNREACH 192.0.2.1:443 - Local", "192.0.2.1:443"),
        ];
        for (line, address) in cases {
            let found: Vec<_> = complaints(line.as_bytes()).collect();
            assert_eq!(found, [Complaint::Address(address.into())], "{line}");
        }
    }

    #[test]
    fn a_line_with_no_target_is_no_complaint() {
        let text = "Permission denied\nping: Operation not permitted\nfailed to connect to the db\n\
                    PermissionError: [Errno 13] Permission denied";
        assert_eq!(complaints(text.as_bytes()).count(), 0);
    }
}
