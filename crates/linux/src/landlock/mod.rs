//! A plan's file rules as Landlock grants.
//!
//! Landlock only adds rights, so a hole in a grant is made by granting what is beside it, in each
//! directory on the way down. Nothing can be withheld inside a write grant that way, since the
//! command could not then make new files beside it: guards are left to mounts, or to the broker.

#[cfg(target_os = "linux")]
mod bits;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::paths::{is_within, order};
use provebox_core::{Access, FileKind, Origin, Plan, Rule};

/// The first ABI that lets a file move between directories.
pub const ABI_REFER: u32 = 2;
/// The first ABI that controls truncation.
pub(crate) const ABI_TRUNCATE: u32 = 3;
/// The first ABI that keeps signals and abstract sockets inside.
pub const ABI_SCOPES: u32 = 6;
/// The first ABI that tells the run's own socket files from the host's.
pub const ABI_SOCKET_FILES: u32 = 9;

/// A Landlock layer: it denies all that its ABI can, but for the grants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruleset {
    /// The kernel's Landlock ABI.
    pub abi: u32,
    /// Whether it denies reading too.
    pub reads: bool,
    /// What it allows.
    pub grants: Vec<Grant>,
}

/// One rule of a ruleset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    /// Access beneath a path.
    Beneath {
        /// The path.
        path: PathBuf,
        /// What is allowed.
        rights: Rights,
        /// Whether the path may be missing.
        optional: bool,
    },
    /// Access beneath each entry that a directory has now, but for some.
    Entries {
        /// The directory.
        dir: PathBuf,
        /// What is allowed.
        rights: Rights,
        /// The names to leave out.
        except: Vec<OsString>,
    },
    /// Opening the terminal that is on stdio, if one is.
    Terminal,
}

/// What a grant allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Listing directories.
    List,
    /// Reading and executing.
    Read,
    /// The same, for a file. The kernel would refuse the right to list it, which takes a second try.
    ReadFile,
    /// The same, for the empty file that covers a hidden one, and only while it does.
    ReadMask,
    /// Everything but making or controlling devices.
    Write,
    /// Reading, writing and controlling what exists.
    Device,
    /// [`Write`](Rights::Write), and controlling devices.
    WriteDevices,
    /// Connecting to a socket.
    Connect,
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Rights::List => "listing",
            Rights::Connect => "connecting to",
            Rights::Read | Rights::ReadFile => "reading",
            Rights::ReadMask => "reading the empty file at",
            Rights::Write => "writing",
            Rights::Device => "using",
            Rights::WriteDevices => "writing and using",
        })
    }
}

/// The `landlock` crate builds only for Linux. No other host can learn a container's ABI, so none
/// sends a ruleset. If one did, the kernel would refuse it, since it would handle nothing.
#[cfg(not(target_os = "linux"))]
mod bits {
    impl super::Rights {
        pub(crate) fn bits(self) -> u64 {
            0
        }
    }

    impl super::Ruleset {
        pub(crate) fn handled(&self) -> u64 {
            0
        }

        pub(crate) fn scopes(&self) -> u64 {
            0
        }
    }
}

/// Whose `/dev`, `/proc` and `/tmp` the command sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// The host's, so Landlock must keep it out of them.
    Shared,
    /// Its own.
    Private,
}

/// The ruleset for `plan`, with `extra` grants for the backend's own private directories.
pub fn ruleset(plan: &Plan, abi: u32, system: System, extra: &[(&Path, Rights)]) -> Ruleset {
    let mut grants = Vec::new();
    let rules = plan.rules();
    if rules[0].access == Access::None {
        // Interpreters list a directory to find a module, even one that was granted by name.
        grants.push(Grant::Beneath { path: "/".into(), rights: Rights::List, optional: false });
    }
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| !rule.guard) {
        let Some(rights) = rights(rule) else { continue };
        let beneath =
            rules[index + 1..].iter().take_while(|other| is_within(&other.path, &rule.path));
        let is_hole = |other: &&Rule| {
            // With a private view, mounts put the system's directories out of reach already.
            // And `/proc` gains entries all the time, so it cannot be granted one by one.
            let mounted = other.origin == Origin::System
                || is_within(&other.path, "/proc")
                || rule.access == Access::Write;
            other.access < rule.access && !other.guard && !(system == System::Private && mounted)
        };
        grant(rule, rights, beneath.filter(is_hole).map(|hole| hole.path.as_path()), &mut grants);
    }
    let extra = extra.iter().map(|&(path, rights)| Grant::Beneath {
        path: path.into(),
        rights,
        optional: false,
    });
    grants.extend(extra);
    let sockets = plan.allowed_sockets().iter().filter(|_| abi >= ABI_SOCKET_FILES);
    grants.extend(sockets.map(|path| Grant::Beneath {
        path: path.clone(),
        rights: Rights::Connect,
        optional: false,
    }));
    grants.push(Grant::Terminal);
    Ruleset { abi, reads: true, grants }
}

fn rights(rule: &Rule) -> Option<Rights> {
    match rule.access {
        Access::None => None,
        _ if rule.kind == FileKind::Absent => None,
        Access::Read if rule.kind == FileKind::File => Some(Rights::ReadFile),
        Access::Read => Some(Rights::Read),
        Access::Write if is_within(&rule.path, "/dev") => Some(Rights::WriteDevices),
        Access::Write => Some(Rights::Write),
    }
}

/// Grants `rights` beneath `rule`, around `holes`, which come parents first.
fn grant<'a>(
    rule: &Rule,
    rights: Rights,
    holes: impl Iterator<Item = &'a Path>,
    grants: &mut Vec<Grant>,
) {
    // The directories on the way to the holes, parents first, each with the names to leave out.
    let mut split: Vec<(&Path, Vec<OsString>)> = Vec::new();
    let mut last: Option<&Path> = None;
    for hole in holes {
        if last.is_some_and(|outer| is_within(hole, outer)) {
            continue;
        }
        last = Some(hole);
        for path in hole.ancestors().take_while(|path| order(path, &rule.path).is_ne()) {
            let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { break };
            match split.binary_search_by(|(known, _)| order(known, dir)) {
                Err(at) => split.insert(at, (dir, vec![name.into()])),
                Ok(at) => {
                    split[at].1.push(name.into());
                    break;
                }
            }
        }
    }
    let whole = if split.is_empty() { rights } else { Rights::List };
    let optional = rule.origin == Origin::System;
    grants.push(Grant::Beneath { path: rule.path.clone(), rights: whole, optional });
    let entries = |(dir, except): (&Path, _)| Grant::Entries { dir: dir.into(), rights, except };
    grants.extend(split.into_iter().map(entries));
}
