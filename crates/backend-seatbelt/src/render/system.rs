//! What every profile starts with: deny everything, then allow what ordinary tools need.

use provebox_core::{Access, Control, Origin, Plan};

use super::rule::Action::{Allow, Deny};
use super::rule::{Filter, Rule};

/// What programs load and consult, shown even where reads are confined. Not all of `/System`,
/// which holds the data volume.
pub(super) const RUNTIME: &[&str] = &[
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Preferences",
    "/System/Library",
    "/System/Volumes/Preboot",
    "/bin",
    "/opt/homebrew",
    "/private/etc",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/select",
    "/sbin",
    "/usr",
];

/// The links into `/private`, and the one by which Apple's `git` and `cc` find the real programs.
pub(super) const LINKS: &[&str] = &["/etc", "/private/var/db/xcode_select_link", "/tmp", "/var"];

/// The denials beside `default` are of operations that it is reported to leave open.
const DENIED: &[&str] =
    &["file-clone", "file-link", "file-map-executable", "nvram*", "process-info*"];

/// Allowing every name would show other processes' arguments and environments. So would the prefix
/// `kern.proc`, which matches `kern.procargs2`.
const SYSCTL_PREFIXES: &[&str] = &[
    "hw.",
    "kern.os",
    // The JVM looks up each process that it starts.
    "kern.proc.pgrp.",
    "kern.proc.pid.",
    "kern.sysv.",
    "machdep.cpu.",
    // Node fails if it cannot list the interfaces, even where it has no use for a network.
    "net.routetable.",
];
const SYSCTLS: &[&str] = &[
    "kern.argmax",
    "kern.hostname",
    "kern.maxfiles",
    "kern.maxfilesperproc",
    "kern.maxproc",
    "kern.ngroups",
    "kern.secure_kernel",
    "kern.usrstack64",
    "kern.version",
    "sysctl.proc_cputype",
    "vm.loadavg",
];
/// A question that the JVM asks about the processor. It passes a value in, so it counts as a write.
const CPU_QUESTION: &str = "kern.grade_cputype";

/// Not among these: the keychain, and Launch Services and Apple Events, which start programs
/// outside the sandbox.
///
/// `bsd.dirhelper` and `opendirectoryd.membership` are left out on purpose too. With either one,
/// `confstr` finds the temp directory that all of the user's programs share, and `mktemp` prefers
/// that to `TMPDIR`. With neither, `confstr` answers with `TMPDIR`, which is the run's own.
const SERVICES: &[&str] = &[
    "com.apple.FSEvents",
    "com.apple.SystemConfiguration.configd",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
    "com.apple.logd",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.system.opendirectoryd.libinfo",
];

/// Harmless devices that macOS has beyond those of the plan.
const DEVICES: &[&str] =
    &["/dev/dtracehelper", "/dev/ptmx", "/dev/stderr", "/dev/stdin", "/dev/stdout"];
/// Opening an entry copies a descriptor, with no more access than it has.
const DESCRIPTORS: &str = "/dev/fd";
/// Using a device, as against changing its mode or owner.
const USE_DEVICE: &[&str] =
    &["file-read-data", "file-read-metadata", "file-write-data", "file-ioctl"];

const TERMINALS: &str = r#"(regex #"^/dev/ttys[0-9]+$")"#;
/// The kernel hands the extension to whoever makes a terminal, so the user's others stay shut.
const OWN_TERMINALS: &str =
    r#"(require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))"#;
/// `TIOCSTI`, by number because not every release knows the name.
const PUSH_INPUT: &str = "(ioctl-command 2147578994)";
/// `F_MAKECOMPRESSED` and `F_TRANSFEREXTENTS` change a file through a read-only descriptor.
const REWRITING_FCNTLS: &str = "(fcntl-command 80 110)";

/// A session's server lists processes to find a command's tree. The call has no target, so the rule
/// for `same-sandbox` need not match it. It gives only ids, which `getsid` confirms for any caller.
const LIST_PROCESSES: &[&str] = &["process-info-listpids"];

/// Whether the plan's rule is for a device that every sandbox may use.
pub(super) fn is_device(rule: &provebox_core::Rule) -> bool {
    rule.origin == Origin::System && rule.access == Access::Write && rule.path.starts_with("/dev")
}

pub(super) fn rules(plan: &Plan, mark: &str) -> Vec<Rule> {
    let named =
        |kind, names: &'static [&str]| names.iter().map(move |name| Filter::Named(kind, name));
    let sysctls = named("sysctl-name-prefix", SYSCTL_PREFIXES).chain(named("sysctl-name", SYSCTLS));
    let services = named("global-name", SERVICES).chain([Filter::Service(mark.to_owned())]);

    let planned = plan.rules().iter().filter(|rule| is_device(rule)).map(|rule| rule.path.clone());
    let devices = planned
        .chain(plan.terminal().map(Into::into))
        .chain(DEVICES.iter().map(Into::into))
        .map(Filter::Literal);
    let devices =
        devices.chain([Filter::Subpath(DESCRIPTORS.into()), Filter::Fixed(OWN_TERMINALS)]);

    let is_session = plan.required().contains(&Control::Session);
    let rules = [
        Rule::always(Deny, &["default"]),
        Rule::always(Deny, DENIED),
        Rule::when(Deny, &["system-fcntl"], [Filter::Fixed(REWRITING_FCNTLS)]),
        Rule::always(Allow, &["process-fork", "ipc-posix-sem", "ipc-posix-shm", "pseudo-tty"]),
        Rule::when(Allow, &["signal", "process-info*"], [Filter::Fixed("(target same-sandbox)")]),
        Rule::always(Allow, LIST_PROCESSES).filter(|_| is_session),
        Rule::when(Allow, &["sysctl-read"], sysctls),
        Rule::when(Allow, &["sysctl-write"], [Filter::Named("sysctl-name", CPU_QUESTION)]),
        Rule::when(Allow, &["mach-lookup"], services),
        Rule::when(Allow, USE_DEVICE, devices),
        // A terminal that arrives as a standard stream is open already.
        Rule::when(Allow, &["file-read-metadata", "file-ioctl"], [Filter::Fixed(TERMINALS)]),
        Rule::when(Deny, &["file-ioctl"], [Filter::Fixed(PUSH_INPUT)]),
    ];
    rules.into_iter().flatten().collect()
}
