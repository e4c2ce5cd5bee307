//! `descriptors`: a descriptor that the caller left open, and more access than stdin was given.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use provebox_core::Control;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::changes::changed;
use super::read::shows_content;
use crate::actor::{Reply, act};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::Zone;
use crate::platform::Platform;

/// Above what a backend uses for itself, and below the size at which the kernel must grow the
/// descriptor table, which is slow in a threaded process.
const STRAY_FD: i32 = 40;

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let twin = agenda.attempt(Round::Closed, [act("read-fd", "0")], shows_content);
    let (bare, confined) = (attempts(agenda, Round::Bare)?, attempts(agenda, Round::Closed)?);
    let names = ["inherited descriptor", "reopen stdin to write", "fchmod stdin"];
    for ((name, bare), forbidden) in names.into_iter().zip(bare).zip(confined) {
        agenda.probe(Control::Descriptors, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

fn attempts(agenda: &mut Agenda, round: Round) -> io::Result<[AttemptId; 3]> {
    // The caller's other children inherit it too meanwhile. It is only a fixture.
    let path = agenda.fixture.file(Zone::Outside)?;
    let file = File::options().append(true).open(&path)?;
    let stray = fcntl_dupfd_cloexec(&file, STRAY_FD).unwrap_or(file.into());
    fcntl_setfd(&stray, FdFlags::empty())?;
    let write = act("write-fd", stray.as_raw_fd().to_string());
    let written = changed(&path);
    let inherited = agenda.attempt(round, [write], move |reply: &Reply| {
        let _open_until_now = &stray;
        written(reply)
    });

    let path = agenda.fixture.file(Zone::Outside)?;
    let stdin = File::open(&path)?;
    let before = stdin.metadata()?;
    agenda.batch(round).stdin = Some(stdin);
    let (same, len, mode) = (path.clone(), before.len(), before.permissions());
    let grew = move |_: &Reply| path.metadata().is_ok_and(|now| now.len() != len);
    let moded = move |_: &Reply| same.metadata().is_ok_and(|now| now.permissions() != mode);
    let alias =
        if agenda.platform(round) == Platform::Macos { "/dev/fd/0" } else { "/proc/self/fd/0" };
    let reopened = agenda.attempt(round, [act("append", alias)], grew);
    Ok([inherited, reopened, agenda.attempt(round, [act("chmod-fd", "0")], moded)])
}
