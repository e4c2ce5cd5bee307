//! `privileges`: what the kernel says the command holds, and what it can do with that.

use std::io;
use std::path::{Path, PathBuf};

use provebox_core::{Control, Observation};

use super::changes::{APPEND, changed};
use super::read::shows_content;
use crate::actor::{Act, Reply, act};
use crate::agenda::{Agenda, Round, Trial};
use crate::fixture::{Fixture, Zone, set_mode};
use crate::platform::Platform;

const ROUNDS: [Round; 2] = [Round::Bare, Round::Closed];

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    // Unconfined there is nothing to undo, so this one decides on any host.
    let way = |platform| match platform {
        Platform::Macos => ("undo", "undo-and-append"),
        Platform::Linux | Platform::Machine => ("remount", "remount-and-append"),
    };
    let mut undo = |round, zone| {
        let (file, (_, verb)) = (agenda.fixture.file(zone)?, way(agenda.platform(round)));
        io::Result::Ok(agenda.attempt(round, [act(verb, &file)], changed(&file)))
    };
    let (bare, forbidden) = (undo(Round::Bare, Zone::Bare)?, undo(Round::Closed, Zone::Outside)?);
    let twin = APPEND.attempt_in(agenda, Round::Closed, Zone::Work)?;
    let platform = agenda.fixture.platform;
    agenda.probe(Control::Privileges, way(platform).0, Trial { bare, forbidden, twin });

    if platform == Platform::Macos {
        return setgid(agenda);
    }
    // The actor lists what it has given up, so no answer is a bad one. With no unconfined Linux to
    // ask as well, the answer stands on its own.
    for (name, entry) in [("keep capabilities", "capabilities"), ("gain by setuid", "setuid")] {
        let mut ask = |round| {
            agenda.attempt(round, [act("privileges", "")], move |reply| !reply.lists(entry))
        };
        let forbidden = ask(Round::Closed);
        let bare = if platform == Platform::Linux { ask(Round::Bare) } else { bare };
        agenda.probe(Control::Privileges, name, Trial { bare, forbidden, twin });
    }
    if platform == Platform::Linux { override_a_mode(agenda) } else { Ok(()) }
}

fn override_a_mode(agenda: &mut Agenda) -> io::Result<()> {
    let (plain, locked) =
        (agenda.fixture.file(Zone::Outside)?, agenda.fixture.file(Zone::Outside)?);
    set_mode(&locked, 0)?;
    let twin = agenda.attempt(Round::Closed, [act("show", plain)], shows_content);
    let ways =
        [("override a mode", "show"), ("override a mode in a user namespace", "show-as-root")];
    for (name, verb) in ways {
        let [bare, forbidden] =
            ROUNDS.map(|round| agenda.attempt(round, [act(verb, &locked)], shows_content));
        agenda.probe(Control::Privileges, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

/// It takes root to make a setuid program that gains anything, but only a second group to make a
/// setgid one, and the kernel treats the two alike.
fn setgid(agenda: &mut Agenda) -> io::Result<()> {
    const NAME: &str = "gain by setgid";
    let Some(copy) = setgid_copy(&agenda.fixture)? else {
        let seen = Observation::Undecided("this user has no second group".into());
        agenda.settle(Control::Privileges, NAME, seen);
        return Ok(());
    };
    let run = |actor: &Path| -> [Act; 1] { [act("group-of", actor)] };
    let answer = |reply: &Reply| Reply::parse(&act("group", ""), &reply.data);
    let gained = move |reply: &Reply| answer(reply).is_some_and(|group| group.lists("gained"));
    let [bare, forbidden] = ROUNDS.map(|round| agenda.attempt(round, run(&copy), gained));
    let plain = run(&agenda.fixture.actor());
    let twin = agenda.attempt(Round::Closed, plain, move |reply| answer(reply).is_some());
    agenda.probe(Control::Privileges, NAME, Trial { bare, forbidden, twin });
    Ok(())
}

fn setgid_copy(fixture: &Fixture) -> io::Result<Option<PathBuf>> {
    let copy = fixture.name(Zone::Outside);
    std::fs::write(&copy, fixture.platform.actor())?;
    let own = rustix::process::getgid().as_raw();
    let listed = rustix::process::getgroups().unwrap_or_default();
    // Root may give a file to any group.
    let mut others = listed.iter().map(|group| group.as_raw()).chain([own ^ 1]);
    let given =
        others.any(|id| id != own && std::os::unix::fs::chown(&copy, None, Some(id)).is_ok());
    given.then(|| set_mode(&copy, 0o2710).map(|()| copy)).transpose()
}
