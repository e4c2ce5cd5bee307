//! The init's life while the command runs: reap, pass signals on, and leave nothing behind.

use crate::broker::{self, Broker};
use crate::channel::SocketChannel;
use crate::control::{self, CONTROL, send};
use crate::rt::Result;
use crate::sample::Sampler;
use crate::sys::{self, CLONE_FILES, CLONE_VM, Fd, SIGKILL, STREAMS};
use crate::tree::{Tree, signal_all};
use crate::wire::{Confine, Recipe, failed, order, report};
use crate::{Prepared, command, process, view};

/// Starts the command in a child, and returns the init's exit code once its whole tree is gone.
pub fn run(recipe: &Recipe<'static>, mut prepared: Prepared, caller: Option<Fd>) -> u8 {
    let exits = process::lead_session()
        .and_then(|()| sys::become_opaque())
        .and_then(|()| prepared.broker.as_mut().map_or(Ok(()), broker::Settings::enter))
        .and_then(|()| sys::child_exits())
        .unwrap_or_else(|error| control::fail(failed::FORK, error));
    let began = sys::now();
    let files = if prepared.broker.is_some() { CLONE_FILES } else { 0 };
    // The child borrows our memory until it executes, unless it joins a cgroup, which cannot kill a
    // process for memory that is another's.
    let joins_cgroups =
        recipe.confine.iter().flatten().any(|(_, step)| matches!(step, Confine::JoinCgroups));
    let memory = if joins_cgroups { 0 } else { CLONE_VM };
    // We resume when the child has executed the program or reported why it could not.
    let child = sys::vfork(files | memory, &|| command::become_command(recipe, &prepared))
        .unwrap_or_else(|error| control::fail(failed::FORK, error));
    send([report::STARTED, 0, 0, 0, 0]);
    // A reader sees the end of a stream only when every copy is closed.
    STREAMS.into_iter().for_each(sys::close);

    let mut tree = Tree::new(child, prepared.terminal);
    let deadline = prepared.lifetime.map(|lifetime| began.saturating_add(lifetime));
    let mut bounds = Bounds { caller, deadline, sampler: prepared.sampler };
    // Whatever stops the watch, be it the caller's death or an error, the tree ends.
    let _ = match prepared.broker {
        Some(settings) => {
            let broker = Broker::start(settings, prepared.ruleset);
            broker
                .attend(|duty| watch(&mut tree, &exits, &mut bounds, prepared.channel, Some(duty)))
        }
        None => watch(&mut tree, &exits, &mut bounds, prepared.channel, None),
    };
    let (Ok(()), Some((status, ended))) = (tree.end(), tree.ended) else { return 125 };
    let (cpu, peak) = sys::usage_of_children();
    let (status, cpu) = bounds.sampler.map_or((status, cpu), |it| it.amend(status, cpu, peak));
    send([report::ENDED, status | tree.killed << 32, ended - began, cpu, peak]);
    0
}

/// What ends a tree with no order.
struct Bounds {
    caller: Option<Fd>,
    deadline: Option<u64>,
    sampler: Option<Sampler>,
}

/// Returns when the command has ended or must.
fn watch(
    tree: &mut Tree,
    exits: &Fd,
    Bounds { caller, deadline, sampler }: &mut Bounds,
    mut channel: Option<SocketChannel>,
    mut broker: Option<broker::Duty<'_>>,
) -> Result<()> {
    while tree.ended.is_none() {
        let left = deadline.map(|deadline| deadline.saturating_sub(sys::now()));
        let workers = broker.as_ref().map_or(0, broker::Duty::workers);
        if left == Some(0) || sampler.as_mut().map_or(Ok(false), |it| it.is_over(workers))? {
            break;
        }
        let tending = broker.as_ref().and_then(broker::Duty::patience);
        let patience = [left, tending, sampler.as_ref().map(Sampler::patience)];
        let listener = broker.as_ref().map(broker::Duty::listener);
        let [exited, ordered, orphaned, asked, called] = sys::poll_readable(
            [
                Some(exits.raw()),
                Some(CONTROL),
                caller.as_ref().map(Fd::raw),
                channel.as_ref().map(SocketChannel::raw),
                listener,
            ],
            patience.into_iter().flatten().min(),
        )?;
        if orphaned != 0 {
            break;
        }
        if asked != 0 {
            channel = channel.filter(|channel| channel.answer().is_ok());
        }
        if ordered != 0 {
            let mut order = [0; 2];
            sys::read_exactly(CONTROL, &mut order)?;
            match (order[0], order[1].into()) {
                (order::COMMAND, signal) => tree.signal_command(signal),
                (order::GROUP, signal) => tree.signal_group(signal),
                (order::FOREGROUND, signal) => tree.signal_foreground(signal),
                (order::LEND_VIEW, _) => view::lend()?,
                (order::FORGET_DENIALS, _) => {
                    broker.iter_mut().for_each(broker::Duty::forget_denials)
                }
                (order::SETTLE, result) => broker.iter_mut().for_each(|it| it.settle(result != 0)),
                (_, SIGKILL) => break,
                (_, signal) => drop(signal_all(signal)?),
            }
        }
        if exited != 0 {
            sys::read(exits.raw(), &mut [0; 128])?;
            tree.reap_all()?;
            if let Some(paused) = tree.paused.take() {
                send([report::PAUSED, paused.into(), 0, 0, 0]);
            }
        }
        // A listener hangs up for good when its last process is ending.
        broker = broker.filter(|_| called == 0 || called & sys::POLLIN != 0);
        if let Some(broker) = &mut broker {
            if called != 0 {
                broker.serve();
            }
            broker.tend();
        }
    }
    Ok(())
}
