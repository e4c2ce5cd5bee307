//! Comparing the paths of a plan.
//!
//! The standard library parses both paths at every comparison, which would be most of what a large
//! policy costs. A plan's paths are *plain*: no `.`, and no doubled or trailing separator. On
//! Unix their bytes then give the same answers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::Path;

/// `path` in its plain form.
pub fn plain(path: &Path) -> Cow<'_, Path> {
    let text = bytes(path);
    let is_plain = matches!(text, b"/" | [b'/', .., b'\0'..=b'-' | b'0'..])
        && !text.windows(2).any(|pair| pair == b"//")
        && !text.windows(3).any(|three| three == b"/./");
    if is_plain { Cow::Borrowed(path) } else { Cow::Owned(path.components().collect()) }
}

/// Orders plain paths so that each comes just before all that is beneath it.
pub fn order(a: &Path, b: &Path) -> Ordering {
    if !cfg!(unix) {
        return a.cmp(b);
    }
    let (a, b) = (bytes(a), bytes(b));
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let mut at = 8 * words.take_while(|(a, b)| a == b).count();
    while at < a.len() && a.get(at) == b.get(at) {
        at += 1;
    }
    let rank = |text: &[u8]| text.get(at).map(|&byte| (byte != b'/', byte));
    rank(a).cmp(&rank(b))
}

/// Whether the plain `path` is `dir` or lies beneath it.
pub fn is_within(path: &Path, dir: impl AsRef<Path>) -> bool {
    let dir = dir.as_ref();
    if !cfg!(unix) {
        return path.starts_with(dir);
    }
    let rest = bytes(path).strip_prefix(bytes(dir));
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || bytes(dir) == b"/")
}

/// The deepest of `items`, which are in [`order`], that is at or above the plain `path`.
pub fn deepest<'a, T>(
    mut items: &'a [T],
    path_of: impl Fn(&T) -> &Path,
    mut path: &Path,
) -> Option<&'a T> {
    loop {
        let before = items.partition_point(|item| order(path_of(item), path).is_le());
        let (last, earlier) = items[..before].split_last()?;
        if is_within(path, path_of(last)) {
            return Some(last);
        }
        // What is above `path` and earlier than `last` is above both.
        (items, path) = (earlier, path.ancestors().find(|dir| is_within(path_of(last), dir))?);
    }
}

/// Those of `items`, which are in [`order`], that are at or beneath the plain `dir`.
pub fn beneath<'a, T>(items: &'a [T], path_of: impl Fn(&T) -> &Path, dir: &Path) -> &'a [T] {
    let rest = &items[items.partition_point(|item| order(path_of(item), dir).is_lt())..];
    &rest[..rest.partition_point(|item| is_within(path_of(item), dir))]
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

#[cfg(all(test, unix))]
mod tests {
    use std::path::PathBuf;

    use super::*;

    /// Its names are prefixes of each other, and differ in bytes on either side of the separator.
    fn any_path(random: &mut fastrand::Rng) -> PathBuf {
        let names = ["", ".", "a", "a.", ".a", "a-", "a0", "a b", "é", "long-name", "long-name2"];
        let parts = (0..random.usize(1..5)).map(|_| format!("/{}", random.choice(names).unwrap()));
        parts.collect::<String>().into()
    }

    #[test]
    fn every_answer_is_the_standard_librarys() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut known: Vec<PathBuf> =
                (0..12).map(|_| any_path(&mut random).components().collect()).collect();
            known.sort();
            known.dedup();
            let given = any_path(&mut random);
            let path = &*plain(&given);
            assert_eq!(path.as_os_str(), given.components().collect::<PathBuf>().as_os_str());
            for other in &known {
                assert_eq!(order(path, other), given.cmp(other), "{given:?} {other:?}");
                assert_eq!(is_within(path, other), given.starts_with(other), "{given:?} {other:?}");
            }
            let above = known.iter().rfind(|dir| given.starts_with(dir));
            assert_eq!(deepest(&known, |it| it, path), above, "{given:?} in {known:?}");
            let below = known.iter().filter(|it| it.starts_with(&given));
            assert!(below.eq(beneath(&known, |it| it, path)), "{given:?} in {known:?}");
        }
    }
}
