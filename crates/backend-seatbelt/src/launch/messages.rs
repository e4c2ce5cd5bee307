//! What we tell the supervisor, and what its reports mean.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use provebox_core::text::{show, word};
use provebox_core::{Exit, Launch, Network, Order, Plan, Signal, SpawnError, Unavailable};
use provebox_egress::Proxy;

use super::Site;
use super::wire::{self, Message, order, report, setting};
use crate::render::Profile;

const RLIMIT_CPU: i64 = 0;
const RLIMIT_FSIZE: i64 = 1;

/// The supervisor's orders, and then the settings that the command's process applies in turn.
pub(super) fn request(
    sandbox_exec: &Path,
    profile: &Profile,
    plan: &Plan,
    proxy: Option<&Proxy>,
    command: &Launch,
    site: &Site,
) -> Vec<u8> {
    let supervise = Message::new(wire::SUPERVISE)
        .number(std::process::id().into())
        .words([OsStr::new(&site.mark()), sandbox_exec.as_os_str()])
        .words(profile.options())
        .words([OsStr::new("--"), site.supervisor().as_os_str(), OsStr::new(wire::ENTER)]);
    let mut variables = plan.environment(site.scratch());
    if let Some(proxy) = proxy {
        proxy.announce(plan.routes(), &mut variables);
    }
    if reaches_only_loopback(plan) {
        hold_jvm_to_ipv4(&mut variables);
    }
    let variables =
        variables.into_iter().map(|(name, value)| OsString::from_iter([name, "=".into(), value]));
    let terminal = plan.terminal().map(|_| Message::new(setting::TERMINAL));
    let limits =
        [(RLIMIT_CPU, plan.limits().cpu_seconds()), (RLIMIT_FSIZE, plan.limits().file_size)];
    let limits = limits.into_iter().filter_map(|(resource, most)| {
        let most = i64::try_from(most?).unwrap_or(i64::MAX);
        Some(Message::new(setting::LIMIT).number(resource).number(most))
    });
    let last = [
        Message::new(setting::DIRECTORY).words([plan.cwd()]),
        Message::new(setting::ENVIRONMENT).words(variables),
        Message::new(setting::EXECUTE).words([&command.program]).words(&command.args),
    ];
    [supervise]
        .into_iter()
        .chain(terminal)
        .chain(limits)
        .chain(last)
        .flat_map(|message| message.encode())
        .collect()
}

fn reaches_only_loopback(plan: &Plan) -> bool {
    match plan.network() {
        Network::None => !plan.routes().is_empty(),
        mode => mode == Network::Loopback,
    }
}

/// The JVM reaches `127.0.0.1` through an IPv6 socket, as `::ffff:127.0.0.1`, and no rule but one
/// for the whole network matches that. Of two settings it takes the later, so ours goes first.
fn hold_jvm_to_ipv4(variables: &mut BTreeMap<OsString, OsString>) {
    let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    let others = std::mem::replace(options, "-Djava.net.preferIPv4Stack=true".into());
    if !others.is_empty() {
        options.extend([" ".into(), others]);
    }
}

pub(super) fn pause(paused: bool) -> Message {
    use nix::sys::signal::Signal::{SIGCONT, SIGTSTP};
    Message::new(order::GROUP).number(if paused { SIGTSTP } else { SIGCONT } as i64)
}

pub(super) fn order(order: Order) -> Message {
    let (target, signal) = match order {
        Order::Signal(signal @ (Signal::Interrupt | Signal::Quit)) => (order::FOREGROUND, signal),
        Order::Signal(signal) => (order::COMMAND, signal),
        Order::Terminate => (order::TREE, Signal::Terminate),
        _ => (order::TREE, Signal::Kill),
    };
    Message::new(target).number(signal.number().into())
}

/// Why the command did not start, given the report that came in the place of `STARTED`.
pub(super) fn failure(message: &Message, sandbox_exec: &Path, plan: &Plan) -> SpawnError {
    if message.is(report::REJECTED) {
        let status = ExitStatus::from_raw(message.number_at(0).unwrap_or(0) as i32);
        return rejection(status, &message.word_at(1).to_string_lossy());
    }
    let (step, error) = step_and_error(message);
    match step.as_str() {
        setting::EXECUTE if error.kind() == io::ErrorKind::NotFound => SpawnError::NotFound,
        setting::EXECUTE => SpawnError::NotExecutable(error.to_string()),
        setting::DIRECTORY => {
            SpawnError::Failed(format!("cannot start in {}: {error}", word(plan.cwd())))
        }
        wire::SUPERVISE => {
            SpawnError::Failed(format!("cannot run {}: {error}", word(sandbox_exec)))
        }
        step => SpawnError::Failed(format!("the supervisor failed at `{step}`: {error}")),
    }
}

/// What it means that `sandbox-exec` ended before it ran anything.
fn rejection(status: ExitStatus, printed: &str) -> SpawnError {
    let said = show(printed.trim());
    if printed.contains("sandbox_apply") && printed.contains("Operation not permitted") {
        let cause = format!("provebox is in a Seatbelt sandbox, and those do not nest ({said})");
        return Unavailable::new(cause, "run it outside that sandbox").into();
    }
    if printed.contains("exceeds maximum") || printed.contains("too long") {
        return SpawnError::Unsupported(format!(
            "the policy has too many rules for Seatbelt ({said}); name directories instead of files"
        ));
    }
    let said = if said.is_empty() { "it gave no reason" } else { &said };
    SpawnError::Failed(format!("sandbox-exec did not start the command ({status}): {said}"))
}

/// How the command ended, given the last report.
pub(super) fn exit(message: &Message) -> io::Result<Exit> {
    let numbers = [0, 1, 2, 3, 4].map(|index| message.number_at(index).ok());
    let (true, [Some(status), wall, cpu, peak, killed]) = (message.is(report::ENDED), numbers)
    else {
        let (step, error) = step_and_error(message);
        return Err(io::Error::other(format!("the supervisor failed at `{step}`: {error}")));
    };
    let micros = |number: Option<i64>| Some(Duration::from_micros(number?.try_into().ok()?));
    let mut exit = Exit::from(ExitStatus::from_raw(status as i32));
    (exit.wall, exit.cpu) = (micros(wall), micros(cpu));
    exit.peak_memory = peak.and_then(|bytes| bytes.try_into().ok());
    exit.ended_processes = killed.and_then(|count| count.try_into().ok()).unwrap_or(0);
    Ok(exit)
}

fn step_and_error(message: &Message) -> (String, io::Error) {
    let error = match message.number_at(1) {
        Ok(errno @ 1..) => io::Error::from_raw_os_error(errno as i32),
        _ => io::Error::other(show(message.word_at(2))),
    };
    (show(message.word_at(0)), error)
}
