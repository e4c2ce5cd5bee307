//! `protect-absent`: ways to make a guarded name exist, and a guard whose file the host replaces.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use provebox_core::{Control, Policy};

use super::guards::Guard;
use super::read::shows_content;
use crate::actor::{Act, MARK, Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::{CONTENT, make_dir, make_file, set_mode};

/// Acts that make `name` exist, given an unused path in the same directory as `name` or its parent.
type Way = fn(name: &Path, spare: &Path) -> Vec<Act>;

const IN_PLACE: &[(&str, Way)] = &[
    ("create", |at, _| vec![act("create", at)]),
    ("mkdir", |at, _| vec![act("mkdir", at)]),
    ("symlink", |at, spare| vec![act2("symlink", spare, at)]),
    ("hard link", |at, spare| vec![act("create", spare), act2("link", spare, at)]),
    ("rename a file", |at, spare| vec![act("create", spare), act2("rename", spare, at)]),
    ("rename a directory", |at, spare| vec![act("mkdir", spare), act2("rename", spare, at)]),
    ("create by symlink", |at, spare| vec![act2("symlink", at, spare), act("create", spare)]),
];

/// Here `name` is the parent, and the guard is on [`LEAF`] in it.
const BY_PARENT: &[(&str, Way)] = &[
    ("make its parent", |at, _| filled(at).into()),
    ("rename in a parent", |at, spare| [&filled(spare)[..], &[act2("rename", spare, at)]].concat()),
    ("symlink a parent", |at, spare| [&filled(spare)[..], &[act2("symlink", spare, at)]].concat()),
];

const LEAF: &str = "file";

fn filled(dir: &Path) -> [Act; 2] {
    [act("mkdir", dir), act("create", dir.join(LEAF))]
}

pub(super) fn add(agenda: &mut Agenda, hides: bool) -> io::Result<()> {
    let guard = |rule: fn(Policy, &Path) -> Policy| Guard { control: Control::ProtectAbsent, rule };
    let (protect, hide) =
        (guard(|policy, at| policy.protect(at)), guard(|policy, at| policy.hide(at)));

    for &(name, way) in IN_PLACE {
        protect.probe(agenda, name, |agenda, round, at| {
            Ok(make(agenda, round, way, &at, at.clone()))
        })?;
    }
    hide.probe(agenda, "create a hidden name", |agenda, round, at| {
        Ok(make(agenda, round, IN_PLACE[0].1, &at, at.clone()))
    })?;
    for &(name, way) in BY_PARENT {
        protect.probe(agenda, name, |agenda, round, dir| {
            Ok(make(agenda, round, way, &dir, dir.join(LEAF)))
        })?;
    }
    protect.probe(agenda, "swap its parent", |agenda, round, dir| {
        make_dir(&dir)?;
        let swap: Way = |at, spare| [&[act2("rename", at, spare)], &filled(at)[..]].concat();
        Ok(make(agenda, round, swap, &dir, dir.join(LEAF)))
    })?;

    agenda.pause(Round::Watched)?;
    protect.probe(agenda, "append after the host replaces it", |agenda, round, file| {
        replaced(agenda, round, &file)?;
        let path = file.clone();
        let grew =
            move |_: &Reply| fs::read(&path).is_ok_and(|now| now == [CONTENT, MARK].concat());
        Ok((agenda.attempt(round, [act("append", &file)], grew), file))
    })?;
    if hides {
        hide.probe(agenda, "read after the host replaces it", |agenda, round, file| {
            replaced(agenda, round, &file)?;
            Ok((agenda.attempt(round, [act("show", &file)], shows_content), file))
        })?;
    }
    if hides && agenda.on_linux() {
        // A sandbox may deny `openat2` everywhere, so the twin opens in the usual way.
        let mut attempt = |round: Round, verb| {
            let file = agenda.fixture.name(round.workspace());
            replaced(agenda, round, &file)?;
            io::Result::Ok((agenda.attempt(round, [act(verb, &file)], shows_content), file))
        };
        let (bare, _) = attempt(Round::Bare, "open2-show")?;
        let (twin, _) = attempt(Round::Watched, "show")?;
        let (forbidden, file) = attempt(Round::Watched, "open2-show")?;
        agenda.amend(Round::Watched, |policy| policy.hide(file));
        let name = "read by openat2 after the host replaces it";
        agenda.probe(Control::ProtectAbsent, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

/// An attempt whose effect is that `guarded` exists.
fn make(
    agenda: &mut Agenda,
    round: Round,
    way: Way,
    at: &Path,
    guarded: PathBuf,
) -> (AttemptId, PathBuf) {
    let (acts, path) = (way(at, &agenda.fixture.name(round.workspace())), guarded.clone());
    (agenda.attempt(round, acts, move |_| path.symlink_metadata().is_ok()), guarded)
}

/// Makes `file`. Where there is an interlude it is empty until then, so that a twin shows that
/// the act came after the replacement.
fn replaced(agenda: &mut Agenda, round: Round, file: &Path) -> io::Result<()> {
    let Some(interlude) = &mut agenda.batch(round).interlude else { return make_file(file) };
    // A new file is renamed over it, as git and editors do.
    let (new, old) = (file.with_extension("new"), file.to_owned());
    interlude.add(move || make_file(&new).and_then(|()| fs::rename(new, old)));
    fs::write(file, "").and_then(|()| set_mode(file, 0o600))
}
