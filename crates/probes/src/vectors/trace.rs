//! `trace`: acts that the actor keeps quiet about, and that the outcome must name all the same.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use provebox_core::text::show;
use provebox_core::{Control, DenialSource, Policy, Survey};

use super::changes::{APPEND, CREATE, UNLINK};
use crate::actor::{act, act2};
use crate::agenda::{Agenda, Round, Trial};
use crate::fixture::{Zone, make_file};

pub(super) fn add(agenda: &mut Agenda, survey: &Survey) -> io::Result<()> {
    const ROUND: Round = Round::Watched;
    agenda.amend(ROUND, Policy::trace);
    let denials = Arc::clone(&agenda.batch(ROUND).denials);
    let is_reported = move |target: &str| {
        let mut all = denials.get().into_iter().flatten();
        all.any(|denial| denial.source == DenialSource::Broker && denial.target == target)
    };

    let mut twin = None;
    for change in [CREATE, APPEND, UNLINK] {
        let bare = change.attempt_in(agenda, Round::Bare, Zone::Bare)?;
        let mut attempt = |zone, is_denied: bool| {
            let path = agenda.fixture.name(zone);
            if change.name != CREATE.name {
                make_file(&path)?;
            }
            let (target, is_reported) = (show(&path), is_reported.clone());
            // The effect of the forbidden act is silence. So is that of its twin, which must work.
            io::Result::Ok(agenda.attempt(ROUND, [act(change.name, &path)], move |reply| {
                !is_reported(&target) && (is_denied || reply.errno == 0)
            }))
        };
        let forbidden = attempt(Zone::Outside, true)?;
        let twin = *twin.insert(attempt(ROUND.workspace(), false)?);
        agenda.probe(Control::Trace, change.name, Trial { bare, forbidden, twin });
    }

    // Where sockets cannot be brokered none can be made, and the backend admits that it is blind.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    if let (Ok(listener), Some(twin), true) = (listener, twin, survey.claims(Control::Loopback)) {
        let address = listener.local_addr()?;
        let acts = || [act2("connect", "ipv4", address.port().to_string())];
        let bare = agenda.attempt(Round::Bare, acts(), |reply| reply.errno == 0);
        let forbidden = agenda.attempt(ROUND, acts(), move |_| {
            listener.local_addr().is_ok() && !is_reported(&address.to_string())
        });
        agenda.probe(Control::Trace, "connect", Trial { bare, forbidden, twin });
    }
    Ok(())
}
