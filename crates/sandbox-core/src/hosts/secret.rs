//! A secret as the proxy holds it: the value, and the placeholder that the command has instead.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, io};

use super::{Pattern, Target};

/// A shorter value would turn up in ordinary responses by chance.
const MIN_VALUE: usize = 6;
pub(crate) const MAX_VALUE: usize = 16 << 10;
/// How many bytes at the end of a value are never taken for its prefix.
const MIN_PRIVATE: usize = 8;
/// Prefixes that end in no separator.
const BARE_PREFIXES: [&str; 4] = ["AKIA", "ASIA", "AIza", "eyJ"];
/// The words that well-known prefixes have after their first, as in `sk-ant-api03-`.
const LATER_WORDS: &[&str] =
    &["admin", "ant", "api03", "live", "oat01", "or", "pat", "proj", "svcacct", "test", "v1"];

/// A secret's value. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Value(pub(crate) Arc<str>);

/// Gets a secret's current value. It may block.
#[derive(Clone)]
pub struct Renewal(pub(crate) Arc<dyn Fn() -> io::Result<String> + Send + Sync>);

/// One secret of a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldSecret {
    /// The command's variable.
    pub name: String,
    /// What that variable holds.
    pub placeholder: String,
    /// How many bytes at the start it shares with the value.
    pub prefix: usize,
    /// The headers that it is filled into, in lower case.
    pub headers: Vec<String>,
    /// The value when the plan was made.
    pub value: Value,
    /// There is none if the value cannot change.
    pub renewal: Option<Renewal>,
    pub(crate) hosts: Vec<Pattern>,
}

impl HeldSecret {
    /// Whether `target` may be sent the value.
    pub fn is_for(&self, target: &Target) -> bool {
        self.hosts.iter().any(|host| host.allows(target))
    }
}

impl Value {
    /// Takes `text` without the white space around it. The error never quotes it.
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Err(match text.len() {
            0 => "it is empty".to_owned(),
            1..MIN_VALUE => format!("it has fewer than {MIN_VALUE} characters"),
            length if length > MAX_VALUE => "it is larger than 16 KiB".to_owned(),
            _ if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                return Ok(Value(text.into()));
            }
            _ => "it is not one line of printable ASCII, so no header can carry it".to_owned(),
        })
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A random text of the same length and with the same prefix, and that prefix's length.
    pub(crate) fn placeholder(&self) -> (String, usize) {
        let (prefix, rest) = self.0.split_at(prefix(&self.0));
        // Clients may check a key's shape.
        let is_hex = rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        loop {
            let random = |_| if is_hex { fastrand::digit(16) } else { fastrand::alphanumeric() };
            let text = String::from_iter(prefix.chars().chain(rest.bytes().map(random)));
            if text != *self.0 {
                return (text, prefix.len());
            }
        }
    }
}

/// How many bytes at the start of `value` only say what kind of token it is, such as `ghp_`.
fn prefix(value: &str) -> usize {
    let start = &value[..value.len().saturating_sub(MIN_PRIVATE)];
    if let Some(bare) = BARE_PREFIXES.iter().find(|bare| start.starts_with(**bare)) {
        return bare.len();
    }
    let is_kind = |(index, piece): &(usize, &str)| match piece.strip_suffix(['-', '_']) {
        Some(word) if *index > 0 => LATER_WORDS.contains(&word),
        Some(word) => (2..=6).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_lowercase()),
        None => false,
    };
    let pieces = start.split_inclusive(['-', '_']).enumerate();
    pieces.take_while(is_kind).map(|(_, piece)| piece.len()).sum()
}

impl Renewal {
    /// The value as it is now, or why there is none.
    pub fn get(&self) -> Result<Value, String> {
        let fetched = catch_unwind(AssertUnwindSafe(&*self.0));
        let text = fetched.map_err(|_| "its callback panicked")?.map_err(|it| it.to_string())?;
        Value::new(&text)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value")
    }
}

impl fmt::Debug for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewal")
    }
}

impl PartialEq for Renewal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Renewal {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_keeps_the_length_and_only_the_kind_of_token() {
        for (value, kept) in [
            ("ghp_0123456789abcdefXYZ", "ghp_"),
            ("github_pat_11_0123456789XYZ", "github_pat_"),
            ("sk-ant-api03-abc-0123456789XYZ", "sk-ant-api03-"),
            ("AIzaSy0123456789XYZ", "AIza"),
            ("abcdefab-1234-1234-1234-123456789012", ""),
            ("ab-cdef", ""),
        ] {
            let (placeholder, prefix) = Value::new(value).unwrap().placeholder();
            assert_eq!((placeholder.len(), &placeholder[..prefix]), (value.len(), kept));
            assert_ne!(placeholder, value);
        }
    }

    #[test]
    fn a_value_is_trimmed_and_must_fit_a_header() {
        assert_eq!(Value::new(" abc def\r\n").unwrap().expose(), "abc def");
        for bad in ["", "\n", "abcde", "abcdef\nghi", "abcdeé", &"a".repeat(MAX_VALUE + 1)] {
            assert!(Value::new(bad).is_err_and(|error| !error.contains("abcde")), "{bad}");
        }
    }
}
