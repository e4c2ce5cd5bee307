//! The sandbox's init: follows a recipe, starts the command, and ends its tree.
//!
//! Every path, right and filter comes from the library, over the socket that `wire` describes. Any
//! step that fails stops the run before the command starts. The only decisions made here are the
//! broker's, by rules that the library gives it.
//!
//! `build.rs` compiles it with no standard library. Cargo builds it with one, for its tests.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![cfg_attr(not(test), no_std, no_main)]
#![deny(unsafe_code)]
#![allow(unreachable_pub, reason = "it is a program, and exports nothing")]

mod broker;
mod channel;
mod command;
mod control;
#[path = "../exec.rs"]
mod exec;
mod isolate;
mod landlock;
mod process;
#[path = "../rt/mod.rs"]
mod rt;
#[path = "../sample.rs"]
mod sample;
mod supervise;
#[path = "../sys/mod.rs"]
mod sys;
mod terminal;
#[path = "../text.rs"]
mod text;
#[path = "../tree.rs"]
mod tree;
mod view;
mod wire;

use channel::SocketChannel;
use control::{CONTROL, follow};
use isolate::PendingNetwork;
use landlock::Ruleset;
use sample::{Amounts, Sampler};
use sys::{EINVAL, Fd, Pid};
use view::View;
use wire::{Arrange, Isolate, Prepare, Recipe, Steps, report};

/// What the first phase leaves.
#[derive(Default)]
struct Isolated {
    /// A pidfd of the caller, whose end is the tree's.
    caller: Option<Fd>,
    network: PendingNetwork,
}

/// What the third phase leaves.
#[derive(Default)]
struct Prepared {
    channel: Option<SocketChannel>,
    broker: Option<broker::Settings>,
    ruleset: Option<Ruleset>,
    terminal: Option<Fd>,
    /// How many microseconds the command may run.
    lifetime: Option<u64>,
    sampler: Option<Sampler>,
}

fn run(_args: rt::Strings, _env: rt::Strings) -> u8 {
    // Signals reach the init only as orders, and SIGCHLD through a descriptor.
    let _ = sys::set_blocked_signals(!0);
    let Ok(_) = sys::close_on_exec(CONTROL) else { return 125 };
    // Otherwise our name would be the number of the descriptor that we were executed from.
    let _ = sys::set_name(c"sandbox-init");

    let Ok(recipe @ Recipe { .. }) = control::receive() else { return 125 };
    let Isolated { caller, network } = isolate(recipe.isolate);
    arrange(recipe.arrange);
    let prepared = prepare(recipe.prepare, network);
    supervise::run(&recipe, prepared, caller)
}

fn isolate(steps: Steps<'static, Isolate<'static>>) -> Isolated {
    let mut so_far = Isolated::default();
    follow(steps, |id, step| match step {
        Isolate::TakeOver => process::take_over().map(|caller| so_far.caller = Some(caller)),
        Isolate::CloseInherited => {
            process::close_after(so_far.caller.as_ref().map_or(CONTROL, Fd::raw))
        }
        // The socket's end tells too, unless a fork of the caller holds a copy of it.
        Isolate::WatchCaller { pid } => {
            so_far.caller = sys::pidfd_open(Pid::new(pid as usize)).ok();
            Ok(())
        }
        Isolate::Namespaces { flags, uid_map, gid_map } => {
            isolate::map_user(uid_map, gid_map)?;
            isolate::continue_in(flags as usize, id).map(|network| so_far.network = network)
        }
        Isolate::AdoptOrphans => sys::adopt_orphans(),
        Isolate::GuardAgain { path, writable, hides } => {
            view::guard_again(path, writable, hides)?;
            control::send([report::STARTED, 0, 0, 0, 0]);
            rt::exit(0)
        }
    });
    so_far
}

fn arrange(steps: Steps<'static, Arrange<'static>>) {
    follow(steps, |_, step| match step {
        Arrange::Build { pieces } => View::build(pieces),
        Arrange::Verify { path, device, inode } => view::verify(path, device, inode),
        Arrange::Seal { path } => view::seal(path),
        Arrange::Amend { pieces } => View::amend(pieces),
        Arrange::ReopenNull => view::reopen_null(),
    });
}

/// Our parent is still making the network namespace. We join it just before the first step that
/// needs it or that would take away the right to, and in any case before the phase ends.
fn prepare(steps: Steps<'static, Prepare<'static>>, mut network: PendingNetwork) -> Prepared {
    let mut so_far = Prepared::default();
    follow(steps, |_, step| match step {
        Prepare::OpenChannel { listeners } => {
            network.join();
            SocketChannel::open(listeners).map(|channel| so_far.channel = Some(channel))
        }
        Prepare::Broker { layer, flags, reach, places, table } => {
            let layer = layer.map(Ruleset::build).transpose()?;
            let broker = broker::Settings::new(layer, flags, reach, places, table)?;
            so_far.broker = Some(broker);
            Ok(())
        }
        Prepare::Ruleset { ruleset } => Ruleset::build(ruleset).map(|it| so_far.ruleset = Some(it)),
        Prepare::TakeTerminal => terminal::take().map(|terminal| so_far.terminal = Some(terminal)),
        Prepare::DropCapabilities => {
            network.join();
            process::drop_capabilities()
        }
        Prepare::NoNewPrivileges => process::no_new_privileges(),
        Prepare::Deadline { microseconds } => {
            so_far.lifetime = Some(microseconds);
            Ok(())
        }
        Prepare::Sample { cpu, memory, threads } => {
            Sampler::new(Amounts { cpu, memory, threads }).map(|it| so_far.sampler = Some(it))
        }
        Prepare::AwaitService => so_far.channel.as_ref().ok_or(EINVAL)?.await_service(),
    });
    network.join();
    so_far
}
