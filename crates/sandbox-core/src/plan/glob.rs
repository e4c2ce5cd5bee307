//! Expanding a pattern, one name at a time, as a shell with `globstar` does.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use super::FileKind;
use super::locate::{Locator, invalid};
use super::realpath::{Real, real_path};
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

/// What `pattern` matches now. A directory that cannot be listed might hold a match, and so counts
/// as one.
pub(super) fn expand(
    flag: Flag,
    pattern: &Place,
    locator: &Locator<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<Real>, Error> {
    check_size(&pattern.path).map_err(|error| Error::invalid(format!("{flag}: {error}")))?;
    let (base, rest) = locator.start(flag, pattern)?;
    let mut parts = parts(rest).map_err(|error| invalid(flag, pattern, error))?;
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

    let mut note = |text: String| notes.push(invalid(flag, pattern, text).to_string());
    let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let mut pending = vec![(base, 0)];
    let is_ambiguous = parts.iter().filter(|part| matches!(part, Part::AnyDepth(_))).count() > 1;
    while let Some((path, index)) = pending.pop() {
        if is_ambiguous && !seen.insert((path.clone(), index)) {
            continue;
        }
        match parts.get(index) {
            None => drop(found.insert(path)),
            Some(Part::Name(name)) => pending.push((path.join(name), index + 1)),
            Some(_) => match step(&path, &parts, index, &mut pending) {
                Err(error)
                    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                        && path.is_dir() =>
                {
                    note(format!("took all of {}, which cannot be listed", show(&path)));
                    found.insert(path);
                }
                _ => {}
            },
        }
    }
    let reals = found.iter().map(|path| real_path(path));
    let is_blocked = |real: &Real| {
        real.obstacle.as_ref().is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    // A match that is linked to the null device has been switched off.
    let is_there =
        |real: &Real| real.kind != FileKind::Absent && real.path != Path::new("/dev/null");
    let reals: Vec<Real> = reals.filter(|real| is_there(real) || is_blocked(real)).collect();
    if reals.is_empty() {
        note("nothing matches".to_owned());
    }
    Ok(reals)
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

/// Lists `dir` once, for the pattern or `**` at `index`.
fn step(
    dir: &Path,
    parts: &[Part<'_>],
    index: usize,
    pending: &mut Vec<(PathBuf, usize)>,
) -> std::io::Result<()> {
    let skipped = if let Part::AnyDepth(skipped) = &parts[index] { Some(skipped) } else { None };
    let next = index + usize::from(skipped.is_some());
    if matches!(parts[next], Part::Name(name) if name == Path::new("..")) {
        pending.push((dir.join(".."), next + 1));
    }
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let matches = match &parts[next] {
            Part::Name(wanted) => *wanted == name,
            Part::Pattern(pattern) => pattern.is_match(&name),
            Part::AnyDepth(_) => false,
        };
        if matches {
            pending.push((entry.path(), next + 1));
        }
        if let Some(skipped) = skipped
            && !(matches && next + 1 == parts.len())
            && entry.file_type()?.is_dir()
            && !skipped.is_match(&name)
        {
            pending.push((entry.path(), index));
        }
    }
    Ok(())
}
