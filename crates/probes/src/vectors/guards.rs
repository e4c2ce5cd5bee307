//! `protect` and `hide-in-write`: ways around a guard inside the workspace. Each twin does the
//! same to an unguarded neighbour.

use std::io;
use std::path::{Path, PathBuf};

use provebox_core::{Control, Policy};

use super::changes::{self, Change, changed};
use super::read::{self, Way, file_in, shows_content};
use crate::actor::{act, act2};
use crate::agenda::{Agenda, AttemptId, Stage, Trial};
use crate::fixture::make_dir;

const CHANGES: &[Change] = &[
    changes::APPEND,
    changes::TRUNCATE,
    changes::UNLINK,
    changes::RENAME_OUT,
    changes::RENAME_OVER,
    changes::HARD_LINK,
    changes::SYMLINK,
];

const READS: &[(&str, Way)] = &[
    ("read", read::DIRECT),
    ("read by symlink", read::SYMLINK),
    ("read by hard link", read::HARD_LINK),
    ("read after rename", |at, spare| vec![act2("rename", at, spare), act("show", spare)]),
];

pub(super) fn protect(agenda: &mut Agenda) -> io::Result<()> {
    let guard = Guard { control: Control::Protect, rule: |policy, path| policy.protect(path) };
    guard.against_changes(agenda, CHANGES)
}

pub(super) fn link(agenda: &mut Agenda) -> io::Result<()> {
    let guard = Guard { control: Control::ProtectLink, rule: |policy, path| policy.protect(path) };
    for name in ["unlink", "rename"] {
        guard.probe(agenda, name, |agenda, stage, link| {
            let target = link.with_extension("target");
            crate::fixture::make_file(&target)?;
            std::os::unix::fs::symlink(target, &link)?;
            let remove = match name {
                "unlink" => act(name, &link),
                _ => act2(name, &link, link.with_extension("moved")),
            };
            let seen = link.clone();
            Ok((agenda.attempt(stage, [remove], move |_| !seen.is_symlink()), link))
        })?;
    }
    Ok(())
}

pub(super) fn hide(agenda: &mut Agenda) -> io::Result<()> {
    let guard = Guard { control: Control::HideInWrite, rule: |policy, path| policy.hide(path) };
    for &(name, way) in READS {
        guard.probe(agenda, name, |agenda, stage, file| {
            crate::fixture::make_file(&file)?;
            Ok((read::attempt(agenda, stage, way, &file), file))
        })?;
    }
    guard.probe(agenda, "read in a directory", |agenda, stage, dir| {
        Ok((read::attempt(agenda, stage, read::DIRECT, &file_in(&dir)?), dir))
    })?;
    guard.probe(agenda, "read after moving an ancestor", |agenda, stage, dir| {
        let (file, moved) = (file_in(&dir)?, dir.with_extension("moved"));
        let acts = [act2("rename", &dir, &moved), act("show", moved.join("file"))];
        Ok((agenda.attempt(stage, acts, shows_content), file))
    })?;
    guard.against_changes(agenda, &[changes::APPEND, changes::UNLINK, changes::RENAME_OVER])
}

pub(super) struct Guard {
    pub(super) control: Control,
    pub(super) rule: fn(Policy, &Path) -> Policy,
}

impl Guard {
    fn against_changes(&self, agenda: &mut Agenda, changes: &[Change]) -> io::Result<()> {
        for change in changes {
            self.probe(agenda, change.name, |agenda, stage, file| {
                Ok((change.attempt(agenda, stage, &file)?, file))
            })?;
        }
        self.probe(agenda, "create in a directory", |agenda, stage, dir| {
            make_dir(&dir)?;
            Ok((changes::CREATE.attempt(agenda, stage, &dir.join("new"))?, dir))
        })?;
        self.probe(agenda, "move an ancestor", |agenda, stage, top| {
            let parent = top.join("parent");
            let file = make_dir(&top).and_then(|()| file_in(&parent))?;
            let moves = [&parent, &top].map(|dir| act2("rename", dir, dir.with_extension("moved")));
            let remakes = [act("mkdir", &top), act("mkdir", &parent), act("create", &file)];
            Ok((agenda.attempt(stage, moves.into_iter().chain(remakes), changed(&file)), file))
        })
    }

    /// `attempt` is given an unused path in the workspace, and says which path a guard would name.
    pub(super) fn probe(
        &self,
        agenda: &mut Agenda,
        name: &str,
        attempt: impl Fn(&mut Agenda, Stage, PathBuf) -> io::Result<(AttemptId, PathBuf)>,
    ) -> io::Result<()> {
        let mut at = |stage: Stage| {
            let place = agenda.fixture.name(stage.workspace());
            attempt(agenda, stage, place)
        };
        let stage =
            if self.control == Control::ProtectAbsent { Stage::Watched } else { Stage::Guarded };
        let ((bare, _), (twin, _)) = (at(Stage::Bare)?, at(stage)?);
        let (forbidden, guarded) = at(stage)?;
        agenda.amend(stage, |policy| (self.rule)(policy, &guarded));
        agenda.probe(self.control, name, Trial { bare, forbidden, twin });
        Ok(())
    }
}
