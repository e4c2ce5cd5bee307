//! When a run needs the broker, and what the broker is told. Its code is in `helper/init/broker`.

mod places;
#[cfg(test)]
mod tests;
#[path = "../../helper/init/broker/wire.rs"]
pub(crate) mod wire;

use std::fmt;
use std::path::Path;

use provebox_core::{Access, Control, Network, Plan, Survey};
use provebox_egress::Proxy;

use self::places::Places;
use self::wire::{flag, reach};
use crate::landlock::{
    self, ABI_REFER, ABI_SCOPES, ABI_SOCKET_FILES, ABI_TRUNCATE, Grant, Rights, Ruleset, System,
};
use crate::limits::TreeLimits;
use crate::seccomp::{self, Duty, Group};
use crate::{Arrange, Isolate, Parts, Recipe};

/// How much of a broker a host allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// None, for this reason and with this remedy.
    None(&'static str),
    /// One that cannot take the command's descriptors, and so cannot serve sockets.
    WithoutSockets,
    /// All of it.
    Full,
}

/// Why a broker [without sockets](Support::WithoutSockets) is one.
const NO_SOCKETS: &str = "this container does not let the broker take the command's sockets; \
                              allow `pidfd_getfd` in its seccomp profile";

/// What the broker of one run is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub(crate) duties: Vec<Duty>,
    pub(crate) flags: u64,
    pub(crate) reach: u64,
    pub(crate) places: Places,
}

/// What lies beneath a backend's view, or stands in for one: Landlock, the broker and seccomp.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    /// What to enforce.
    pub plan: &'a Plan,
    /// The kernel's Landlock ABI, or 0.
    pub abi: u32,
    /// What the host allows.
    pub support: Support,
    /// Whether there is a view.
    pub system: System,
    /// The backend's own directories.
    pub private: &'a [(&'a Path, Rights)],
    /// The one for temp files.
    pub temp: &'a Path,
    /// The proxy on the host's loopback, if the command reaches it there.
    pub host_proxy: Option<&'a Proxy>,
}

/// Adds to `survey` what any backend gains from the broker, and `controls` of its own.
pub fn claim(survey: Survey, support: Support, controls: &[Control]) -> Survey {
    let all = controls.iter().copied().chain([Control::Trace]);
    let survey = match support {
        Support::Full => survey.claim(all),
        Support::WithoutSockets => survey.claim(all).caveat(Control::Trace, NO_SOCKETS),
        Support::None(why) => all.fold(survey, |survey, control| survey.lack(control, why)),
    };
    claim_with_sockets(survey, support, Control::Loopback)
}

/// Claims `control` if the broker can serve sockets.
pub fn claim_with_sockets(survey: Survey, support: Support, control: Control) -> Survey {
    match support {
        Support::Full => survey.claim([control]),
        Support::WithoutSockets => survey.lack(control, NO_SOCKETS),
        Support::None(why) => survey.lack(control, why),
    }
}

/// Whether a backend with namespaces gives the command a network of its own.
pub fn has_own_network(plan: &Plan) -> bool {
    plan.network() == Network::None
}

impl Layers<'_> {
    /// The recipe that begins with the backend's own two phases.
    pub fn recipe(
        &self,
        isolate: Vec<Isolate>,
        arrange: Vec<Arrange>,
        tree: &TreeLimits,
    ) -> Recipe {
        let Layers { plan, abi, system, .. } = *self;
        // The first ABI would deny every rename between directories, which a view can do without.
        let has_landlock = abi >= ABI_REFER || system == System::Shared;
        let mut ruleset = has_landlock.then(|| landlock::ruleset(plan, abi, system, self.private));
        let broker = self.broker();
        let filter = self.groups(broker.as_ref());
        let broker = broker.map(|broker| {
            let layer =
                ruleset.as_ref().filter(|_| abi >= ABI_REFER).map(|it| own_layer(it, &broker));
            ruleset.iter_mut().for_each(|ruleset| broker.places.withhold(ruleset));
            (broker, layer)
        });
        let is_inside = system == System::Private && has_own_network(plan);
        let routes = Some(plan.routes()).filter(|routes| is_inside && !routes.is_empty());
        let mut environment = plan.environment(self.temp);
        if let Some(proxy) = routes.and_then(Proxy::inside).as_ref().or(self.host_proxy) {
            proxy.announce(plan.routes(), &mut environment);
        }
        let has_terminal = plan.terminal().is_some();
        Parts {
            plan,
            isolate,
            arrange,
            routes,
            broker,
            ruleset,
            has_terminal,
            tree,
            filter,
            environment,
        }
        .assemble()
    }

    /// Whether Landlock withholds what leads to a guard, since no mount can hold that.
    fn withholds(&self) -> bool {
        self.system == System::Shared
            || self.plan.required().contains(&Control::ProtectAbsent) && self.abi >= ABI_REFER
    }

    fn watches_files(&self) -> bool {
        self.withholds() || self.plan.traces()
    }

    /// Whether the command is in the host's network, and may not use all of it.
    fn shares_closed_network(&self) -> bool {
        self.plan.network() != Network::Open
            && (self.system == System::Shared || !has_own_network(self.plan))
    }

    /// The table of what is left to the broker, by backend, plan and ABI.
    fn duties(&self) -> Vec<Duty> {
        let Layers { plan, abi, .. } = *self;
        let is_shared = self.system == System::Shared;
        let watches_files = self.watches_files();
        let hides = plan.rules().iter().any(|rule| rule.guard && rule.access == Access::None);
        // Without `/proc` the broker cannot start, and sockets or settings alone are not worth failing for.
        let has_proc = plan.rule_for("/proc").access != Access::None;
        let tells_sockets_apart = abi < ABI_SOCKET_FILES && has_proc;
        let watches_sockets =
            watches_files || tells_sockets_apart || plan.network() == Network::Loopback;
        let serves_sockets = watches_sockets && self.support == Support::Full;
        let duties = [
            (Duty::Files, watches_files),
            (Duty::Settings, !watches_files && has_proc && plan.git_settings().next().is_some()),
            (Duty::Metadata, watches_files),
            (Duty::Reads, self.withholds() && !is_shared && hides),
            (Duty::Sockets, serves_sockets),
            (Duty::Signals, is_shared && abi < ABI_SCOPES),
            (Duty::Threads, is_shared),
            (Duty::Objects, is_shared),
            (Duty::Interfaces, serves_sockets && self.shares_closed_network()),
        ];
        duties.into_iter().filter_map(|(duty, is_needed)| is_needed.then_some(duty)).collect()
    }

    fn broker(&self) -> Option<Broker> {
        let Layers { plan, abi, .. } = *self;
        let mut duties = self.duties();
        if duties.is_empty() || matches!(self.support, Support::None(_)) {
            return None;
        }
        // Where a grant is withheld, the command finds no Landlock to nest with.
        let places = Places::of(self);
        duties.extend((!places.any_withheld()).then_some(Duty::Nesting));
        let is_shared = self.system == System::Shared;
        let own_network = !is_shared && has_own_network(plan);
        let flags = [
            (flag::TRACE, plan.traces()),
            (flag::READS, duties.contains(&Duty::Reads)),
            (flag::KERNEL_TRUNCATES, abi >= ABI_TRUNCATE || !self.withholds()),
            (flag::KERNEL_MOVES, abi >= ABI_REFER || !is_shared),
            (flag::KERNEL_SCOPES, abi >= ABI_SCOPES || own_network),
            (flag::TERMINALS, is_shared),
        ];
        let reach = match plan.network() {
            Network::Open => reach::ALL,
            Network::Loopback => reach::LOOPBACK,
            _ if own_network => reach::NAMESPACE,
            _ => reach::OWN,
        };
        let flags = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
        Some(Broker { duties, flags, reach, places })
    }

    /// What the filter denies, or sends to `broker`.
    fn groups(&self, broker: Option<&Broker>) -> Vec<Group> {
        let abi = self.abi;
        let duties = broker.map_or(&[][..], |broker| &broker.duties);
        let (is_shared, has) = (self.system == System::Shared, |duty| duties.contains(&duty));
        let is_withholding = broker.is_some_and(|broker| broker.places.any_withheld());
        let shares_network = self.shares_closed_network();
        let more = [
            (Group::UnixDatagrams, abi < ABI_SOCKET_FILES && has(Duty::Sockets)),
            (Group::IpcObjects, is_shared),
            (Group::OtherProcesses, is_shared),
            (Group::Init, !is_shared),
            (Group::ControlOnly, is_shared && abi < ABI_SCOPES),
            (Group::Internet, shares_network && !has(Duty::Sockets)),
            (Group::OddInternet, shares_network && has(Duty::Sockets)),
            (Group::Truncation, abi < ABI_TRUNCATE && (is_shared || is_withholding)),
            (Group::Evasion, broker.is_some()),
            (Group::OddMetadata, has(Duty::Metadata)),
            (Group::OddSignals, has(Duty::Signals)),
            (Group::Bypass, is_withholding),
            (Group::TerminalPeer, is_shared && broker.is_some()),
        ];
        let mut groups = seccomp::common(abi);
        groups.retain(|group| !(*group == Group::UnixSockets && has(Duty::Sockets)));
        groups.extend(more.into_iter().filter_map(|(group, is_needed)| is_needed.then_some(group)));
        groups.extend(duties.iter().copied().map(Group::Broker));
        groups
    }
}

/// The broker's Landlock layer: the command's, with nothing withheld. Unless the broker opens files
/// for reading, it leaves reading alone, which saves most of the rules.
fn own_layer(ruleset: &Ruleset, broker: &Broker) -> Ruleset {
    let reads = broker.flags & flag::READS != 0;
    let is_kept = |grant: &&Grant| match grant {
        Grant::Beneath { rights, .. } | Grant::Entries { rights, .. } => {
            reads
                || !matches!(
                    rights,
                    Rights::List | Rights::Read | Rights::ReadFile | Rights::ReadMask
                )
        }
        Grant::Terminal => true,
    };
    let terminals =
        ["/dev/ptmx", "/dev/pts"].into_iter().filter(|_| broker.flags & flag::TERMINALS != 0);
    let terminals = terminals.map(|path| Grant::Beneath {
        path: path.into(),
        rights: Rights::Device,
        optional: true,
    });
    let grants = ruleset.grants.iter().filter(is_kept).cloned().chain(terminals).collect();
    Ruleset { abi: ruleset.abi, reads, grants }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "start the broker{}", self.places)
    }
}
