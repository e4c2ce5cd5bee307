//! What a backend with a mount namespace shows at each path.

use std::collections::BTreeMap;
use std::path::Path;

use provebox_core::paths::is_within;
use provebox_core::{Access, Control, FileKind, Origin, Plan, Rule, Survey};
use provebox_egress::Proxy;

use crate::broker::{self, Layers, Support};
use crate::fold::Folds;
use crate::landlock::{ABI_REFER, Rights, System};

/// Where `ttyname` finds a terminal that is not in the run's own `/dev/pts`.
pub const CONSOLE: &str = "/dev/console";

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

/// A command's view of the file system.
pub struct View<'a> {
    /// What is where, parents first.
    pub items: BTreeMap<&'a Path, Item<'a>>,
    /// What exists only in this view, and what the command may do there.
    pub private: Vec<(&'a Path, Rights)>,
    /// The one for temp files.
    pub temp: &'static Path,
}

/// What is at one path of a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// The host's own file or tree.
    Host {
        /// What it is.
        kind: FileKind,
        /// Whether it may be changed.
        writable: bool,
        /// Whether the host may lack it.
        optional: bool,
    },
    /// An empty stand-in. A directory cannot be opened. A file can be read, since tools that find
    /// their settings and cannot read them stop.
    Mask {
        /// What it covers.
        kind: FileKind,
        /// Whether to do without it if the path cannot be reached.
        optional: bool,
    },
    /// A read-only directory that holds only what is mounted inside it.
    Frame,
    /// An empty, writable directory.
    Temp,
    /// The run's own `/proc`.
    Proc,
    /// The run's own pseudo-terminals.
    Terminals,
    /// The file that the host has at this other path, read-only. It may be the run's terminal.
    Alias(&'a Path),
    /// A link with this text. It is needed only where the host's own is not shown.
    Link(&'a Path),
}

/// What a backend claims that shows a view, with Landlock ABI `abi` and seccomp beneath it.
pub fn survey(fingerprint: String, abi: u32, support: Support) -> Survey {
    let survey = Survey::new(fingerprint).claim(Control::BASELINE.iter().copied()).claim([
        Control::Protect,
        Control::HideInWrite,
        Control::ProtectLink,
        Control::Egress,
    ]);
    let survey = broker::claim(crate::limits::claim(survey), support, &[Control::ProtectAbsent]);
    if abi >= ABI_REFER {
        return survey;
    }
    let why = "a mount needs a path that exists; create the path first, or use Linux 5.19 or later";
    let survey = survey.lack(Control::ProtectAbsent, why);
    let without = "without Landlock (Linux 5.19 or later)";
    survey.caveat(Control::Write, format!("{without}, the host's FIFOs can be written")).caveat(
        Control::Read,
        format!(
            "{without}, a hidden file that the host makes or replaces during the run can be read"
        ),
    )
}

impl<'a> View<'a> {
    /// The view that shows `plan`.
    pub fn of(plan: &'a Plan) -> Self {
        View::with(plan, Folds::default())
    }

    /// The same with fewer mounts, if Landlock ABI `abi` will lie beneath it.
    pub fn folded(plan: &'a Plan, abi: u32) -> Self {
        View::with(plan, Folds::of(plan, abi))
    }

    fn with(plan: &'a Plan, folds: Folds<'a>) -> Self {
        let is_private = |dir: &str| {
            let rule = plan.rule_for(dir);
            rule.origin == Origin::System && rule.access == Access::None
        };
        let links = plan.links().iter().map(|link| (&*link.path, Item::Link(&link.target)));
        let mut items: BTreeMap<&Path, Item<'_>> = links.collect();
        let shown = plan.rules().iter().enumerate().filter(|&(index, _)| !folds.covers(index));
        items.extend(shown.filter_map(|(_, rule)| Some((&*rule.path, item(plan, rule)?))));
        items.extend(plan.stand_ins().map(|(path, source)| (path, Item::Alias(source))));
        let mut private = Vec::new();
        if is_private("/dev") {
            let links = DEVICE_LINKS
                .iter()
                .map(|(path, text)| (Path::new(path), Item::Link(Path::new(text))));
            items.extend(links);
            items.extend(plan.terminal().map(|path| (Path::new(CONSOLE), Item::Alias(path))));
            private.push((Path::new("/dev"), Rights::List));
        }

        let temp = match (is_private("/tmp") && !hides_beneath(plan, "/tmp"), is_private("/dev")) {
            (true, _) => "/tmp",
            (false, true) => "/dev/.tmp",
            (false, false) => "/dev/shm",
        };
        let own = [
            ("/dev/shm", Item::Temp, Rights::Write),
            ("/dev/pts", Item::Terminals, Rights::Device),
            (temp, Item::Temp, Rights::Write),
        ];
        // Only a session's plan has a rule for it.
        let var_tmp = ("/var/tmp", Item::Temp, Rights::Write);
        let has_var_tmp = is_private(var_tmp.0) && !hides_beneath(plan, var_tmp.0);
        for (dir, item, rights) in own.into_iter().chain(has_var_tmp.then_some(var_tmp)) {
            let (dir, rule) = (Path::new(dir), plan.rule_for(dir));
            // Reading `/dev` takes nothing away; any other rule of the user's replaces ours.
            let only_reads_dev = rule.access == Access::Read && rule.path != dir;
            if (rule.origin == Origin::System || only_reads_dev)
                && items.insert(dir, item) != Some(item)
            {
                private.push((dir, rights));
            }
        }
        // Inside a write grant, Landlock allows reading anyway.
        let mask = Item::Mask { kind: FileKind::File, optional: true };
        private.extend(items.iter().filter(|it| *it.1 == mask).map(|it| (*it.0, Rights::ReadMask)));
        // A mount point cannot be moved or removed.
        let pin = Item::Host { kind: FileKind::Directory, writable: true, optional: false };
        items.extend(plan.pinned().into_iter().map(|dir| (dir, pin)));
        // A command that reads only what is declared still starts somewhere, and a write beside
        // its outputs must fail, also beneath the private `/tmp`.
        for dir in [plan.workspace(), plan.cwd()] {
            let Rule { access, origin, .. } = plan.rule_for(dir);
            if *access == Access::None && matches!(origin, Origin::Default | Origin::System) {
                items.entry(dir).or_insert(Item::Frame);
            }
        }
        for dir in folds.directories() {
            items.retain(|path, item| *item != Item::Frame || !is_within(path, dir));
            let whole = Item::Host { kind: FileKind::Directory, writable: false, optional: false };
            items.insert(dir, whole);
        }
        View { items, private, temp: Path::new(temp) }
    }

    /// What lies beneath this view.
    pub fn layers(
        &'a self,
        plan: &'a Plan,
        abi: u32,
        support: Support,
        host_proxy: Option<&'a Proxy>,
    ) -> Layers<'a> {
        let (system, private, temp) = (System::Private, &self.private[..], self.temp);
        Layers { plan, abi, support, system, private, temp, host_proxy }
    }
}

/// Whether a read grant beneath `dir` has a hole. Landlock's grant on a writable `dir` would cover
/// that hole too, so `dir` then stays a frame.
fn hides_beneath(plan: &Plan, dir: &str) -> bool {
    let is_hole =
        |rule: &&Rule| rule.access == Access::None && !rule.guard && rule.origin != Origin::System;
    plan.rules().iter().filter(is_hole).any(|rule| is_within(&rule.path, dir))
}

/// What shows `rule`, unless the mount above it does already.
fn item(plan: &Plan, rule: &Rule) -> Option<Item<'static>> {
    let Rule { kind, access, guard, .. } = *rule;
    let above = || rule.path.parent().map(|dir| plan.rule_for(dir).access);
    Some(match (&rule.origin, access) {
        _ if kind == FileKind::Absent => return None,
        (Origin::System, Access::Read) => Item::Proc,
        // A device works on a read-only mount, where its mode cannot be changed.
        (Origin::System, Access::Write) => Item::Host { kind, writable: false, optional: true },
        (Origin::System, Access::None) => Item::Frame,
        (_, Access::None) if above().is_none() => Item::Frame,
        // What the init cannot reach the command cannot either, unless it can change the way there.
        (_, Access::None) => Item::Mask { kind, optional: !guard },
        (_, Access::Read) if above() == Some(Access::Read) && !is_within(&rule.path, "/dev") => {
            return None;
        }
        _ => Item::Host { kind, writable: access == Access::Write, optional: false },
    })
}
