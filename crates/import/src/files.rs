//! Path rules on their way in. Here the deepest rule decides, so a grant beneath a restriction that
//! the other tool applies at any depth has to go.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Node, Output};
use provebox_core::text::show;
use provebox_core::{Error, Flag, Host};
use provebox_core::{follow, glob_covers};

/// A path or a pattern, as a policy file writes it.
#[derive(Clone)]
pub(crate) struct Target<'a> {
    text: String,
    pub(crate) is_glob: bool,
    pub(crate) from: Node<'a>,
    why: String,
}

impl<'a> Target<'a> {
    pub(crate) fn literal(path: &str, from: &Node<'a>) -> Self {
        let is_home = path == "~" || path.starts_with("~/");
        let is_odd = !is_home && path.starts_with(['~', '$', ' ']);
        let (before, after) =
            (if is_odd { "./" } else { "" }, if path.ends_with(' ') { "/" } else { "" });
        let text = format!("{before}{path}{after}");
        Target { text, is_glob: false, from: from.clone(), why: from.key.clone() }
    }

    /// A pattern that is in our syntax already.
    pub(crate) fn glob(pattern: &str, from: &Node<'a>) -> Self {
        Target { is_glob: true, ..Target::literal(pattern, from) }
    }

    /// `path` in our syntax for patterns, if it is one. A last `/**` means the directory.
    pub(crate) fn new(path: &str, from: &Node<'a>) -> Result<Self, Error> {
        let path = match path.strip_suffix("**") {
            Some("") => ".",
            Some("/") => "/",
            rest => rest.and_then(|rest| rest.strip_suffix('/')).unwrap_or(path),
        };
        if !path.contains(['*', '?', '[']) {
            return Ok(Target::literal(path, from));
        }
        // There `**` crosses directories wherever it stands, and here only as a whole name.
        let name = |name: &str| match name.strip_prefix("**") {
            Some("") => Ok("**".to_owned()),
            Some(rest) if !rest.contains("**") => Ok(format!("**/*{rest}")),
            _ if name.contains("**") => {
                Err(from.inexpressible(&format!("in {}, ** is inside a name", show(path))))
            }
            _ => Ok(name.to_owned()),
        };
        let names = path.split('/').map(name).collect::<Result<Vec<_>, _>>()?;
        Ok(Target::glob(&names.join("/"), from))
    }

    /// This, as it lies beneath the literal `dir`.
    pub(crate) fn beneath(self, dir: &Target<'_>) -> Self {
        let start = if self.is_glob { escape(&dir.text) } else { dir.text.clone() };
        let text = match (start.trim_end_matches('/'), &*self.text) {
            (_, ".") => start,
            (".", _) => self.text,
            (start, rest) => format!("{start}/{rest}"),
        };
        Target { text, ..self }
    }

    pub(crate) fn because(self, why: &str) -> Self {
        Target { why: why.to_owned(), ..self }
    }

    /// The path as it is written, and where its links lead.
    fn places(&self, host: &Host) -> [PathBuf; 2] {
        let path = Path::new(&self.text);
        let (base, rest) = match path.strip_prefix("~") {
            Ok(rest) => (&host.home, rest),
            Err(_) => (&host.cwd, path),
        };
        let base = follow(base.as_deref().unwrap_or(Path::new("/")));
        let base = if self.is_glob { escape(&base.to_string_lossy()).into() } else { base };
        let written = base.join(rest);
        [follow(&written), written.components().collect()]
    }

    /// Whether the literal `dir` holds all that this leads to.
    pub(crate) fn is_within(&self, dir: &Target<'_>, host: &Host) -> bool {
        self.places(host)[0].starts_with(&dir.places(host)[0])
    }

    /// The directory that this names, if it is a `.git` file.
    pub(crate) fn git_directory(&self, host: &Host) -> Option<Self> {
        let [file, written] = self.places(host);
        file.metadata().ok().filter(|it| it.is_file() && it.len() < 8192)?;
        let text = std::fs::read_to_string(file).ok()?;
        let dir = follow(&written.parent()?.join(text.strip_prefix("gitdir:")?.trim()));
        let from_here = dir.strip_prefix(follow(host.cwd.as_deref()?)).unwrap_or(&dir);
        Some(Target::literal(from_here.to_str().filter(|it| !it.is_empty())?, &self.from))
    }

    pub(crate) fn is_file(&self, host: &Host) -> bool {
        self.places(host)[0].is_file()
    }
}

/// Targets, indexed to tell which of them lies over a path.
#[derive(Default)]
pub(crate) struct Cover {
    literals: BTreeMap<PathBuf, String>,
    globs: Vec<(PathBuf, String)>,
}

impl Cover {
    pub(crate) fn of<'a>(targets: impl IntoIterator<Item = &'a Target<'a>>, host: &Host) -> Self {
        let mut cover = Cover::default();
        for target in targets {
            let places = target.places(host).map(|place| (place, show(&target.text)));
            match target.is_glob {
                true => cover.globs.extend(places),
                false => cover.literals.extend(places),
            }
        }
        cover
    }

    /// The deepest one at or above the literal `target`: its depth, and its text.
    pub(crate) fn over(&self, target: &Target<'_>, host: &Host) -> Option<(usize, &str)> {
        let places = target.places(host);
        let found = places.iter().flat_map(|place| place.ancestors()).filter_map(|dir| {
            let starts_here = |pattern: &Path| {
                glob_covers(pattern, dir)
                    && !dir.parent().is_some_and(|up| glob_covers(pattern, up))
            };
            let glob = || self.globs.iter().find(|(pattern, _)| starts_here(pattern));
            let text = self.literals.get(dir).or_else(|| glob().map(|(_, text)| text))?;
            Some((dir.components().count(), &**text))
        });
        found.max()
    }
}

impl Output {
    /// Adds `targets` to the list `key`, or to its twin for patterns.
    pub(crate) fn paths(&mut self, key: &str, targets: &[Target<'_>]) -> Result<(), Error> {
        targets.iter().try_for_each(|Target { text, is_glob, from, why }| {
            let key = if *is_glob { format!("{key}_globs") } else { key.to_owned() };
            self.add_because(&key, text, from, why)
        })
    }

    /// Leaves out the grants that are patterns, or that lie in one of `barriers`.
    pub(crate) fn sift(&mut self, grants: &mut Vec<Target<'_>>, barriers: &Cover, host: &Host) {
        grants.retain(|grant| {
            let why = match barriers.over(grant, host) {
                _ if grant.is_glob => {
                    "only what is hidden or protected can be a pattern".to_owned()
                }
                Some((_, barrier)) => format!("the rule for {barrier} wins over it"),
                None => return true,
            };
            self.leave_out(&grant.from, &why);
            false
        });
    }

    /// A profile reads the workspace wherever it is, which the other tool does only if told to.
    pub(crate) fn hide_workspace_if_covered(
        &mut self,
        hidden: &[Target<'_>],
        grants: &[&[Target<'_>]],
        host: &Host,
    ) -> Result<(), Error> {
        let Some(first) = hidden.first() else { return Ok(()) };
        let workspace = Target::literal(".", &first.from).because("it lies in a hidden directory");
        match is_hidden(
            &workspace,
            &Cover::of(hidden, host),
            &Cover::of(grants.iter().copied().flatten(), host),
            host,
        ) {
            true => self.paths("files.hide", &[workspace]),
            false => Ok(()),
        }
    }

    pub(crate) fn advise_on_absent_guards(&mut self) {
        self.0.comment(&format!(
            "Guarding a path that does not exist yet needs the control protect-absent. Where no\n\
             backend has it, remove those paths or run with {} protect-absent.",
            Flag::Waive
        ));
    }
}

/// Whether `target` lies in one of `hidden`, with none of `reopened` between.
pub(crate) fn is_hidden(
    target: &Target<'_>,
    hidden: &Cover,
    reopened: &Cover,
    host: &Host,
) -> bool {
    let depth = |cover: &Cover| cover.over(target, host).map(|(depth, _)| depth);
    depth(hidden).is_some_and(|deepest| Some(deepest) >= depth(reopened))
}

/// A pattern that matches `text` alone.
fn escape(text: &str) -> String {
    globset::escape(&text.replace('\\', r"\\"))
}
