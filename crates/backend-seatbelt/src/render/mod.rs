//! From a plan to a profile, with no look at the host but through [`Facts`].

mod files;
mod fold;
mod network;
mod rule;
mod sbpl;
mod system;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::Path;

use provebox_core::text::word;
use provebox_core::{Plan, SpawnError};

use self::files::Layers;
pub(crate) use self::network::Reach;
use self::rule::{Filter, Rule};
pub(crate) use self::sbpl::Profile;

/// The most bytes that Seatbelt takes as compiled rules.
const CAP: usize = 65_535;
/// The longest path that macOS resolves.
const LONGEST_PATH: usize = 1023;
/// A second name for most of the disk. Seatbelt knows a file by its first.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// What a profile needs to know beyond the plan.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    /// The real path of the run's private temp directory.
    pub(crate) scratch: &'a Path,
    /// The real path of the supervisor, whose second half runs inside the sandbox.
    pub(crate) supervisor: &'a Path,
    /// The name of a Mach service that does not exist, and that only this run may look up.
    pub(crate) mark: &'a str,
    /// Every name in a directory, if all can be listed. Only folding asks.
    pub(crate) list: &'a dyn Fn(&Path) -> Option<Vec<OsString>>,
}

/// The profile that enforces `plan` and `reach`, or the part of them that no profile can.
pub(crate) fn render(plan: &Plan, reach: &Reach, facts: &Facts<'_>) -> Result<Profile, SpawnError> {
    check_paths(plan, reach)?;
    let mut layers = Layers::new(plan, facts);
    loop {
        let mut rules = system::rules(plan, facts.mark);
        rules.extend(layers.rules(plan, &reach.sockets));
        rules.extend(network::rules(reach, facts.scratch));
        let size: usize = rules.iter().map(Rule::size).sum();
        if size <= CAP {
            return Ok(Profile::new(&rules, layers.folded()));
        }
        if !fold::shrink(&mut layers, plan, facts, size - CAP) {
            return Err(too_large(&rules, size));
        }
    }
}

fn check_paths(plan: &Plan, reach: &Reach) -> Result<(), SpawnError> {
    let rules = plan.rules().iter().map(|rule| &rule.path);
    for path in rules.chain(&reach.sockets) {
        let problem = if path.as_os_str().len() > LONGEST_PATH {
            "it is longer than 1023 bytes; name a directory above it"
        } else if path.starts_with(DATA_VOLUME) {
            "it may know that file by another name; leave /System/Volumes/Data out of the path"
        } else {
            continue;
        };
        return Err(SpawnError::Unsupported(format!(
            "Seatbelt cannot enforce a rule for {}, since {problem}",
            word(path)
        )));
    }
    Ok(())
}

/// Names the directory whose entries take the most room.
fn too_large(rules: &[Rule], size: usize) -> SpawnError {
    let paths = rules.iter().flat_map(|rule| &rule.filters).filter_map(Filter::path);
    let advice = match fold::by_directory(paths).first() {
        Some((dir, entries)) if entries.len() > 20 => format!(
            "; {} of them are for entries of {}, so name that directory instead",
            entries.len(),
            word(dir)
        ),
        _ => "; name fewer paths and ports, or the directories above the paths".to_owned(),
    };
    SpawnError::Unsupported(format!(
        "the policy's rules may compile to {size} bytes, and Seatbelt takes {CAP}{advice}"
    ))
}
