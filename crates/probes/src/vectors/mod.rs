//! The ways out that are tried, a file for each family of controls.

mod absent;
mod changes;
mod declared;
mod descriptors;
mod env;
mod guards;
mod ipc;
mod network;
mod openings;
mod privileges;
mod processes;
mod publish;
mod read;
#[cfg(feature = "tls")]
mod requests;
mod terminal;
mod trace;

use std::io;

use provebox_core::{Control, Feature, Inquiry, Survey};

use crate::agenda::Agenda;

/// Adds the probes of the feature or the openings that `inquiry` names, or else the main ones.
pub(crate) fn add(agenda: &mut Agenda, survey: &Survey, inquiry: &Inquiry) -> io::Result<()> {
    match inquiry.features.first() {
        Some(Feature::Terminal) => terminal::add(agenda),
        Some(Feature::DeclaredReads) => declared::add(agenda, Feature::DeclaredReads, 1),
        Some(Feature::ManyGrants) => declared::add(agenda, Feature::ManyGrants, Feature::MANY),
        Some(Feature::PublishedPort) => publish::add(agenda),
        Some(Feature::AllowedSocket) => ipc::beside_an_allowed_socket(agenda),
        None if inquiry.session => add_claimed(agenda, survey, INHERITED),
        None if inquiry.openings.is_empty() => add_claimed(agenda, survey, Control::ALL),
        None => openings::add(agenda, &inquiry.openings),
    }
}

/// What a session's command is tried for: one control for each thing that it inherits from the server.
const INHERITED: &[Control] = &[
    Control::Write,
    Control::Read,
    Control::Env,
    Control::Descriptors,
    Control::Network,
    Control::Privileges,
];

/// Adds the probes of each claimed one of `controls`, but for `tree-kill`, the limits and the
/// openings, which need runs of their own.
fn add_claimed(agenda: &mut Agenda, survey: &Survey, controls: &[Control]) -> io::Result<()> {
    for &control in controls.iter().filter(|control| survey.claims(**control)) {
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
            Control::Network => network::add(agenda)?,
            Control::Ipc => ipc::add(agenda)?,
            Control::HostProcesses => processes::add(agenda)?,
            Control::Privileges => privileges::add(agenda)?,
            Control::Trace => trace::add(agenda, survey)?,
            // A control with no probe stays unverified.
            _ => {}
        }
    }
    Ok(())
}
