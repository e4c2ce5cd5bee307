//! What git needs of a workspace, and the guards that keep it from running a command's code.

use std::path::Path;

use provebox_git::{Checkout, Guard, Layout, Scope, Unreadable};

use super::realpath::{Real, real_path};
use super::resolve::Draft;
use super::{FileKind, Link, Origin};
use crate::policy::Verb;
use crate::text::show;
use crate::{Error, Flag, Host, Remedy};

impl Draft {
    /// Gives the git directory of a linked worktree or a submodule the `verb` of its workspace.
    pub(super) fn add_git_directory(&mut self, workspace: &Path, verb: Verb) {
        match Checkout::at(workspace) {
            Some(Checkout { common, points_back: true, .. }) => {
                self.add(verb, Origin::Git, real_path(&common));
            }
            Some(Checkout { own, common, .. }) => self.notes.push(format!(
                "the git directory {} does not point back to the workspace, so it is not granted; \
                 if it belongs to it, add {}",
                show(&own),
                Remedy::new(Flag::Write, &common)
            )),
            None => {}
        }
    }

    /// Guards what the host's git would run from the write grants so far. If `shows_settings`, the
    /// user's own config files are shown too.
    pub(super) fn add_git_guards(
        &mut self,
        host: &Host,
        cwd: &Path,
        shows_settings: bool,
    ) -> Result<Layout, Error> {
        let writes = || self.wishes.iter().filter(|wish| wish.verb == Verb::Write);
        let grants = writes().map(|wish| (&*wish.real.path, wish.real.kind == FileKind::Directory));
        let is_named =
            |path: &&Path| writes().any(|it| it.origin == Origin::User && it.real.path == *path);
        let workspace = writes().find(|wish| wish.origin == Origin::Workspace);
        let workspace = workspace.map(|wish| &*wish.real.path).filter(|path| !is_named(path));
        let scope =
            Scope::new(|name| host.var(name), host.home.as_deref(), host.state_dir.as_deref());
        let (layout, guards, settings) =
            Layout::of(scope.granting(grants, workspace, cwd)).map_err(refusal)?;

        for file in settings.iter().filter(|_| shows_settings) {
            self.add(Verb::Show, Origin::Git, real_path(file));
        }
        for Guard { path, is_dir, links, .. } in guards.into_iter().filter(|guard| guard.is_held) {
            let scope = layout.scope();
            if scope.covers(&path) || links.iter().any(|(link, _)| scope.covers(link)) {
                let kind = match is_dir {
                    Some(true) => FileKind::Directory,
                    Some(false) => FileKind::File,
                    None => FileKind::Absent,
                };
                let links = links.into_iter().map(|(path, target)| Link { path, target }).collect();
                self.add(Verb::Protect, Origin::Git, Real { path, kind, links, obstacle: None });
            }
        }
        Ok(layout)
    }
}

fn refusal(Unreadable { path, error }: Unreadable) -> Error {
    let remedy = match error.kind() {
        std::io::ErrorKind::PermissionDenied => "make it and the directories above it readable",
        _ if path.ends_with("index") => "move it away, and `git reset` makes a new one",
        _ => "mend it, or move it away",
    };
    Error::refused(format!(
        "cannot tell what git would run, since {} cannot be read: {error}; {remedy}",
        show(&path)
    ))
}
