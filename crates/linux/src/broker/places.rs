//! The plan's rules, as the broker needs them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{Access, FileKind, Origin};

use super::Layers;
use super::wire::place::{CLOSED, DEVICE, GRANTED, HIDDEN, PORT, SHARED_MEMORY, SOCKET, WITHHELD};
use crate::Step;
use crate::landlock::{Rights, System};

/// What `wire::place` describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Places {
    zones: BTreeMap<PathBuf, u8>,
    others: Vec<(u8, PathBuf)>,
}

impl Places {
    pub(super) fn of(layers: &Layers<'_>) -> Self {
        let (plan, withholds) = (layers.plan, layers.withholds());
        let private = layers.private.iter().filter_map(|&(dir, rights)| match rights {
            Rights::Write => Some((dir.to_owned(), GRANTED)),
            Rights::Device => Some((dir.to_owned(), DEVICE)),
            _ => None,
        });
        let mut places = Places { zones: private.collect(), others: Vec::new() };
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
            places.zones.entry(rule.path.clone()).or_insert(zone);
        }
        // Landlock's grants reach down through mounts, so the private `/tmp` can be one of these.
        let guards = plan.rules().iter().filter(|rule| rule.guard && withholds);
        for dir in guards.flat_map(|guard| guard.path.ancestors()) {
            if let Some(zone @ &mut GRANTED) = places.zones.get_mut(dir) {
                *zone = WITHHELD;
            }
        }

        let ports = plan.allowed_ports().iter().chain(&layers.proxy_port);
        places.others.extend(ports.map(|port| (PORT, port.to_string().into())));
        places.others.extend(plan.allowed_sockets().iter().map(|path| (SOCKET, path.clone())));
        let is_ruled = |rule: &provebox_core::Rule| rule.path.starts_with("/dev/shm");
        if layers.system == System::Shared
            && plan.rule_for("/dev/shm").origin == Origin::System
            && !plan.rules().iter().any(is_ruled)
        {
            places.others.push((SHARED_MEMORY, layers.temp.into()));
        }
        places
    }

    fn zone_of(&self, path: &Path) -> u8 {
        path.ancestors().find_map(|dir| self.zones.get(dir).copied()).unwrap_or(CLOSED)
    }

    pub(super) fn any_withheld(&self) -> bool {
        self.zones.values().any(|&zone| zone == WITHHELD)
    }

    /// Turns the write grants of `ruleset` in withheld zones into read grants.
    pub(super) fn withhold(&self, ruleset: &mut [Step]) {
        for step in ruleset {
            if let Step::Allow { path, rights, .. } | Step::AllowEntries { dir: path, rights, .. } =
                step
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
            bytes.extend_from_slice(text.as_os_str().as_encoded_bytes());
            bytes.push(0);
        }
        bytes
    }
}

impl fmt::Display for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let withheld = self.zones.iter().filter(|(_, zone)| **zone == WITHHELD);
        withheld.enumerate().try_for_each(|(index, (path, _))| {
            write!(f, "{} {}", if index == 0 { ", which alone writes" } else { "" }, word(path))
        })
    }
}
