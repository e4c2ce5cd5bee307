//! Passing the harmless settings that a command wrote on to a config that it may not write.
//!
//! The config is changed in place, since a new file would have none of the mounts that hold it. The
//! host's git may read it at any moment, so no byte of the command's file is copied, and nothing moves:
//! new lines go at the end, and old ones are blanked.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::config::{self, Entry};
use crate::keys::lists;

/// The most bytes of a config that can be changed so.
pub const LARGEST_PROPOSAL: usize = 64 << 10;
/// Escapes can double it, and git before 2.40.1 takes the rest of a line of 1,024 bytes for a new one.
const LONGEST_VALUE: usize = 400;

/// Far fewer than the keys that run nothing. None of these changes where the user's git sends or gets
/// code, or what it shows of a change.
const PASSED: &[(&str, &str)] = &[
    ("branch", "autosetupmerge autosetuprebase"),
    ("branch.*", "gh-merge-base merge pushremote rebase remote vscode-merge-base"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote"),
    ("user", "email name"),
];

/// How to make a config say what was proposed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Edit {
    /// What to add at its end.
    pub addition: Vec<u8>,
    /// The settings to take out. Each lies within one line, so a `#` in its first byte does that at once.
    pub removals: Vec<Range<usize>>,
}

type Key = (String, Option<Vec<u8>>, String);

fn key_of(entry: &Entry) -> Key {
    (entry.section.clone(), entry.subsection.clone(), entry.name.clone())
}

fn by_key(text: &[u8]) -> BTreeMap<Key, Vec<Entry>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    config::parse(text).into_iter().for_each(|it| keys.entry(key_of(&it)).or_default().push(it));
    keys
}

impl Edit {
    /// The edit from `present` to `proposed`, or why there is none. It is all or nothing.
    pub fn between(present: &[u8], proposed: &[u8]) -> Result<Self, String> {
        let (old, new) = (by_key(present), by_key(proposed));
        let differs = |entry: &Entry| old.get(&key_of(entry)) != new.get(&key_of(entry));
        let added = Vec::from_iter(new.values().flatten().filter(|it| differs(it)));
        let mut edit = Edit::default();
        let mut removed = Vec::new();
        config::each_entry(present, |entry, place| {
            if differs(&entry) {
                edit.removals
                    .push(place.start..place.start + present[place].trim_ascii_end().len());
                removed.push(entry);
            }
        });
        if let Some(entry) = added.iter().copied().chain(&removed).find(|it| !lists(PASSED, it)) {
            return Err(format!(
                "{} is not among the settings that a command may change",
                entry.key()
            ));
        }
        let is_remote = |name: &[u8]| {
            name == b"." || old.contains_key(&("remote".into(), Some(name.into()), "url".into()))
        };
        for entry in &added {
            let is_plain =
                |text: &[u8]| text.len() <= LONGEST_VALUE && !text.iter().any(u8::is_ascii_control);
            if !is_plain(entry.text()) || !entry.subsection.as_deref().is_none_or(is_plain) {
                return Err(format!("{} is too long, or has a control character", entry.key()));
            }
            if matches!(&*entry.name, "remote" | "pushremote") && !is_remote(entry.text()) {
                return Err(format!("{} names no remote that the repository has", entry.key()));
            }
        }
        edit.addition = config::write(added.into_iter());
        if !edit.addition.is_empty() && present.last().is_some_and(|&last| last != b'\n') {
            edit.addition.insert(0, b'\n');
        }

        let mut result = [present, &edit.addition].concat();
        edit.removals.iter().for_each(|place| result[place.clone()].fill(b' '));
        let spans_lines = edit.removals.iter().any(|place| present[place.clone()].contains(&b'\n'));
        if result.len() > LARGEST_PROPOSAL {
            return Err("the file would be too large, so its blank lines must go".to_owned());
        } else if spans_lines || by_key(&result) != new {
            return Err("the file is too unusual to be changed in place".to_owned());
        }
        Ok(edit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRESENT: &str =
        "# mine\n[user]\n\tname = a # old\n[remote \"origin\"]\n\turl = u\n[core]\n\tpager = less";

    fn edited(proposed: &str) -> Result<String, String> {
        let Edit { addition, removals } = Edit::between(PRESENT.as_bytes(), proposed.as_bytes())?;
        let mut text = [PRESENT.as_bytes(), &addition].concat();
        removals.into_iter().for_each(|place| text[place].fill(b'_'));
        Ok(String::from_utf8(text).unwrap())
    }

    #[test]
    fn only_the_settings_that_differ_are_touched() {
        assert_eq!(edited(&PRESENT.replace("mine", "[core] editor = x")).unwrap(), PRESENT);
        let renamed =
            PRESENT.replace("name = a # old", "______________") + "\n[user]\n\tname = \"b c\"\n";
        assert_eq!(edited(&PRESENT.replace("= a #", "= b c #")).unwrap(), renamed);
        let tracking =
            format!("{PRESENT}\n[branch \"b\"]\n\tmerge = refs/heads/b\n\tremote = origin\n");
        assert_eq!(edited(&tracking).unwrap(), tracking);
    }

    #[test]
    fn one_key_that_is_not_passed_refuses_all() {
        for (proposed, why) in [
            (format!("{PRESENT}\n[user]\nemail = e\n[core]\neditor = x"), "core.editor is not"),
            (PRESENT.replace("url = u", "url = v"), "remote.*.url is not"),
            (PRESENT.replace("pager = less", ""), "core.pager is not"),
            (
                format!("{PRESENT}\n[status]\nshowUntrackedFiles = no"),
                "status.showuntrackedfiles is",
            ),
            (format!("{PRESENT}\n[branch \"b\"]\nremote = ./planted"), "names no remote"),
            (format!("{PRESENT}\n[user]\nemail = \"a\\n[core]\""), "control character"),
            (format!("{PRESENT}\n[user]\nemail = \"open"), "a line that git cannot read is not"),
        ] {
            assert!(edited(&proposed).unwrap_err().contains(why), "{proposed}");
        }
        let continued = Edit::between(b"[user]\nname = a\\\n[core] editor = x\n", b"");
        assert!(continued.unwrap_err().contains("unusual"));
    }
}
