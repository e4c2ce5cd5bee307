//! From two trees to a patch in git's format. What a patch cannot say goes on a line that starts with
//! `#`, which `git apply` passes over.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::recording::each_change;
use crate::tree::{Body, Difference, Node, Slot};
use crate::{Record, Store};

/// A larger file is only summarised.
const MAX_TEXT: u64 = 8 << 20;
/// After this long, the hunks are still right but no longer the shortest.
const SEARCHING: Duration = Duration::from_secs(5);
const CONTEXT: usize = 3;
const LINK: u32 = 0o120_000;

/// A file or a link as git sees it.
struct Side {
    mode: u32,
    text: Vec<u8>,
}

struct Patch<'a> {
    store: &'a Store,
    out: &'a mut dyn Write,
    deadline: Instant,
    /// The last file that became a directory, and that the patch cannot remove.
    obstacle: Option<PathBuf>,
    /// The first stored copy that was damaged.
    damage: Option<io::Error>,
}

impl Store {
    /// Writes what changed during `record`, at or beneath `paths` if there are any.
    pub fn patch(&self, record: &Record, paths: &[PathBuf], out: &mut dyn Write) -> io::Result<()> {
        let (scope, wanted) = (&record.scope, record.scope.wanted(paths)?);
        // A pager must not keep the store from being pruned for as long as it is open.
        let [before, after] = self.hold().and_then(|_held| self.trees(record))?;
        if record.after.is_none() {
            writeln!(
                out,
                "# The command's end was not recorded, so this is all that has changed since its start."
            )?;
        }
        let deadline = Instant::now() + SEARCHING;
        let mut patch = Patch { store: self, out, deadline, obstacle: None, damage: None };
        let (mut result, mut in_git) = (Ok(()), BTreeMap::<PathBuf, [u64; 3]>::new());
        each_change([&before, &after], &wanted, &mut |it| match scope.git_directory(it.path) {
            Some(dir) => in_git.entry(scope.relative(dir)).or_default()[it.kind() as usize] += 1,
            None if result.is_ok() => result = patch.add(&scope.relative(it.path), it),
            None => {}
        });
        result?;
        let damage = patch.damage;
        in_git.iter().try_for_each(|(dir, [added, modified, removed])| {
            writeln!(
                out,
                "# {}: {added} added, {modified} modified, {removed} removed",
                quote("", dir)
            )
        })?;
        damage.map_or(Ok(()), Err)
    }
}

impl Patch<'_> {
    /// A damaged copy hides no other file's changes.
    fn add(&mut self, path: &Path, difference: &Difference<'_>) -> io::Result<()> {
        match self.one(path, difference) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                writeln!(self.out, "# {error}")?;
                self.damage.get_or_insert(error);
                Ok(())
            }
            written => written,
        }
    }

    fn one(
        &mut self,
        path: &Path,
        &Difference { before, after, .. }: &Difference<'_>,
    ) -> io::Result<()> {
        let failed = |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
        let (old, new) = (self.side(before).map_err(failed)?, self.side(after).map_err(failed)?);
        let is_patched = (old.is_some() || self.is_told(path, before).map_err(failed)?)
            && (new.is_some() || after.is_none() || after.is_dir())
            && !self.obstacle.as_ref().is_some_and(|file| path.starts_with(file))
            && !is_refused_by_git(path, [&old, &new]);
        if !is_patched && before.is_some() && !before.is_dir() && after.is_dir() {
            self.obstacle = Some(path.into());
        }
        // Git knows only whether the owner can execute a file.
        let has_new_mode = match [before, after].map(|it| it.map(|node| node.mode)) {
            [Some(old), Some(new)] => old != new && ((old ^ new) & 0o7777 | 0o011) != 0o111,
            [_, mode] => {
                new.as_ref().is_some_and(|it| it.mode != LINK)
                    && mode.is_some_and(|it| it & 0o7777 | 0o131 != 0o775)
            }
        };
        let is_blank = match (&old, &new) {
            (Some(old), Some(new)) => old.mode == new.mode && old.text == new.text,
            (old, new) => old.is_none() && new.is_none(),
        };
        if !is_patched || is_blank || has_new_mode {
            writeln!(
                self.out,
                "# {}: {} -> {}",
                quote("", path),
                describe(before),
                describe(after)
            )?;
        }
        match (old, new) {
            _ if !is_patched || is_blank => Ok(()),
            (Some(old), Some(new)) if (old.mode == LINK) != (new.mode == LINK) => {
                self.file(path, Some(old), None).and_then(|()| self.file(path, None, Some(new)))
            }
            (old, new) => self.file(path, old, new),
        }
    }

    /// Whether a patch can remove all that is at and beneath `node`, which is at `path`. Git removes a
    /// directory in there only along with its last file.
    fn is_told(&self, path: &Path, node: Option<&Node>) -> io::Result<bool> {
        if node.is_some() && !node.is_dir() {
            let side = self.side(node)?;
            return Ok(side.is_some() && !is_refused_by_git(path, [&side, &None]));
        }
        node.entries().iter().try_fold(true, |all, (name, it)| {
            let is_empty = Some(it).is_dir() && Some(it).entries().is_empty();
            Ok(all && !is_empty && self.is_told(&path.join(name), Some(it))?)
        })
    }

    /// There is none unless `node` is a link, or a text of a size to show.
    fn side(&self, node: Option<&Node>) -> io::Result<Option<Side>> {
        Ok(match node {
            Some(Node { body: Body::Link(target), .. }) => {
                Some(Side { mode: LINK, text: target.as_encoded_bytes().into() })
            }
            Some(Node { body: Body::File { id, .. }, stamp, mode, .. })
                if stamp.size <= MAX_TEXT =>
            {
                let mode = if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
                Some(Side { mode, text: self.store.get(id)? })
                    .filter(|side| !side.text.contains(&0))
            }
            _ => None,
        })
    }

    fn file(&mut self, path: &Path, old: Option<Side>, new: Option<Side>) -> io::Result<()> {
        let (out, a, b) = (&mut *self.out, quote("a/", path), quote("b/", path));
        writeln!(out, "diff --git {a} {b}")?;
        match [&old, &new].map(|side| side.as_ref().map(|it| it.mode)) {
            [None, Some(mode)] => writeln!(out, "new file mode {mode:o}")?,
            [Some(mode), None] => writeln!(out, "deleted file mode {mode:o}")?,
            [Some(old), Some(new)] if old != new => {
                writeln!(out, "old mode {old:o}\nnew mode {new:o}")?
            }
            _ => {}
        }
        let [before, after] = [&old, &new].map(|side| {
            Vec::from_iter(
                side.iter().flat_map(|it| it.text.split_inclusive(|&byte| byte == b'\n')),
            )
        });
        if before == after {
            return Ok(());
        }
        writeln!(out, "--- {}", if old.is_some() { &a } else { "/dev/null" })?;
        writeln!(out, "+++ {}", if new.is_some() { &b } else { "/dev/null" })?;
        let steps = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            &before,
            &after,
            Some(self.deadline),
        );
        let (mut line, mut shift) = (0, 0);
        for hunk in similar::group_diff_ops(steps, CONTEXT) {
            let lengths = |(old, new), step: &similar::DiffOp| {
                (old + step.old_range().len(), new + step.new_range().len())
            };
            let (old, new) = hunk.iter().fold((0, 0), lengths);
            line = hunk.iter().map(|step| step.old_range().start).min().unwrap_or(line);
            let first = |start: usize, length: usize| start + usize::from(length > 0);
            writeln!(
                out,
                "@@ -{},{old} +{},{new} @@",
                first(line, old),
                first(line.saturating_add_signed(shift), new)
            )?;
            shift += new as isize - old as isize;
            for (tag, old, new) in hunk.iter().map(similar::DiffOp::as_tag_tuple) {
                let (sign, new) = if tag == DiffTag::Equal { (b' ', 0..0) } else { (b'-', new) };
                let lines = before[old]
                    .iter()
                    .map(|it| (sign, it))
                    .chain(after[new].iter().map(|it| (b'+', it)));
                for (sign, text) in lines {
                    let end =
                        if text.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
                    out.write_all(&[&[sign], *text, end.as_bytes()].concat())?;
                }
            }
        }
        Ok(())
    }
}

/// One such path would have git refuse the whole patch. Some file systems take these names for `.git`.
fn is_refused_by_git(path: &Path, sides: [&Option<Side>; 2]) -> bool {
    let (text, is_link) = (
        path.to_string_lossy().to_lowercase(),
        sides.into_iter().flatten().any(|it| it.mode == LINK),
    );
    text.split(['/', '\\'])
        .map(|name| name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']))
        .any(|name| {
            [".git", "git~1"].contains(&name)
                || is_link && (name == ".gitmodules" || name.starts_with("gitmod~"))
        })
}

fn describe(node: Option<&Node>) -> String {
    let Some(Node { mode, stamp, body, .. }) = node else { return "nothing".to_owned() };
    match body {
        Body::File { .. } => format!("file of {} bytes, mode {mode:o}", stamp.size),
        Body::Link(_) => "link".to_owned(),
        Body::Dir(_) => format!("directory, mode {mode:o}"),
        Body::Left(reason) => format!("not covered ({reason})"),
    }
}

/// `prefix` and `path` as one word that git reads back, in printable ASCII.
fn quote(prefix: &str, path: &Path) -> String {
    let (bytes, mut text) = (path.as_os_str().as_encoded_bytes(), prefix.to_owned());
    for &byte in bytes {
        let _ = match byte {
            b'"' | b'\\' => write!(text, "\\{}", byte as char),
            b' '..=b'~' => write!(text, "{}", byte as char),
            _ => write!(text, "\\{byte:03o}"),
        };
    }
    if text.contains([' ', '\\']) { format!("\"{text}\"") } else { text }
}
