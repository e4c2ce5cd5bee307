//! Wording that the tools share.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use provebox::{Denial, DenialKind, DenialSource};

pub(super) const ONLY_THE_USER: &str = "No tool can change the policy. Only the user can, by \
    starting `provebox mcp` with other options.";

/// The most characters of one name or message that a reply repeats.
const MAX_SHOWN: usize = 1000;
/// The most denials that one reply lists.
const MAX_DENIALS: usize = 20;

/// Text that others chose, on one line of bounded length.
pub(super) fn shown(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for (index, character) in text.as_ref().to_string_lossy().chars().enumerate() {
        match character {
            _ if index == MAX_SHOWN => return shown + "...",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

pub(super) fn unknown<'a>(what: &str, given: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known = known.collect::<Vec<_>>().join(", ");
    format!("unknown {what} `{}`; use one of: {known}", shown(given))
}

/// A line for each denial, with what would allow it.
pub(super) fn denials(all: &[Denial]) -> Vec<String> {
    // The first denial with each hint goes first, so that a flood of one kind hides no other.
    let mut hints = BTreeSet::new();
    let (first, again): (Vec<_>, Vec<_>) = all.iter().partition(|it| hints.insert(&it.hint));
    let mut lines: Vec<_> = first.into_iter().chain(again).take(MAX_DENIALS).map(denial).collect();
    if all.len() > MAX_DENIALS {
        lines.push(format!("denied: {} more", all.len() - MAX_DENIALS));
    }
    lines.extend((!all.is_empty()).then(|| ONLY_THE_USER.to_owned()));
    lines
}

fn denial(Denial { kind, target, source, hint, remedy, .. }: &Denial) -> String {
    let act = match (source, kind) {
        (DenialSource::Audit, _) => "changing the guarded path",
        (_, DenialKind::Write) => "writing",
        (_, DenialKind::Read) => "reading",
        _ => "connecting to",
    };
    let lead = if remedy.is_some() { "the user could allow it with " } else { "" };
    format!("denied: {act} {} ({lead}{})", shown(target), shown(hint))
}

#[test]
fn a_flood_of_denials_is_cut_and_hides_no_other_hint() {
    let denial = |target, hint| Denial::new(DenialKind::Write, target, DenialSource::Broker, hint);
    let mut all = vec![denial("/a", "one"); 30];
    all.push(denial("/b", "two"));
    let lines = denials(&all);
    assert_eq!(lines[1], "denied: writing /b (two)");
    assert_eq!(lines[MAX_DENIALS..], ["denied: 11 more", ONLY_THE_USER]);
}
