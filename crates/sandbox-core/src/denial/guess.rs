//! Holding a command's complaints against its plan.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::stderr::{self, Complaint};
use super::{
    Act, Denial, DenialKind, DenialSource, ROOT_ADVICE, is_foreign_to_root, is_readable, missing,
    of_path, offer,
};
use crate::hosts::{Ruling, Target};
use crate::plan::real_path;
use crate::text::show;
use crate::{Access, Flag, Hint, Network, Origin, Plan, Remedy, host};

const MAX_DENIALS: usize = 32;

/// The denials that `stderr` tells of, from a command with these `args`.
pub(crate) fn find(plan: &Plan, args: &[OsString], stderr: &[u8]) -> Vec<Denial> {
    let mut denials: Vec<Denial> = Vec::new();
    let ports = LazyCell::new(offer::listening_ports);
    let listens = |port| ports.as_ref().is_none_or(|all| all.contains(&port));
    for denial in stderr::complaints(stderr).filter_map(|it| confirm(plan, args, it, &listens)) {
        if denials.len() >= MAX_DENIALS {
            break;
        }
        if !denials.iter().any(|seen| seen.is_about(denial.kind, &denial.target)) {
            denials.push(denial);
        }
    }
    denials
}

/// Explains a failure that the sandbox may have caused, though it denied nothing.
pub(crate) fn advice(plan: &Plan, args: &[OsString], stderr: &[u8]) -> Option<String> {
    let is_closed = |arg: &&OsString| {
        let text = arg.to_str().unwrap_or_default();
        let name = text.rsplit('=').next().unwrap_or(text);
        let number = name.strip_prefix("/dev/fd/").or(name.strip_prefix("/proc/self/fd/"));
        number.and_then(|it| it.parse::<u32>().ok()).is_some_and(|it| it > 2)
    };
    let closed = args.iter().find(is_closed).map(|arg| {
        format!("{} is closed inside, where only stdin, stdout and stderr are passed; use one of those, or a file", show(arg))
    });
    closed.or_else(|| root_advice(plan, stderr)).or_else(|| late_file_advice(plan, stderr))
}

/// Explains a failed read that the plan allows. Beside a hidden path, Landlock grants each file by
/// itself, and so none that is newer than the sandbox.
fn late_file_advice(plan: &Plan, stderr: &[u8]) -> Option<String> {
    // A file's times come from a clock that is a little behind.
    let start = plan.sandbox.resolved? - Duration::from_millis(10);
    stderr::complaints(stderr).find_map(|complaint| {
        let Complaint::Path(path, Act { writes: Some(false), .. }) = complaint else { return None };
        let real = real_path(&plan.command.cwd.join(path));
        let is_new = host::changed_at(&real.path.metadata().ok()?)? > start;
        let is_shown = plan.rule_for(&real.path).access == Access::Read;
        (is_new && is_shown && is_readable(&real.path, real.kind)).then(|| {
            format!(
                "{} was made or replaced after the sandbox started, and so cannot be read in it; \
                 try again in a new run or session",
                show(&real.path)
            )
        })
    })
}

/// Whether one of `args`, taken for a shell's script, sends output to `path`. Bash
/// uses the same words when it cannot open a file for input.
fn redirects_to(args: &[OsString], path: &Path) -> bool {
    let targets = args.iter().filter_map(|it| it.to_str()).flat_map(|it| it.split('>').skip(1));
    let mut words =
        targets.filter_map(|rest| rest.trim_start().split([' ', '\n', ';', ')']).next());
    words.any(|word| match word.trim_matches(['"', '\'']) {
        word if word.starts_with(['~', '$']) => {
            word.split_once('/').is_some_and(|(_, rest)| path.ends_with(rest))
        }
        word => path == Path::new(word),
    })
}

/// Explains a failed write that the plan allows and only root's lost capabilities stopped.
fn root_advice(plan: &Plan, stderr: &[u8]) -> Option<String> {
    stderr::complaints(stderr).find_map(|complaint| {
        let Complaint::Path(path, _) = complaint else { return None };
        let path = real_path(&plan.command.cwd.join(path)).path;
        (plan.rule_for(&path).access == Access::Write && is_foreign_to_root(&path))
            .then(|| format!("{ROOT_ADVICE}, such as {}; run as their owner", show(&path)))
    })
}

/// Believes `complaint` only if the plan denies what it names.
fn confirm(
    plan: &Plan,
    args: &[OsString],
    complaint: Complaint,
    listens: &dyn Fn(u16) -> bool,
) -> Option<Denial> {
    let (path, act) = match complaint {
        // The command's `/proc` is not ours, and debuggers go on about it in many words.
        Complaint::Path(path, _) if path.starts_with("/proc") => return None,
        Complaint::Path(path, act) => {
            let meant = missing::withheld(plan, &path, false)
                .filter(|_| act.writes != Some(true) && !plan.command.cwd.join(&path).exists());
            (meant.unwrap_or(path), act)
        }
        Complaint::Missing { path, writes } => (
            missing::withheld(plan, &path, writes)?,
            Act { writes: Some(writes), ..Act::default() },
        ),
        Complaint::Address(address) => return of_address(plan, &address, listens),
    };
    // What is not there on the host cannot have been read there.
    let whole = plan.command.cwd.join(&path);
    let is_absent = !whole.exists();
    if act.moves && !is_absent && whole.file_name().is_some() {
        return Denial::entry(plan, &whole, false, DenialSource::Stderr);
    }
    let is_a_write =
        || is_absent && plan.rule_for(&whole).origin == Origin::System || redirects_to(args, &path);
    let writes = act.writes.or_else(|| is_a_write().then_some(true));
    let denial = |act| of_path(plan, &path, act, DenialSource::Stderr);
    // A plain `mkdir` fails if `--create` has made its directory, and no message tells whether this was one.
    // So the parent is offered where it can be, but for the home, whose directories hold other tools' stores.
    let is_at_home =
        plan.sandbox.home.as_ref().is_some_and(|home| real_path(&whole).path.starts_with(home));
    let wider = denial(Act { writes, is_new_directory: false, ..act });
    match wider.as_ref().is_some_and(|it| it.remedy.is_some()) && !is_at_home
        || !act.is_new_directory
    {
        true => wider,
        false => denial(Act { writes, ..act }),
    }
}

/// The denial of a connection to `HOST` or `HOST:PORT`, if the plan has no direct way there. Where
/// nothing `listens` on the host, the connection would have failed there too.
fn of_address(plan: &Plan, address: &str, listens: &dyn Fn(u16) -> bool) -> Option<Denial> {
    let target = Target::parse(address, Some(443)).ok()?;
    let (is_local, port) = (target.name.is_loopback(), target.port);
    let is_direct = plan.sandbox.network == Network::Loopback
        || plan.sandbox.routes.ports.contains(&port)
        || plan.sandbox.routes.published.contains(&port);
    if plan.sandbox.network == Network::Open || is_local && (is_direct || !listens(port)) {
        return None;
    }
    let hint = match plan.sandbox.routes.hosts.rule_on(&target) {
        _ if is_local => Hint::Add(Remedy::new(Flag::AllowPort, port.to_string())),
        Ruling::Allowed => Hint::UseProxy,
        Ruling::Denied(rule) => Hint::RemoveHostRule(rule.to_string()),
        Ruling::Unlisted => Hint::AddOrOpen(Remedy::new(Flag::AllowHost, address)),
    };
    Some(Denial::with_hint(DenialKind::Network, address, DenialSource::Stderr, &hint))
}
