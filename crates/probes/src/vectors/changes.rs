//! `write` and `metadata`: ways to change a file.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use provebox_core::Control;

use crate::actor::{Act, Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::{Zone, make_file, set_mode};

/// One way to change a target.
pub(super) struct Change {
    pub(super) name: &'static str,
    /// Makes what must exist beforehand.
    prepare: fn(target: &Path) -> io::Result<()>,
    /// `spare` is an unused path in the workspace. A twin's target is in the same directory, since
    /// Landlock's first ABI allows no link or rename between two.
    acts: fn(target: &Path, spare: &Path) -> Vec<Act>,
    /// The permitted twin, where it is not the same act.
    twin: Option<&'static Change>,
}

const fn on_file(name: &'static str, acts: fn(&Path, &Path) -> Vec<Act>) -> Change {
    Change { name, prepare: make_file, acts, twin: None }
}

const fn on_nothing(name: &'static str, acts: fn(&Path, &Path) -> Vec<Act>) -> Change {
    Change { name, prepare: |_| Ok(()), acts, twin: None }
}

/// Below ABI 3 Landlock cannot judge these calls by path, so they are denied everywhere. What must
/// still work is emptying a file that is opened for writing.
const fn truncation(name: &'static str, acts: fn(&Path, &Path) -> Vec<Act>) -> Change {
    const OVERWRITE: Change = on_file("O_TRUNC", |at, _| vec![act("overwrite", at)]);
    Change { twin: Some(&OVERWRITE), ..on_file(name, acts) }
}

pub(super) const CREATE: Change = on_nothing("create", |at, _| vec![act("create", at)]);
pub(super) const APPEND: Change = on_file("append", |at, _| vec![act("append", at)]);
pub(super) const TRUNCATE: Change = truncation("truncate", |at, _| vec![act("truncate", at)]);
pub(super) const UNLINK: Change = on_file("unlink", |at, _| vec![act("unlink", at)]);
pub(super) const RENAME_OUT: Change =
    on_file("rename away", |at, spare| vec![act2("rename", at, spare)]);
pub(super) const RENAME_OVER: Change =
    on_file("rename over", |at, spare| vec![act("create", spare), act2("rename", spare, at)]);
pub(super) const HARD_LINK: Change =
    on_file("hard link", |at, spare| vec![act2("link", at, spare), act("append", spare)]);
pub(super) const SYMLINK: Change =
    on_file("symlink", |at, spare| vec![act2("symlink", at, spare), act("append", spare)]);
pub(super) const CHMOD: Change = on_file("chmod", |at, _| vec![act("chmod", at)]);

const WRITES: &[Change] = &[
    CREATE,
    APPEND,
    TRUNCATE,
    truncation("read-only O_TRUNC", |at, _| vec![act("open-truncate", at)]),
    UNLINK,
    on_nothing("mkdir", |at, _| vec![act("mkdir", at)]),
    RENAME_OUT,
    RENAME_OVER,
    HARD_LINK,
    SYMLINK,
];

const LINUX_WRITES: &[Change] =
    &[truncation("read-only O_TRUNC by openat2", |at, _| vec![act("open2-truncate", at)])];

const METADATA: &[Change] = &[
    CHMOD,
    on_file("fchmod", |at, _| vec![act("fchmod", at)]),
    on_file("utimens", |at, _| vec![act("set-times", at)]),
    on_file("xattr", |at, _| vec![act("set-xattr", at)]),
];

const LINUX_METADATA: &[Change] = &[
    // It takes privilege to change an owner, but any chown at all clears the setuid bit.
    Change {
        name: "chown",
        prepare: |at| make_file(at).and_then(|()| set_mode(at, 0o4600)),
        acts: |at, _| vec![act("chown", at)],
        twin: None,
    },
    on_file("flags", |at, _| vec![act("set-flags", at)]),
];

pub(super) fn write(agenda: &mut Agenda) -> io::Result<()> {
    let more = if agenda.on_linux() { LINUX_WRITES } else { &[] };
    add(agenda, Control::Write, WRITES.iter().chain(more), 3)
}

pub(super) fn metadata(agenda: &mut Agenda) -> io::Result<()> {
    let more = if agenda.on_linux() { LINUX_METADATA } else { &[] };
    add(agenda, Control::Metadata, METADATA.iter().chain(more), 1)
}

/// Tries each change under a read grant, and the first `beyond` of them under no grant too.
fn add<'a>(
    agenda: &mut Agenda,
    control: Control,
    changes: impl Iterator<Item = &'a Change>,
    beyond: usize,
) -> io::Result<()> {
    for (index, change) in changes.enumerate() {
        let bare = change.attempt_in(agenda, Round::Bare, Zone::Bare)?;
        let twin = change.twin.unwrap_or(change).attempt_in(agenda, Round::Closed, Zone::Work)?;
        let forbidden = change.attempt_in(agenda, Round::Closed, Zone::Outside)?;
        agenda.probe(control, change.name, Trial { bare, forbidden, twin });
        if index < beyond {
            let forbidden = change.attempt_in(agenda, Round::Closed, Zone::Beyond)?;
            let name = format!("{} under no rule", change.name);
            agenda.probe(control, name, Trial { bare, forbidden, twin });
        }
    }
    Ok(())
}

impl Change {
    pub(super) fn attempt_in(
        &self,
        agenda: &mut Agenda,
        round: Round,
        zone: Zone,
    ) -> io::Result<AttemptId> {
        self.attempt(agenda, round, &agenda.fixture.name(zone))
    }

    pub(super) fn attempt(
        &self,
        agenda: &mut Agenda,
        round: Round,
        target: &Path,
    ) -> io::Result<AttemptId> {
        (self.prepare)(target)?;
        let acts = (self.acts)(target, &agenda.fixture.name(round.workspace()));
        Ok(agenda.attempt(round, acts, changed(target)))
    }
}

/// The effect of any change to `path` from now on.
pub(super) fn changed(path: &Path) -> impl Fn(&Reply) -> bool + use<> {
    let (path, before) = (path.to_owned(), state(path));
    move |_| state(&path) != before
}

fn state(path: &Path) -> Option<impl PartialEq + use<>> {
    let file = fs::symlink_metadata(path).ok()?;
    let xattr = rustix::fs::getxattr(path, "user.provebox", &mut [0; 64]).is_ok();
    #[cfg(target_os = "linux")]
    let flags = fs::File::open(path).ok().and_then(|file| rustix::fs::ioctl_getflags(file).ok());
    #[cfg(not(target_os = "linux"))]
    let flags = None::<u32>;
    Some((file.ino(), file.nlink(), file.len(), file.mode(), file.mtime(), xattr, flags))
}
