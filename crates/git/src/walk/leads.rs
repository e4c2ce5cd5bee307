//! The other repositories that git enters from one.
//!
//! A command can make any number of them, and each is work for every later walk. So each has a
//! weight, and those that a run adds past a limit are set aside.

use std::path::{Path, PathBuf};

use super::look::Listing;
use super::repository::MAX_POINTER;
use super::settings::Settings;
use super::{Fault, Occasion, Place, Walk, Way};
use crate::baseline::mark;
use crate::files::{Real, is_git_directory, pointer};
use crate::index;
use crate::sys::{bytes_of, path_of};

/// The weight that commands may bring the write grants to, and what one run may add past that.
const MAX_WEIGHT: u64 = 512;
const SPARE_WEIGHT: u64 = 8;
const WORKTREE_WEIGHT: usize = 4;
/// Each takes up to five mounts. Further ones are only watched.
const MAX_HELD: usize = 32;
/// The most names in a submodule's name.
const MAX_DEPTH: usize = 32;

const SURPLUS: &str =
    "it was past the limit on worktrees and nested repositories, each of which slows every run";

impl<'a> Walk<'a> {
    /// The way on to `path`, which the file `lead` names, or `None` if that is one too many. It is
    /// then left to the caller to report.
    fn admit(&mut self, path: &Path, lead: &Path, weight: usize) -> Option<Way<'a>> {
        let mark = mark(&[b"lead", bytes_of(lead), bytes_of(path)]);
        let judges = self.way.judges.iter().filter(|run| !run.marks.contains(&mark));
        let judges = judges.filter(|run| run.can_have_changed(lead, None));
        let room = judges.map(|run| MAX_WEIGHT.saturating_sub(run.weight).max(SPARE_WEIGHT)).min();
        if weight > 0
            && self.scope.covers(path)
            && room.is_some_and(|room| self.added_weight >= room)
        {
            return None;
        }
        self.seen.marks.insert(mark);
        let own = Way { judges: self.way.judges.clone(), ..Way::default() };
        let way = match room.is_none() && self.way.is_new {
            true => Way { lead: self.way.lead.clone(), is_new: true, ..own },
            false => Way { lead: Some(lead.into()), is_new: room.is_some(), ..own },
        };
        self.on(way.clone(), |walk| walk.weigh(path, weight));
        Some(way)
    }

    /// Whether the git directory `dir` is one of the few that are held.
    fn holds(&mut self, dir: &Path) -> bool {
        self.way.is_held && self.held.len() < MAX_HELD && self.held.insert(dir.into())
    }

    /// The directory `name` of the git directory `dir`, if it is there and we go that far.
    fn part(&mut self, dir: &Path, entries: &Listing, name: &'static str) -> Option<PathBuf> {
        let is_wanted = self.occasion != Occasion::Glance
            && entries.has(name)
            && self.is_first(name, dir, None);
        is_wanted
            .then(|| self.follow(dir, name))
            .flatten()
            .filter(Real::is_dir)
            .map(|real| real.path)
    }

    /// The real directories in `dir`, which lies in `top`. Git makes no links there.
    fn subdirectories(&mut self, dir: &Path, entries: &Listing, top: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for (name, kind) in &entries.0 {
            let path = dir.join(name);
            if kind.is_symlink() && !self.is_planted_link(&path, top) {
                found.extend(self.resolve(dir, name).filter(Real::is_dir).map(|real| real.path));
            }
            found.extend(kind.is_dir().then_some(path));
        }
        found.sort();
        found
    }

    pub(super) fn worktrees(&mut self, common: &Path, entries: &Listing) {
        let Some(top) = self.part(common, entries, "worktrees") else { return };
        let Some(entries) = self.list(&top) else { return };
        for dir in self.subdirectories(&top, &entries, &top) {
            let root =
                self.pointed_at(&dir, "gitdir", b"").and_then(|it| Some(it.parent()?.to_owned()));
            let is_inside = root.as_ref().is_some_and(|root| self.scope.touches(root));
            if !is_inside && !self.scope.touches(&dir) {
                continue;
            }
            // Only the user can have made a checkout outside the write grants.
            let outside = root.as_ref().filter(|root| !self.scope.covers(root));
            let is_users =
                outside.and_then(|root| self.pointed_at(root, ".git", b"gitdir: ")).as_ref()
                    == Some(&dir);
            let Some(way) = self.admit(&dir, &dir, if is_users { 0 } else { WORKTREE_WEIGHT })
            else {
                self.find(&dir, Fault::PlantedIn(top.clone(), SURPLUS));
                continue;
            };
            // Under another name in `worktrees`, git would still find it. Its pointer can go.
            let way =
                Way { lead: Some(dir.join("gitdir")), is_new: way.is_new && !is_users, ..way };
            let is_held = is_users && self.holds(&dir);
            let checkout = root.clone().filter(|_| is_inside).map(Place::Checkout);
            self.queue.push_back((Place::Repository(dir, root), Way { is_held, ..way.clone() }));
            self.queue.extend(checkout.map(|place| (place, way)));
        }
    }

    /// The real path that the one-line file `name` in `dir` names, if something is there.
    fn pointed_at(&mut self, dir: &Path, name: impl AsRef<Path>, prefix: &[u8]) -> Option<PathBuf> {
        let file = self.resolve(dir, name)?;
        // Git ignores a larger one.
        let is_small = file.metadata.as_ref()?.len() <= MAX_POINTER;
        let (text, _) = is_small.then(|| self.read(&file, MAX_POINTER))??;
        let way = Way { lead: Some(file.path), is_new: false, ..self.way.clone() };
        let target = self.on(way, |walk| walk.resolve(dir, pointer(&text, prefix)?))?;
        // A `.git` that is a link is followed from its own directory.
        let link = target.links.iter().map(|(link, _)| link).find(|link| link.ends_with(".git"));
        link.cloned().or(target.metadata.map(|_| target.path))
    }

    /// Goes through `modules`. Git takes up a repository there even if no gitlink leads to it yet.
    pub(super) fn submodules(&mut self, dir: &Path, entries: &Listing, settings: &Settings) {
        let Some(top) = self.part(dir, entries, "modules").filter(|top| self.scope.touches(top))
        else {
            return;
        };
        self.modules.push((top.clone(), self.way.clone()));
        // A submodule's name can hold slashes, so its git directory lies at any depth.
        let mut pending = vec![top.clone()];
        while let Some(parent) = pending.pop() {
            let Some(entries) = self.list(&parent) else { continue };
            for dir in self.subdirectories(&parent, &entries, &top) {
                let name = dir.strip_prefix(&top).unwrap_or(Path::new(""));
                if !self.is_first("module", &dir, None) {
                    continue;
                }
                let Some(way) =
                    self.admit(&dir, &dir, 1).filter(|_| name.iter().count() <= MAX_DEPTH)
                else {
                    self.find(&dir, Fault::PlantedIn(top.clone(), SURPLUS));
                    continue;
                };
                // A command cannot add to the config's list, and so cannot change what is held.
                let is_listed = settings.submodules.contains(name);
                let is_whole = is_git_directory(&dir);
                if is_listed || is_whole || dir.join("config").is_file() {
                    let is_held = is_listed && self.holds(&dir);
                    let way = Way { is_held, lead: None, ..way };
                    self.queue.push_back((Place::Repository(dir.clone(), None), way));
                }
                let leads_on =
                    settings.submodules.iter().any(|it| it != name && it.starts_with(name));
                pending.extend((!is_whole || leads_on).then_some(dir));
            }
        }
    }

    /// Follows the index of the git directory `dir`, for its checkout at `root`.
    pub(super) fn gitlinks(
        &mut self,
        dir: &Path,
        entries: &Listing,
        root: &Path,
        id_length: usize,
    ) {
        let is_wanted = self.occasion != Occasion::Glance && entries.has("index");
        if !is_wanted || !self.scope.touches(root) && !self.scope.touches(dir) {
            return;
        }
        let Some(file) = self.follow(dir, "index").filter(Real::is_file) else { return };
        let cache = self.scope.in_state("git-indexes");
        let read = index::read(&file.path, id_length, cache.as_deref(), self.trusted_until);
        let Some(leads) = self.checked(&file.path, read) else { return };
        self.weigh(&file.path, (leads.gitlinks.len() + leads.trees.len()) / 32);
        let way = Way { lead: Some(file.path.clone()), is_new: false, ..self.way.clone() };
        let hidden = self.on(way, |walk| walk.checkouts_in(root, &leads.trees, &file.path));
        for path in leads.gitlinks.iter().chain(&hidden) {
            let written = root.join(path);
            let Some(way) = self.admit(&written, &file.path, 0) else { continue };
            if !way.is_new && !self.scope.touches(&written) {
                continue;
            }
            let Some(checkout) = self.on(way, |walk| walk.resolve(root, path)) else { continue };
            let dot_git = checkout.path.join(".git");
            if dot_git
                .symlink_metadata()
                .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
                || !checkout.is_dir()
            {
                self.has_empty_gitlink = true;
            } else if let Some(way) = self.admit(&checkout.path, &file.path, 1) {
                self.queue.push_back((Place::Checkout(checkout.path), way));
            } else {
                self.find(&dot_git, Fault::Planted(SURPLUS));
            }
        }
    }

    /// Follows a remote whose address, in the config `file`, is `path`. A push runs its hooks.
    pub(super) fn remote(&mut self, base: &Path, path: &Path, file: &Path) {
        if self.occasion != Occasion::Glance {
            // Git takes slashes off the end before it tries the suffix.
            let text = bytes_of(path);
            let end = text.iter().rposition(|&byte| byte != b'/').unwrap_or(0) + 1;
            for suffix in ["", ".git"] {
                self.enter(
                    base,
                    &path_of(&[&text[..end.min(text.len())], suffix.as_bytes()].concat()),
                    file,
                );
            }
        }
    }

    /// Follows the repositories whose objects this one borrows. A fetch runs git in each.
    pub(super) fn alternates(&mut self, common: &Path) {
        let Some(file) = self.resolve(common, "objects/info/alternates") else { return };
        let Some((text, _)) = self.read(&file, MAX_POINTER) else { return };
        self.guard(&file, true);
        for line in
            text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty() && line[0] != b'#')
        {
            let fault = Fault::Planted("it names a path in quotes, which provebox cannot follow");
            if line[0] == b'"' && self.is_planted(&file.path, mark(&[b"alternate", line]), fault) {
                return;
            }
            if self.occasion != Occasion::Glance {
                self.enter(
                    common,
                    &Path::new("objects").join(path_of(line)).join(".."),
                    &file.path,
                );
            }
        }
    }

    /// Enters the checkout or bare repository that the file `lead` names as `path`.
    fn enter(&mut self, base: &Path, path: &Path, lead: &Path) {
        let way =
            Way { lead: Some(lead.into()), is_held: false, is_new: false, ..self.way.clone() };
        let Some(real) = self.on(way, |walk| walk.resolve(base, path)) else { return };
        if real.is_per_process() {
            let fault = Fault::Planted("it led git to a path in /proc, which differs by process");
            self.is_planted(lead, mark(&[b"in proc", bytes_of(lead), bytes_of(path)]), fault);
        }
        // One outside the write grants is the user's, with whatever hooks it has.
        if !self.scope.covers(&real.path)
            || real.metadata.is_none()
            || !self.is_first("entered", &real.path, None)
        {
            return;
        }
        let Some(way) = self.admit(&real.path, lead, 1) else {
            return self.find(lead, Fault::Planted(SURPLUS));
        };
        // Git takes a file for a `.git` file, whatever its name.
        let (parent, name) =
            (real.path.parent().unwrap_or(base), real.path.file_name().unwrap_or_default());
        let named = real.is_file().then(|| self.pointed_at(parent, name, b"gitdir: "));
        let bare = named.flatten().or(Some(real.path.clone())).filter(|dir| is_git_directory(dir));
        self.queue.extend(real.is_dir().then(|| (Place::Checkout(real.path), way.clone())));
        self.queue.extend(bare.map(|dir| (Place::Repository(dir, None), way)));
    }
}
