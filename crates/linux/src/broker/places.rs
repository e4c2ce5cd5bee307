//! The plan's rules, as the broker needs them.

use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::paths::{beneath, deepest, is_within, order};
use provebox_core::text::word;
use provebox_core::{Access, FileKind, Origin};

use super::Layers;
use super::wire::place::{
    CLOSED, DEVICE, GRANTED, HIDDEN, LOCKS, PORT, SETTINGS, SHARED_MEMORY, SOCKET, WITHHELD,
};
use crate::landlock::{Grant, Rights, Ruleset, System};

/// What `wire::place` describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Places {
    /// Parents first.
    pub(super) zones: Vec<(PathBuf, u8)>,
    others: Vec<(u8, PathBuf)>,
}

impl Places {
    pub(super) fn of(layers: &Layers<'_>) -> Self {
        let (plan, withholds) = (layers.plan, layers.withholds());
        let mut places = Places { zones: Vec::new(), others: Vec::new() };
        for &(dir, rights) in layers.private {
            match rights {
                Rights::Write => places.add(dir, GRANTED),
                Rights::Device => places.add(dir, DEVICE),
                _ => {}
            }
        }
        // Without Landlock to withhold it, an absent guard is not enforced.
        let rules = plan.rules().iter().filter(|rule| withholds || rule.kind != FileKind::Absent);
        for rule in rules {
            let zone = match rule.access {
                Access::Write if rule.origin == Origin::System => DEVICE,
                Access::Write => GRANTED,
                Access::None if rule.guard => HIDDEN,
                // All that no zone covers is closed.
                _ if places.zone_of(&rule.path) == CLOSED => continue,
                _ => CLOSED,
            };
            places.add(&rule.path, zone);
        }
        // Landlock's grants reach down through mounts, so the private `/tmp` can be one of these.
        for (dir, zone) in places.zones.iter_mut().filter(|(_, zone)| withholds && *zone == GRANTED)
        {
            if beneath(plan.rules(), |rule| &rule.path, dir).iter().any(|rule| rule.guard) {
                *zone = WITHHELD;
            }
        }

        let ports = plan.allowed_ports().iter().chain(
            layers.host_proxy.map(|proxy| &proxy.port).filter(|_| layers.system == System::Shared),
        );
        places.others.extend(ports.map(|port| (PORT, port.to_string().into())));
        places.others.extend(plan.allowed_sockets().iter().map(|path| (SOCKET, path.clone())));
        places.others.extend(plan.git_settings().map(|path| (SETTINGS, path.into())));
        if layers.watches_files() && plan.git_settings().next().is_some() {
            places.others.push((LOCKS, layers.temp.into()));
        }
        let is_ruled = |rule: &provebox_core::Rule| is_within(&rule.path, "/dev/shm");
        if layers.system == System::Shared
            && plan.rule_for("/dev/shm").origin == Origin::System
            && !plan.rules().iter().any(is_ruled)
        {
            places.others.push((SHARED_MEMORY, layers.temp.into()));
        }
        places
    }

    /// The first zone that is added at a path stays.
    fn add(&mut self, path: &Path, zone: u8) {
        if let Err(at) = self.zones.binary_search_by(|(known, _)| order(known, path)) {
            self.zones.insert(at, (path.into(), zone));
        }
    }

    fn zone_of(&self, path: &Path) -> u8 {
        deepest(&self.zones, |(dir, _)| dir, path).map_or(CLOSED, |&(_, zone)| zone)
    }

    pub(super) fn any_withheld(&self) -> bool {
        self.zones.iter().any(|&(_, zone)| zone == WITHHELD)
    }

    /// Turns the write grants of `ruleset` in withheld zones into read grants.
    pub(super) fn withhold(&self, ruleset: &mut Ruleset) {
        for grant in &mut ruleset.grants {
            if let Grant::Beneath { path, rights, .. } | Grant::Entries { dir: path, rights, .. } =
                grant
                && matches!(rights, Rights::Write | Rights::WriteDevices)
                && self.zone_of(path) == WITHHELD
            {
                *rights = Rights::Read;
            }
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let zones = self.zones.iter().map(|(path, zone)| (zone, path));
        let all = zones.chain(self.others.iter().map(|(kind, text)| (kind, text)));
        let mut bytes = Vec::new();
        for (&kind, text) in all {
            bytes.push(kind);
            bytes.extend((text.as_os_str().len() as u32).to_le_bytes());
            bytes.extend_from_slice(text.as_os_str().as_encoded_bytes());
        }
        bytes
    }
}

impl fmt::Display for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let withheld = self.zones.iter().filter(|(_, zone)| *zone == WITHHELD);
        withheld.enumerate().try_for_each(|(index, (path, _))| {
            write!(f, "{} {}", if index == 0 { ", which alone writes" } else { "" }, word(path))
        })
    }
}
