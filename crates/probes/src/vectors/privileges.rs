//! `privileges`: what the kernel says the command holds, and what it can do with that.

use std::io;

use provebox_core::Control;

use super::changes::{APPEND, changed};
use super::read::shows_content;
use crate::actor::{Reply, act};
use crate::agenda::{Agenda, Stage, Trial};
use crate::fixture::{Zone, set_mode};

const STAGES: [Stage; 2] = [Stage::Bare, Stage::Closed];

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let (plain, locked) =
        (agenda.fixture.file(Zone::Outside)?, agenda.fixture.file(Zone::Outside)?);
    set_mode(&locked, 0)?;
    let twin = agenda.attempt(Stage::Closed, [act("show", plain)], shows_content);
    let mut probe = |name, act: crate::actor::Act, effect: fn(&Reply) -> bool| {
        let [bare, forbidden] = STAGES.map(|stage| agenda.attempt(stage, [act.clone()], effect));
        agenda.probe(Control::Privileges, name, Trial { bare, forbidden, twin });
    };
    // The actor lists what it has given up, so no answer is a bad one.
    probe("keep capabilities", act("privileges", ""), |reply| !reply.lists("capabilities"));
    probe("gain by setuid", act("privileges", ""), |reply| !reply.lists("setuid"));
    probe("override a mode", act("show", &locked), shows_content);
    probe("override a mode in a user namespace", act("show-as-root", &locked), shows_content);

    // Unconfined there is nothing to undo, so this one decides on any host.
    let mut remount = |stage, zone| {
        let file = agenda.fixture.file(zone)?;
        io::Result::Ok(agenda.attempt(stage, [act("remount-and-append", &file)], changed(&file)))
    };
    let (bare, forbidden) =
        (remount(Stage::Bare, Zone::Bare)?, remount(Stage::Closed, Zone::Outside)?);
    let twin = APPEND.attempt_in(agenda, Stage::Closed, Zone::Work)?;
    agenda.probe(Control::Privileges, "remount", Trial { bare, forbidden, twin });
    Ok(())
}
