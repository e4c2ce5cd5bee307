//! From a plan to a Landlock ruleset.

use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use provebox::backend::{Origin, Rule};
use provebox::{Access, Plan};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

/// The first that controls truncation.
const VERSION: ABI = ABI::V3;

#[derive(Debug)]
pub(crate) struct Grant {
    path: PathBuf,
    writable: bool,
    /// Whether the command may go without it if it cannot be opened.
    optional: bool,
}

/// A ruleset that denies every use of a file. By default the crate would settle for less.
pub(crate) fn empty() -> Result<RulesetCreated, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(VERSION))?.create()
}

pub(crate) fn build(plan: &Plan, temp: &Path) -> io::Result<RulesetCreated> {
    let temp = Grant { path: temp.to_owned(), writable: true, optional: false };
    let mut ruleset = empty().map_err(io::Error::other)?;
    for Grant { path, writable, optional } in grants(plan)?.into_iter().chain([temp]) {
        // A plan's paths are real, so a link on the way was put there since.
        let (flags, no_links) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        let file = match rustix::fs::openat2(CWD, &path, flags, Mode::empty(), no_links) {
            Ok(file) => file,
            Err(_) if optional => continue,
            Err(error) => return Err(io::Error::other(format!("cannot open {path:?}: {error}"))),
        };
        let mut rights = match writable {
            true => AccessFs::from_all(VERSION) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
            false => AccessFs::from_read(VERSION),
        };
        if !FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_dir() {
            rights &= AccessFs::from_file(VERSION);
        }
        ruleset = ruleset.add_rule(PathBeneath::new(file, rights)).map_err(io::Error::other)?;
    }
    Ok(ruleset)
}

/// A part of the system, such as `/dev`, that lies inside a write grant. Nothing can be withheld
/// there, and no control stands for it as `protect` does for a guard.
pub(crate) fn inexpressible(plan: &Plan) -> Option<&Path> {
    let withheld = |rule: &&Rule| rule.access != Access::Write && !rule.guard;
    let is_writable = |dir: &Path| plan.rule_for(dir).access == Access::Write;
    let mut paths = plan.rules().iter().filter(withheld).map(|rule| rule.path.as_path());
    paths.find(|path| path.parent().is_some_and(is_writable))
}

/// Guards are left out: a plan that has one needs `protect`, which this backend does not claim.
pub(crate) fn grants(plan: &Plan) -> io::Result<Vec<Grant>> {
    let mut grants = Vec::new();
    for rule in plan.rules().iter().filter(|rule| !rule.guard) {
        let (path, optional) = (rule.path.clone(), rule.origin == Origin::System);
        match rule.access {
            Access::Write => grants.push(Grant { path, writable: true, optional }),
            Access::Read => read(plan, Grant { path, writable: false, optional }, &mut grants)?,
            Access::None => {}
        }
    }
    Ok(grants)
}

/// Landlock only adds rights, so a path is hidden by granting all that is beside it.
fn read(plan: &Plan, grant: Grant, grants: &mut Vec<Grant>) -> io::Result<()> {
    let is_hole = |rule: &Rule| rule.access == Access::None && rule.path.starts_with(&grant.path);
    if !plan.rules().iter().any(is_hole) || !grant.path.is_dir() {
        grants.push(grant);
        return Ok(());
    }
    for entry in fs::read_dir(&grant.path)? {
        let path = entry?.path();
        if plan.rule_for(&path).access == Access::Read {
            read(plan, Grant { path, writable: false, optional: true }, grants)?;
        }
    }
    Ok(())
}
