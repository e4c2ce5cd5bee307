//! The one normal form of a request's path.
//!
//! Servers differ in how they read dots, doubled slashes and escapes. A path that two of them could
//! take for different resources is refused, and not repaired.

use std::fmt::{self, Write};

/// What may stand unescaped in a segment, beside letters and digits (RFC 3986, section 3.3).
const UNRESERVED: &[u8] = b"-._~";
const DELIMITERS: &[u8] = b"!$&'()*+,;=:@";
/// The escapes that would change a path's shape if a server decoded it twice.
const SHAPING: [&str; 6] = ["%25", "%2e", "%2f", "%3b", "%5c", "%u00"];

/// A path with one meaning. `Display` gives what is sent to the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestPath {
    text: String,
    /// What lies between its slashes, decoded. One that had `%2F` holds a slash.
    pub(super) segments: Vec<String>,
}

impl RequestPath {
    /// Reads a path that has no query. The error says what is ambiguous, as a clause.
    pub fn parse(raw: &str) -> Result<Self, &'static str> {
        let rest = raw.strip_prefix('/').ok_or("the path does not start with a slash")?;
        let mut path = RequestPath { text: String::new(), segments: Vec::new() };
        for segment in rest.split('/') {
            if path.segments.last().is_some_and(String::is_empty) {
                return Err("the path has two slashes in a row");
            }
            path.text.push('/');
            let decoded = decode(segment, &mut path.text)?;
            if !decoded.is_empty() {
                check(&decoded)?;
            }
            path.segments.push(decoded);
        }
        Ok(path)
    }
}

/// Returns what `segment` stands for, and adds its normal spelling to `text`.
fn decode(segment: &str, text: &mut String) -> Result<String, &'static str> {
    let (mut bytes, mut decoded) = (segment.bytes(), Vec::new());
    while let Some(first) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        let byte = match first {
            b'%' => digit().zip(digit()).map(|(high, low)| (high << 4 | low) as u8),
            plain => Some(plain),
        };
        let byte = byte.ok_or("the path has a % that starts no escape")?;
        // An escaped delimiter may mean something else than a plain one, so it stays as it came.
        if byte.is_ascii_alphanumeric() || UNRESERVED.contains(&byte) || DELIMITERS.contains(&first)
        {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
        decoded.push(byte);
    }
    String::from_utf8(decoded).map_err(|_| "the path is not UTF-8")
}

fn check(decoded: &str) -> Result<(), &'static str> {
    if decoded.contains(|it: char| it == '\\' || it.is_control()) {
        return Err("the path has a backslash or a control character");
    }
    if SHAPING.iter().any(|escape| decoded.to_ascii_lowercase().contains(escape)) {
        return Err("the path is escaped twice");
    }
    // Some servers take `%2F` for a slash, drop what follows a semicolon, or trim spaces.
    let names = decoded.split('/').map(|piece| piece.split(';').next().unwrap_or(piece));
    match names.map(|name| name.trim_matches(['.', ' '])).any(str::is_empty) {
        true => Err("a segment of the path is `.`, `..` or empty to some servers"),
        false => Ok(()),
    }
}

impl fmt::Display for RequestPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_have_one_form() {
        for (raw, normal) in [
            ("/", "/"),
            ("/%61/b%7e/", "/a/b~/"),
            ("/@scope%2fname", "/@scope%2Fname"),
            ("/a:b%3a/é{", "/a:b%3A/%C3%A9%7B"),
            ("/.git/a...b/100%25", "/.git/a...b/100%25"),
        ] {
            assert_eq!(RequestPath::parse(raw).unwrap().to_string(), normal);
        }
    }

    #[test]
    fn an_ambiguous_path_is_refused() {
        let all = "* a //a /a//b /. /a/../b /%2e%2E /.%2e/a /..;x/a /;x/a /..%20 /a%2F..%2Fb /%2Fa /a%2F \
                   /a\\b /a%5cb /%252e /%25u002e /a%252Fb /a%00 /a%0d%0a /%c0%ae /% /%4 /%zz /%+1";
        for raw in all.split_whitespace() {
            assert!(RequestPath::parse(raw).is_err(), "{raw}");
        }
    }
}
