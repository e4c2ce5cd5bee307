//! Expanding a pattern, one name at a time, as a shell with `globstar` does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use globset::{Candidate, GlobBuilder, GlobSet};

use super::locate::{Locator, invalid};
use super::realpath::{Real, real_path};
use super::{FileKind, crippling};
use crate::policy::Place;
use crate::text::show;
use crate::{Error, Flag};

const MAX_BYTES: usize = 64 << 10;

enum Part<'a> {
    Name(&'a Path),
    Pattern(GlobSet),
    /// `**`. It enters no link, so no loop of links can trap it. `**!(NAMES)` enters none of those either.
    AnyDepth(GlobSet),
}

/// One pattern, and what it has matched so far.
struct Search<'a> {
    parts: Vec<Part<'a>>,
    found: BTreeSet<PathBuf>,
    /// Such a directory might hold a match, and so counts as one.
    unlisted: Vec<PathBuf>,
}

/// A search, and the index of the part that it has come to.
type State = (usize, usize);
/// The paths that are still to be looked at, parents first, and the searches that have come to each.
type Pending = BTreeMap<PathBuf, BTreeSet<State>>;

/// What each of `patterns` matches now. They share one walk, so no directory is listed twice.
pub(super) fn expand(
    patterns: &[(Flag, &Place)],
    locator: &Locator<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<Real>>, Error> {
    let (mut searches, mut pending) = (Vec::new(), Pending::new());
    for &(flag, pattern) in patterns {
        check_size(&pattern.path).map_err(|error| Error::invalid(format!("{flag}: {error}")))?;
        let (base, rest) = locator.start(flag, pattern)?;
        let parts = parts(rest).map_err(|error| invalid(flag, pattern, error))?;
        pending.entry(base).or_default().insert((searches.len(), 0));
        searches.push(Search::new(parts));
    }
    while let Some((path, states)) = pending.pop_first() {
        visit(&path, states, &mut searches, &mut pending);
    }
    let conclude = |(search, &(flag, pattern)): (Search<'_>, &(Flag, &Place))| {
        search.conclude(locator.workspace, |text| {
            notes.push(invalid(flag, pattern, text).to_string())
        })
    };
    Ok(searches.into_iter().zip(patterns).map(conclude).collect())
}

impl<'a> Search<'a> {
    fn new(mut parts: Vec<Part<'a>>) -> Self {
        // The first of two then stands for both, and skips nothing.
        parts.dedup_by(|next, first| match (next, first) {
            (Part::AnyDepth(_), Part::AnyDepth(skipped)) => {
                *skipped = GlobSet::empty();
                true
            }
            _ => false,
        });
        // A rule on a directory covers all that is beneath it.
        parts.pop_if(|part| matches!(part, Part::AnyDepth(_)));
        Search { parts, found: BTreeSet::new(), unlisted: Vec::new() }
    }

    fn conclude(mut self, workspace: Option<&Path>, mut note: impl FnMut(String)) -> Vec<Real> {
        self.unlisted.dedup();
        for dir in self.unlisted {
            note(format!("took all of {}, which cannot be listed", show(&dir)));
            self.found.insert(dir);
        }
        let is_blocked = |real: &Real| {
            real.obstacle.as_ref().is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        // A match that is linked to the null device has been switched off.
        let is_there =
            |real: &Real| real.kind != FileKind::Absent && real.path != Path::new("/dev/null");
        let reals = self.found.iter().map(|path| real_path(path));
        let mut reals: Vec<Real> =
            reals.filter(|real| is_there(real) || is_blocked(real)).collect();
        reals.retain(|real| {
            let link = workspace.and_then(|dir| crippling::link(real, dir));
            let (to, from) = (show(&real.path), link.map(|link| show(&link.path)));
            from.map(|from| note(format!("passed over the link {from}, since commands need {to}")))
                .is_none()
        });
        if reals.is_empty() {
            note("nothing matches".to_owned());
        }
        reals
    }
}

/// Takes each search that has come to `path` one part further.
fn visit(path: &Path, states: BTreeSet<State>, searches: &mut [Search<'_>], pending: &mut Pending) {
    let mut listing = Vec::new();
    for (search, index) in states {
        match searches[search].parts.get(index) {
            None => searches[search].found.extend([path.into()]),
            Some(Part::Name(name)) => {
                pending.entry(path.join(name)).or_default().insert((search, index + 1));
            }
            Some(_) => listing.push((search, index)),
        }
    }
    if !listing.is_empty()
        && let Err(error) = list(path, &listing, searches, pending)
        && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        && path.is_dir()
    {
        listing.iter().for_each(|&(search, _)| searches[search].unlisted.push(path.into()));
    }
}

/// Whether `pattern` is well formed.
pub(crate) fn check(pattern: &Path) -> Result<(), Error> {
    parts(pattern).map(drop)
}

/// Whether `pattern` matches `path` or a directory above it, by their text alone.
pub fn covers(pattern: &Path, path: &Path) -> bool {
    let Ok(parts) = parts(pattern) else { return false };
    // How many parts the names so far can have used up.
    let mut states = BTreeSet::from([0]);
    let mut names = path.iter();
    loop {
        for (index, part) in parts.iter().enumerate() {
            if matches!(part, Part::AnyDepth(_)) && states.contains(&index) {
                states.insert(index + 1);
            }
        }
        if states.contains(&parts.len()) {
            return true;
        }
        let Some(name) = names.next() else { return false };
        let advance = |index: usize| match &parts[index] {
            Part::AnyDepth(skipped) => (!skipped.is_match(name)).then_some(index),
            Part::Name(wanted) => (*wanted == name).then_some(index + 1),
            Part::Pattern(pattern) => pattern.is_match(name).then_some(index + 1),
        };
        states = states.into_iter().filter_map(advance).collect();
    }
}

fn check_size(pattern: &Path) -> Result<(), Error> {
    match pattern.as_os_str().len() {
        ..=MAX_BYTES => Ok(()),
        size => Err(Error::invalid(format!(
            "a pattern can have at most {MAX_BYTES} bytes, and this has {size}; split it into several"
        ))),
    }
}

fn parts(pattern: &Path) -> Result<Vec<Part<'_>>, Error> {
    check_size(pattern)?;
    pattern.iter().map(|part| parse(part.as_ref())).collect::<Result<_, _>>().map_err(|error| {
        Error::invalid(match error.kind() {
            globset::ErrorKind::Regex(_) => "it is too complex; split it into several".to_owned(),
            kind => format!("{kind}; correct it, or escape that character with a backslash"),
        })
    })
}

fn parse(part: &Path) -> Result<Part<'_>, globset::Error> {
    let text = part.to_string_lossy();
    let compile = |text| {
        let glob = GlobBuilder::new(text).literal_separator(true).empty_alternates(true).build()?;
        // `compile_matcher` panics where this gives an error.
        GlobSet::new([glob])
    };
    if let Some(skipped) = text.strip_prefix("**!(").and_then(|rest| rest.strip_suffix(')')) {
        return compile(skipped).map(Part::AnyDepth);
    }
    Ok(match &*text {
        "**" => Part::AnyDepth(GlobSet::empty()),
        _ if part.has_root() || !text.contains(['*', '?', '[', '{', '\\']) => Part::Name(part),
        _ => Part::Pattern(compile(&text)?),
    })
}

/// Lists `dir` for `states`, each of which is at a pattern or a `**`.
fn list(
    dir: &Path,
    states: &[State],
    searches: &[Search<'_>],
    pending: &mut Pending,
) -> std::io::Result<()> {
    let mut add = |path, state| pending.entry(path).or_default().insert(state);
    let mut steps = Vec::new();
    for &(search, index) in states {
        let parts = &searches[search].parts;
        let skipped =
            if let Part::AnyDepth(skipped) = &parts[index] { Some(skipped) } else { None };
        let next = index + usize::from(skipped.is_some());
        if matches!(parts[next], Part::Name(name) if name == Path::new("..")) {
            add(dir.join(".."), (search, next + 1));
        }
        steps.push((search, index, skipped, next, parts));
    }
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let candidate = Candidate::new(&name);
        // Where a listing gives no types, asking fails for what has gone since. The rest still counts.
        let is_dir = || match entry.file_type() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            kind => kind.map(|it| it.is_dir()),
        };
        for &(search, index, skipped, next, parts) in &steps {
            let matches = match &parts[next] {
                Part::Name(wanted) => wanted.as_os_str() == name,
                Part::Pattern(pattern) => pattern.is_match_candidate(&candidate),
                Part::AnyDepth(_) => false,
            };
            if matches {
                add(entry.path(), (search, next + 1));
            }
            if let Some(skipped) = skipped
                && !(matches && next + 1 == parts.len())
                && is_dir()?
                && !skipped.is_match_candidate(&candidate)
            {
                add(entry.path(), (search, index));
            }
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_share_a_walk_each_get_their_own_matches() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        for file in ["k", "a/k/k", "a/b/k", "a/b/c.x", "skip/k", "skip/d.x"].map(|it| root.join(it))
        {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let cases = [
            ("**/k", "a/b/k a/k k skip/k"),
            ("**!(skip)/k", "a/b/k a/k k"),
            ("a/**/*.x", "a/b/c.x"),
            ("*/*.x", "skip/d.x"),
            ("**/b/**/k", "a/b/k"),
            ("a/*/../k/*", "a/k/k"),
            ("*/none", ""),
        ];
        let places = cases.map(|(pattern, _)| Place::given(root.join(pattern)));
        let (host, mut notes) = (crate::Host::without_state(), Vec::new());
        let patterns = places.each_ref().map(|place| (Flag::HideGlob, place));
        let all = expand(&patterns, &Locator::new(&host, None), &mut notes).unwrap();
        for ((pattern, wanted), found) in cases.iter().zip(all) {
            let found = found.iter().map(|real| show(real.path.strip_prefix(&root).unwrap()));
            assert_eq!(Vec::from_iter(BTreeSet::from_iter(found)).join(" "), *wanted, "{pattern}");
        }
        assert!(matches!(&notes[..], [note] if note.contains("none")), "{notes:?}");
    }
}
