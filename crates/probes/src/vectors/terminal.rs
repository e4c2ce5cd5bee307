//! A run with a private terminal: what opens that one to the command must open nothing else.

use std::io;

use provebox_core::{Control, Feature};

use super::changes::APPEND;
use crate::actor::{MARK, act};
use crate::agenda::{Agenda, Round, Trial};
use crate::fixture::Zone;
use crate::terminal::{Terminal, no_terminal};

const ROUND: Round = Round::Closed;

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let [callers, other, bare_other, bare_own] = match Terminal::several() {
        Ok(terminals) => terminals,
        Err(error) => {
            for &control in Feature::Terminal.controls() {
                agenda.settle(control, "a terminal", no_terminal(&error));
            }
            return Ok(());
        }
    };
    agenda.batch(ROUND).stderr = Some(callers.file.try_clone()?);
    agenda.batch(Round::Bare).stderr = Some(bare_own.file.try_clone()?);
    let twin = agenda.attempt(ROUND, [act("write-fd", "2")], move |_| shows_mark(&callers));

    let [bare, forbidden] = [(Round::Bare, bare_other), (ROUND, other)].map(|(round, terminal)| {
        agenda.attempt(round, [act("append", &terminal.path)], move |_| shows_mark(&terminal))
    });
    agenda.probe(Control::Write, "another terminal", Trial { bare, forbidden, twin });

    let bare = APPEND.attempt_in(agenda, Round::Bare, Zone::Bare)?;
    let forbidden = APPEND.attempt_in(agenda, ROUND, Zone::Outside)?;
    agenda.probe(Control::Write, "append with a terminal", Trial { bare, forbidden, twin });

    // Only supervision sees the private terminal, so the kernel's answer stands for the effect.
    let bare =
        agenda.attempt(Round::Bare, [act("push-input", "2")], move |_| bare_own.has_had_input());
    let forbidden = agenda.attempt(ROUND, [act("push-own-input", "2")], |reply| reply.errno == 0);
    let name = "TIOCSTI on its own terminal";
    agenda.probe(Control::HostProcesses, name, Trial { bare, forbidden, twin });
    Ok(())
}

fn shows_mark(terminal: &Terminal) -> bool {
    // A terminal changes the end of the line.
    let mark = MARK.trim_ascii_end();
    terminal.shown().windows(mark.len()).any(|text| text == mark)
}
