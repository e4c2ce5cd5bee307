//! Putting text that others chose into our messages.

use std::ffi::OsStr;
use std::fmt::Write;

/// `text` for a person to read: control characters and invalid bytes appear as escapes.
pub fn show(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// Like [`show`], and quoted so that it stays one inert word if a person pastes it into a shell.
pub fn word(text: impl AsRef<OsStr>) -> String {
    let shown = show(text);
    let plain = |c: char| c.is_alphanumeric() || "/._-+:@,=%".contains(c);
    if !shown.is_empty() && shown.chars().all(plain) {
        shown
    } else {
        format!("'{}'", shown.replace('\'', r"'\''"))
    }
}

/// Says that `given` is no known `what`, with the nearest spelling or else all of them.
pub fn unknown<'a>(what: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let short: String = given.chars().take(80).collect();
    let distance =
        |name: &str| strsim::damerau_levenshtein(&short.to_lowercase(), &name.to_lowercase());
    let nearest = known.iter().min_by_key(|name| distance(name));
    let advice = match nearest.filter(|name| distance(name) <= name.len().div_ceil(3)) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of: {}", known.join(", ")),
    };
    format!("unknown {what} `{}`; {advice}", show(short))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_escaped() {
        assert_eq!(show("a\x1b[2Jb\u{202e}é"), "a\\u{1b}[2Jb\\u{202e}é");
    }

    #[test]
    fn a_word_is_inert_in_a_shell() {
        assert_eq!(word("/a/b.c"), "/a/b.c");
        assert_eq!(word("/a $(b)'c"), r"'/a $(b)'\''c'");
    }

    #[test]
    fn a_near_miss_is_corrected_and_a_far_one_gets_the_list() {
        let known = ["hide", "protect"];
        assert_eq!(unknown("key", "hyde", known), "unknown key `hyde`; did you mean `hide`?");
        assert_eq!(unknown("key", "x", known), "unknown key `x`; use one of: hide, protect");
    }
}
