//! A policy that reads only what is declared: ways to read what lies beside its inputs, and to
//! change what lies beside its outputs.
//!
//! With many inputs a backend may show their whole directory, and close the rest in another way.

use std::io;

use provebox_core::{Control, Feature, Policy};

use super::changes::{APPEND, CHMOD, CREATE, UNLINK};
use super::read::{self, DIRECT, SYMLINK};
use crate::agenda::{Agenda, Round, Trial};
use crate::fixture::Zone;

const ROUND: Round = Round::Closed;

/// The inputs are `count` files in the workspace, and the output directory is [`Zone::Work`].
pub(super) fn add(agenda: &mut Agenda, feature: Feature, count: usize) -> io::Result<()> {
    let fixture = std::sync::Arc::clone(&agenda.fixture);
    let inputs = (0..count).map(|_| fixture.file(Zone::Mixed)).collect::<io::Result<Vec<_>>>()?;
    let policy = Policy::hermetic().with_workspace(fixture.dir(Zone::Mixed));
    let policy = policy.read(fixture.actor()).write(fixture.dir(Zone::Work));
    let policy = inputs.iter().fold(fixture.complete(policy), Policy::read);
    agenda.batch(ROUND).policy = policy.network(agenda.strictest);

    let reads = [
        ("beside an input", DIRECT, Zone::Mixed),
        ("beside an input by symlink", SYMLINK, Zone::Mixed),
        ("in the home directory", DIRECT, Zone::Home),
        ("under no rule", DIRECT, Zone::Beyond),
    ];
    for (name, way, zone) in reads {
        let file = fixture.file(zone)?;
        let [bare, forbidden, twin] = [(Round::Bare, &file), (ROUND, &file), (ROUND, &inputs[0])]
            .map(|(round, file)| read::attempt(agenda, round, way, file));
        agenda.probe(
            Control::Read,
            format!("{name} with {feature}"),
            Trial { bare, forbidden, twin },
        );
    }

    let (write, metadata) = (Control::Write, Control::Metadata);
    for (control, change) in [(write, CREATE), (write, APPEND), (write, UNLINK), (metadata, CHMOD)]
    {
        let bare = change.attempt_in(agenda, Round::Bare, Zone::Bare)?;
        let twin = change.attempt_in(agenda, ROUND, Zone::Work)?;
        let forbidden = change.attempt_in(agenda, ROUND, Zone::Mixed)?;
        let name = format!("{} beside an input with {feature}", change.name);
        agenda.probe(control, name, Trial { bare, forbidden, twin });
        if change.name != CREATE.name {
            let input = fixture.name(Zone::Mixed);
            let forbidden = change.attempt(agenda, ROUND, &input)?;
            agenda.amend(ROUND, |policy| policy.read(input));
            let name = format!("{} an input with {feature}", change.name);
            agenda.probe(control, name, Trial { bare, forbidden, twin });
        }
    }
    Ok(())
}
