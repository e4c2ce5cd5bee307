//! A recipe for a person to read. Each step reads as an order, and as the end of "cannot …".

use std::fmt;

use provebox_core::text::word;

use super::{Arrange, Confine, Isolate, Mount, Node, Piece, Prepare, Recipe, Source, Step};
use crate::landlock::Grant;
use crate::limits::Allotment;

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.isolate.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        for step in &self.arrange {
            writeln!(f, "{step}")?;
            if let Arrange::Build(pieces) | Arrange::Amend(pieces) = step {
                pieces.iter().try_for_each(|piece| writeln!(f, "  {piece}"))?;
            }
        }
        for step in &self.prepare {
            writeln!(f, "{step}")?;
            if let Prepare::Ruleset(ruleset) | Prepare::Broker(_, Some(ruleset)) = step {
                ruleset.grants.iter().try_for_each(|grant| writeln!(f, "  {grant}"))?;
            }
        }
        writeln!(f, "fork, and in the command's process:")?;
        self.confine.iter().try_for_each(|step| writeln!(f, "  {step}"))
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Isolate(step) => step.fmt(f),
            Step::Arrange(step) => step.fmt(f),
            Step::Piece(step) => step.fmt(f),
            Step::Prepare(step) => step.fmt(f),
            Step::Grant(step) => step.fmt(f),
            Step::Confine(step) => step.fmt(f),
        }
    }
}

impl fmt::Display for Isolate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Isolate::TakeOver => write!(f, "take over as the init of a new PID namespace"),
            Isolate::CloseInherited => write!(f, "close inherited descriptors"),
            Isolate::WatchCaller => write!(f, "watch for the caller's end"),
            Isolate::Namespaces { namespaces, .. } => {
                write!(f, "make namespaces: User, {}", names(namespaces))
            }
            Isolate::AdoptOrphans => write!(f, "adopt orphans"),
        }
    }
}

impl fmt::Display for Arrange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Arrange::Build(_) => write!(f, "build and enter a view of the file system"),
            Arrange::Verify { path, .. } => write!(f, "confirm the mount at {}", word(path)),
            Arrange::Seal(path) => write!(f, "make {} read-only", word(path)),
            Arrange::Amend(_) => write!(f, "add to the view"),
            Arrange::ReopenNull => write!(f, "reopen /dev/null on stdio"),
        }
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Piece::Bound(bytes) => write!(f, "bound the stage to {bytes} bytes"),
            Piece::Stage(path, Node::Directory(mode)) => {
                write!(f, "stage directory {} ({mode:03o})", word(path))
            }
            Piece::Stage(path, Node::File) => write!(f, "stage file {}", word(path)),
            Piece::Stage(path, Node::Link(text)) => {
                write!(f, "stage link {} -> {}", word(path), word(text))
            }
            Piece::Mount(mount) => mount.fmt(f),
        }
    }
}

impl fmt::Display for Prepare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Prepare::OpenChannel(routes) => write!(f, "open {routes}"),
            Prepare::Broker(broker, _) => broker.fmt(f),
            Prepare::Ruleset(ruleset) => {
                write!(f, "build a Landlock ruleset (ABI {})", ruleset.abi)
            }
            Prepare::TakeTerminal => write!(f, "take the private terminal"),
            Prepare::DropCapabilities => write!(f, "drop capabilities"),
            Prepare::NoNewPrivileges => write!(f, "forbid new privileges"),
            Prepare::Deadline(time) => write!(f, "end the tree after {time:?} at the latest"),
            Prepare::Sample(limits) => write!(f, "sample the tree, and end it past {limits}"),
            Prepare::AwaitService => write!(f, "wait until that network is served"),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Grant::Beneath { path, rights, .. } => write!(f, "allow {rights} {}", word(path)),
            Grant::Entries { dir, rights, except } => {
                write!(f, "allow {rights} each entry of {} but {}", word(dir), words(except))
            }
            Grant::Terminal => write!(f, "allow the terminal on stdio"),
        }
    }
}

impl fmt::Display for Confine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Confine::EnterRuleset => write!(f, "apply Landlock"),
            Confine::LeadJob => write!(f, "lead the terminal's foreground job"),
            Confine::Limit(resource, most) => write!(f, "limit {resource} to {most}"),
            Confine::JoinCgroups(cgroups) => {
                let cgroups = Vec::from_iter(cgroups.iter().map(Allotment::to_string));
                write!(f, "join {}", cgroups.join(", and "))
            }
            Confine::MakeCache(dir) => write!(f, "make {}, if allowed", word(dir)),
            Confine::Filter(groups) => write!(f, "filter system calls: {}", names(groups)),
            Confine::Directory(dir) => write!(f, "start in {}", word(dir)),
            // The values may be secrets.
            Confine::Environment(env) => write!(f, "set {}", words(env.keys())),
        }
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = word(&self.target);
        match &self.source {
            Source::Host => write!(f, "mount {target}")?,
            Source::Elsewhere(path) => write!(f, "mount {} at {target}", word(path))?,
            Source::HostLink => write!(f, "mount the link {target}")?,
            Source::Staged(path) => write!(f, "mount staged {} at {target}", word(path))?,
            Source::Proc | Source::Terminals => write!(f, "mount a new {target}")?,
        }
        f.write_str(if self.writable { " writable" } else { " read-only" })?;
        f.write_str(if self.devices { ", with devices" } else { "" })?;
        f.write_str(if self.optional { ", if there" } else { "" })
    }
}

fn names(items: &[impl fmt::Debug]) -> String {
    items.iter().map(|item| format!("{item:?}")).collect::<Vec<_>>().join(", ")
}

fn words(items: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> String {
    items.into_iter().map(word).collect::<Vec<_>>().join(" ")
}
