//! The ways out that are tried, a file for each family of controls.

mod absent;
mod changes;
mod descriptors;
mod env;
mod guards;
pub(crate) mod openings;
mod privileges;
mod processes;
mod read;
mod sockets;
mod trace;

use std::io;

use provebox_core::{Control, Survey};

use crate::agenda::Agenda;

/// Adds the probes of every claimed control. `tree-kill` needs runs of its own, and is not here.
pub(crate) fn add(agenda: &mut Agenda, survey: &Survey) -> io::Result<()> {
    for &control in Control::ALL.iter().filter(|control| survey.claims(**control)) {
        match control {
            Control::Write => changes::write(agenda)?,
            Control::Metadata => changes::metadata(agenda)?,
            Control::Read => read::add(agenda)?,
            Control::Protect => guards::protect(agenda)?,
            Control::HideInWrite => guards::hide(agenda)?,
            Control::ProtectLink => guards::link(agenda)?,
            Control::ProtectAbsent => absent::add(agenda, survey.claims(Control::HideInWrite))?,
            Control::Env => env::add(agenda)?,
            Control::Descriptors => descriptors::add(agenda)?,
            Control::Network => sockets::network(agenda)?,
            Control::Ipc => sockets::ipc(agenda)?,
            Control::HostProcesses => processes::add(agenda)?,
            Control::Privileges => privileges::add(agenda)?,
            Control::Trace => trace::add(agenda, survey)?,
            // A control with no probe stays unverified.
            _ => {}
        }
    }
    Ok(())
}
