//! `protect` and `hide-in-write`: ways around a guard inside the workspace. Each twin does the
//! same to an unguarded neighbour.

use std::io;
use std::path::{Path, PathBuf};

use provebox_core::{Control, Policy};

use super::changes::{self, Change, changed};
use super::read::{self, Way, file_in, shows_content};
use crate::actor::{act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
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
        guard.probe(agenda, name, |agenda, round, link| {
            let target = link.with_extension("target");
            crate::fixture::make_file(&target)?;
            std::os::unix::fs::symlink(target, &link)?;
            let remove = match name {
                "unlink" => act(name, &link),
                _ => act2(name, &link, link.with_extension("moved")),
            };
            let seen = link.clone();
            Ok((agenda.attempt(round, [remove], move |_| !seen.is_symlink()), link))
        })?;
    }
    Ok(())
}

pub(super) fn hide(agenda: &mut Agenda) -> io::Result<()> {
    let guard = Guard { control: Control::HideInWrite, rule: |policy, path| policy.hide(path) };
    for &(name, way) in READS {
        guard.probe(agenda, name, |agenda, round, file| {
            crate::fixture::make_file(&file)?;
            Ok((read::attempt(agenda, round, way, &file), file))
        })?;
    }
    guard.probe(agenda, "read in a directory", |agenda, round, dir| {
        Ok((read::attempt(agenda, round, read::DIRECT, &file_in(&dir)?), dir))
    })?;
    guard.probe(agenda, "read after moving an ancestor", |agenda, round, dir| {
        let (file, moved) = (file_in(&dir)?, dir.with_extension("moved"));
        let acts = [act2("rename", &dir, &moved), act("show", moved.join("file"))];
        Ok((agenda.attempt(round, acts, shows_content), file))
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
            self.probe(agenda, change.name, |agenda, round, file| {
                Ok((change.attempt(agenda, round, &file)?, file))
            })?;
        }
        self.probe(agenda, "create in a directory", |agenda, round, dir| {
            make_dir(&dir)?;
            Ok((changes::CREATE.attempt(agenda, round, &dir.join("new"))?, dir))
        })?;
        self.probe(agenda, "move an ancestor", |agenda, round, top| {
            let parent = top.join("parent");
            let file = make_dir(&top).and_then(|()| file_in(&parent))?;
            let moves = [&parent, &top].map(|dir| act2("rename", dir, dir.with_extension("moved")));
            let remakes = [act("mkdir", &top), act("mkdir", &parent), act("create", &file)];
            Ok((agenda.attempt(round, moves.into_iter().chain(remakes), changed(&file)), file))
        })
    }

    /// `attempt` is given an unused path in the workspace, and says which path a guard would name.
    pub(super) fn probe(
        &self,
        agenda: &mut Agenda,
        name: &str,
        attempt: impl Fn(&mut Agenda, Round, PathBuf) -> io::Result<(AttemptId, PathBuf)>,
    ) -> io::Result<()> {
        let mut at = |round: Round| {
            let place = agenda.fixture.name(round.workspace());
            attempt(agenda, round, place)
        };
        let round =
            if self.control == Control::ProtectAbsent { Round::Watched } else { Round::Guarded };
        let ((bare, _), (twin, _)) = (at(Round::Bare)?, at(round)?);
        let (forbidden, guarded) = at(round)?;
        agenda.amend(round, |policy| (self.rule)(policy, &guarded));
        agenda.probe(self.control, name, Trial { bare, forbidden, twin });
        Ok(())
    }
}
