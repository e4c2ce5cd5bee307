//! The order of the steps that all backends share.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use provebox_core::{Plan, Routes};

use super::{Arrange, Confine, Isolate, Prepare, Recipe};
use crate::broker::Broker;
use crate::landlock::Ruleset;
use crate::limits::{self, Resource, Sampled, TreeLimits};
use crate::seccomp::Group;

/// How long after its timeout the init ends a tree by itself. Supervision's grace is over by then.
const OVERDUE: Duration = Duration::from_millis(1500);
/// A longer timeout is left to supervision.
const LONGEST: Duration = Duration::from_secs(u32::MAX as u64 / 2);

/// All that goes into a recipe.
pub struct Parts<'a> {
    /// What to enforce.
    pub plan: &'a Plan,
    /// The backend's own first phase.
    pub isolate: Vec<Isolate>,
    /// Its second.
    pub arrange: Vec<Arrange>,
    /// What the library serves on sockets of the run's own network.
    pub routes: Option<&'a Routes>,
    /// The broker, and its Landlock layer.
    pub broker: Option<(Broker, Option<Ruleset>)>,
    /// The command's Landlock layer.
    pub ruleset: Option<Ruleset>,
    /// Whether a stream is a terminal that the command is to control.
    pub has_terminal: bool,
    /// The limits on the whole tree.
    pub tree: &'a TreeLimits,
    /// What seccomp denies, or sends to the broker.
    pub filter: Vec<Group>,
    /// The command's variables.
    pub environment: BTreeMap<OsString, OsString>,
}

impl Parts<'_> {
    /// Puts them in order.
    pub fn assemble(self) -> Recipe {
        let Parts {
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
        } = self;
        let has_ruleset = ruleset.is_some();
        let prepare = [
            // First, so that the proxy starts while the init does the rest.
            routes.map(|routes| Prepare::OpenChannel(Box::new(routes.clone()))),
            broker.map(|(broker, layer)| Prepare::Broker(broker, layer)),
            ruleset.map(Prepare::Ruleset),
            has_terminal.then_some(Prepare::TakeTerminal),
            Some(Prepare::DropCapabilities),
            Some(Prepare::NoNewPrivileges),
            plan.limits()
                .timeout
                .filter(|&it| it < LONGEST)
                .map(|it| Prepare::Deadline(it + OVERDUE)),
            (tree.sampled != Sampled::default()).then_some(Prepare::Sample(tree.sampled)),
            routes.map(|_| Prepare::AwaitService),
        ];

        // The init counts as one of the processes, and so does its parent if that made the namespaces.
        let has_parent = isolate.iter().any(|step| matches!(step, Isolate::Namespaces { .. }));
        let processes = tree.processes.map(|count| count.saturating_add(1 + u64::from(has_parent)));
        let cache = environment.get(OsStr::new("XDG_CACHE_HOME")).map(Path::new);
        let mut confine = Vec::from_iter(has_ruleset.then_some(Confine::EnterRuleset));
        confine.extend(has_terminal.then_some(Confine::LeadJob));
        confine.extend(limits::per_process(plan.limits()));
        confine.extend(processes.map(|count| Confine::Limit(Resource::Processes, count)));
        confine
            .extend((!tree.cgroups.is_empty()).then(|| Confine::JoinCgroups(tree.cgroups.clone())));
        // Landlock holds by now, and the filter, which would send this to a suspended broker, not yet.
        confine.extend(
            cache.filter(|dir| dir.ends_with(".cache")).map(|dir| Confine::MakeCache(dir.into())),
        );
        confine.extend([
            Confine::Filter(filter),
            Confine::Directory(plan.cwd().into()),
            Confine::Environment(environment),
        ]);
        Recipe { isolate, arrange, prepare: prepare.into_iter().flatten().collect(), confine }
    }
}
