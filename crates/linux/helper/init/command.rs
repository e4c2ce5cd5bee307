//! The steps that apply to the command alone, between its fork and its exec.

use crate::control::{self, CONTROL, follow};
use crate::exec::execute;
use crate::rt::Result;
use crate::sys::{self, EINVAL, strings};
use crate::wire::{Confine, Recipe, failed, report};
use crate::{Prepared, terminal};

/// Confines this process and executes the program, or reports why not and exits.
pub fn become_command(recipe: &Recipe<'static>, prepared: &Prepared) {
    let (mut environment, mut ruleset): (&[u8], _) = (&[], prepared.ruleset.as_ref());
    follow(recipe.confine, |_, step| match step {
        Confine::EnterRuleset => ruleset.take().ok_or(EINVAL)?.enforce(),
        Confine::LeadJob => terminal::lead_job(),
        Confine::Limit { resource, most } => sys::lower_limit(resource as usize, most),
        Confine::JoinCgroups => join_cgroups(),
        Confine::MakeCache { path } => sys::make_private_directory(path).or(Ok(())),
        Confine::Filter { program } => match &prepared.broker {
            Some(broker) => broker.install_filter(program),
            None => sys::install_filter(program),
        },
        Confine::Directory { path } => sys::change_directory(path),
        Confine::Environment { variables } => {
            environment = variables;
            Ok(())
        }
    });
    // A recipe that built a ruleset and never entered it would run the command unconfined.
    if ruleset.is_some() {
        control::fail(failed::FORK, EINVAL);
    }
    // The init is suspended until we have executed, so no call of ours may wait for its broker.
    let may_read = !prepared.broker.as_ref().is_some_and(|broker| broker.opens_all());
    let Err(error) = execute(strings(recipe.args), strings(environment), may_read);
    control::fail(failed::EXECUTE, error)
}

/// Waits while the library, which can reach the cgroups from outside the view, moves us there.
fn join_cgroups() -> Result<()> {
    control::send([report::JOINING, 0, 0, 0, 0]);
    sys::read_exactly(CONTROL, &mut [0])?;
    sys::write(CONTROL, &[0])?;
    sys::read_exactly(CONTROL, &mut [0])
}
