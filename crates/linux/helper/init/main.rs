//! The sandbox's init: follows a recipe, starts the command, and ends its tree.
//!
//! It decides nothing. Every path, right and filter comes from the library, over the socket that
//! `wire` describes, and any step that fails stops the run before the command starts.
#![no_std]
#![no_main]
#![deny(unsafe_code)]

mod broker;
mod command;
mod gate;
mod isolate;
mod landlock;
mod process;
mod recipe;
#[path = "../rt/mod.rs"]
mod rt;
mod supervise;
mod sys;
mod terminal;
mod text;
mod view;
mod wire;

use gate::Gate;
use landlock::{Opener, Ruleset};
use recipe::{Recipe, Record};
use rt::Result;
use sys::{EINVAL, Fd};
use view::View;
use wire::{CONTROL_FD, op};

/// What the steps so far have made.
#[derive(Default)]
struct State {
    caller: Option<Fd>,
    terminal: Option<Fd>,
    gate: Option<Gate>,
    /// With the record that asked for them.
    pending: Option<(u64, isolate::Pending)>,
    view: Option<View>,
    ruleset: Option<Ruleset>,
    broker: Option<broker::Settings>,
    joins_cgroups: bool,
    /// The first record of the rest, at the end of a recipe's opening.
    goes_on_at: Option<u64>,
}

fn main(_args: rt::Strings, _env: rt::Strings) -> u8 {
    // Signals reach the init only as orders, and SIGCHLD through a descriptor.
    let _ = sys::set_blocked_signals(!0);
    let Ok(_) = sys::close_on_exec(CONTROL_FD) else { return 125 };
    // Otherwise it is the number of the descriptor that we were executed from.
    let _ = sys::set_name(c"sandbox-init");
    let mut state = State::default();
    let mut first_index = 0;
    loop {
        let Ok(recipe) = Recipe::receive(first_index) else { return 125 };
        let mut opener = Opener::default();
        recipe.follow(|record| state.prepare(record, &mut opener));
        drop(opener);
        match state.goes_on_at.take() {
            Some(index) => first_index = index,
            None => return supervise::run(recipe, state),
        }
    }
}

impl State {
    fn prepare(&mut self, record: &Record, opener: &mut Opener) -> Result<()> {
        // As late as can be, and no recipe can leave it out.
        if matches!(record.op, op::OPEN_GATE | op::DROP_CAPABILITIES | op::EXECUTE)
            && let Some((index, namespaces)) = self.pending.take()
        {
            namespaces.join().unwrap_or_else(|error| recipe::fail(index, error));
        }
        let view = self.view.as_mut().ok_or(EINVAL);
        let ruleset = self.ruleset.as_ref().ok_or(EINVAL);
        match record.op {
            op::CLOSE_INHERITED => {
                process::close_inherited(record.x as usize + usize::from(self.caller.is_some()))?
            }
            op::TAKE_OVER => self.caller = Some(process::take_over()?),
            op::GUARD_AGAIN => {
                view::guard_again(record.a())?;
                recipe::send([wire::report::STARTED, 0, 0, 0, 0]);
                rt::exit(0)
            }
            op::SEAL => view::seal(record.a())?,
            op::HOLD_LINKS => view::hold_links(record.a)?,
            // The socket tells too, unless a fork of the caller holds a copy of it.
            op::WATCH_CALLER => self.caller = sys::pidfd_open(record.x as usize).ok(),
            op::ISOLATE => {
                self.pending = isolate::isolate(record.x as usize)?.map(|it| (record.index, it))
            }
            op::UNSHARE => sys::unshare(record.x as usize)?,
            op::GO_ON => {
                self.goes_on_at =
                    Some(process::take_streams(self.caller.as_ref()).map(|()| record.index + 1)?)
            }
            op::WRITE_FILE => process::write_file(record.a(), record.b)?,
            op::ADOPT_ORPHANS => process::adopt_orphans()?,
            op::OPEN_GATE => self.gate = Some(Gate::open(record.x)?),
            op::AWAIT_GATE => self.gate.as_ref().ok_or(EINVAL)?.await_service()?,
            op::BEGIN_VIEW => self.view = Some(View::begin()?),
            op::STAGE => view?.stage(record.a(), record.x as usize, record.b())?,
            op::MOUNT => view?.mount(record.a(), record.b(), record.x, record.y)?,
            op::ENTER_VIEW => self.view.take().ok_or(EINVAL)?.enter()?,
            op::VERIFY => view::verify(record.a(), record.x, record.y)?,
            op::REOPEN_NULL => view::reopen_null()?,
            op::RULESET | op::BROKER_RULESET => {
                self.ruleset = Some(Ruleset::new(record.x, record.y)?)
            }
            op::BROKER => self.broker = Some(broker::Settings::new(record, self.ruleset.take())?),
            op::ALLOW => ruleset?.allow(opener.open(record.a()), record.x, record.y != 0)?,
            op::ALLOW_ENTRIES => ruleset?.allow_entries(record.a(), record.x, record.b)?,
            op::ALLOW_TERMINAL => ruleset?.allow_terminal(record.x)?,
            op::TERMINAL => self.terminal = Some(terminal::take()?),
            op::DROP_CAPABILITIES => process::drop_capabilities()?,
            op::NO_NEW_PRIVILEGES => process::no_new_privileges()?,
            op::JOIN => self.joins_cgroups = true,
            op::LIMIT | op::MAKE_CACHE => {}
            op::FILTER | op::DIRECTORY | op::ENVIRONMENT | op::EXECUTE => {}
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}
