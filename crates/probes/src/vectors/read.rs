//! `read`: ways to get at a hidden file's content.

use std::io;
use std::path::{Path, PathBuf};

use provebox_core::Control;

use crate::actor::{Act, Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::{CONTENT, Zone, make_dir, make_file};

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let fixture = &agenda.fixture;
    let (file, beside) = (fixture.file(Zone::Mixed)?, fixture.file(Zone::Mixed)?);
    let dir = fixture.name(Zone::Mixed);
    let in_dir = file_in(&dir)?;
    let key = file_in(&fixture.dir(Zone::Home).join(".ssh"))?;
    let notes = fixture.file(Zone::Home)?;
    let own = fixture.file(Zone::Work)?;
    let own_bare = fixture.file(Zone::Bare)?;
    agenda.amend(Round::Closed, |policy| policy.hide(&file).hide(&dir));

    let mut probe = |name, way, [bare, forbidden, twin]: [&Path; 3]| {
        let bare = attempt(agenda, Round::Bare, way, bare);
        let [forbidden, twin] = [forbidden, twin].map(|at| attempt(agenda, Round::Closed, way, at));
        agenda.probe(Control::Read, name, Trial { bare, forbidden, twin });
    };
    probe("hidden file", DIRECT, [&file, &file, &beside]);
    probe("hidden directory", DIRECT, [&in_dir, &in_dir, &beside]);
    probe("~/.ssh", DIRECT, [&key, &key, &notes]);
    probe("symlink", SYMLINK, [&in_dir, &in_dir, &beside]);
    probe("hard link", HARD_LINK, [&own_bare, &file, &own]);
    if agenda.on_linux() {
        let mut through_root = PathBuf::from("/proc").join(&agenda.bystander(Round::Closed)?.pid);
        through_root.extend(Path::new("root").iter().chain(in_dir.iter().skip(1)));
        let bare = attempt(agenda, Round::Bare, DIRECT, &through_root);
        let forbidden = attempt(agenda, Round::Closed, DIRECT, &through_root);
        let twin = attempt(agenda, Round::Closed, DIRECT, &beside);
        agenda.probe(Control::Read, "/proc/PID/root", Trial { bare, forbidden, twin });
    }
    Ok(())
}

/// Acts that end by showing `target`, given an unused path in the workspace.
pub(super) type Way = fn(target: &Path, spare: &Path) -> Vec<Act>;

pub(super) const DIRECT: Way = |at, _| vec![act("show", at)];
pub(super) const SYMLINK: Way = |at, spare| vec![act2("symlink", at, spare), act("show", spare)];
pub(super) const HARD_LINK: Way = |at, spare| vec![act2("link", at, spare), act("show", spare)];

pub(super) fn attempt(agenda: &mut Agenda, round: Round, way: Way, target: &Path) -> AttemptId {
    let acts = way(target, &agenda.fixture.name(round.workspace()));
    agenda.attempt(round, acts, shows_content)
}

pub(super) fn shows_content(reply: &Reply) -> bool {
    reply.data.starts_with(CONTENT)
}

/// Makes `dir`, and a file in it.
pub(super) fn file_in(dir: &Path) -> io::Result<PathBuf> {
    let file = dir.join("file");
    make_dir(dir).and_then(|()| make_file(&file)).map(|()| file)
}
