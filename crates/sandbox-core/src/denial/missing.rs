//! What a command did not find because a view leaves out what the plan does not show.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{Access, FileKind, Origin, Plan};

const MAX_DIRECTORIES: usize = 64;

/// The path on the host that the command probably meant by `name`, if the plan withholds it. One
/// that `writes` needed the directory.
pub(super) fn withheld(plan: &Plan, name: &Path, writes: bool) -> Option<PathBuf> {
    let is_withheld = |path: &Path| path.exists() && plan.access(path) == Access::None;
    let direct = plan.command.cwd.join(name);
    if is_withheld(direct.parent().filter(|_| writes).unwrap_or(&direct)) {
        return Some(direct);
    }
    if writes || name.is_absolute() || plan.sandbox.profile.is_open() {
        return None;
    }
    // A shell names a program as it was typed, and a compiler a header or a module.
    let path = plan.command.env.get(OsStr::new("PATH")).filter(|_| name.components().count() == 1);
    let programs = path.into_iter().flat_map(std::env::split_paths).map(|dir| dir.join(name));
    let text = name.to_string_lossy();
    let spellings =
        [name.to_owned(), format!("{text}.js").into(), (text.replace('.', "/") + ".py").into()];
    let sources = beside_inputs(plan)
        .into_iter()
        .flat_map(|dir| spellings.iter().map(move |name| dir.join(name)));
    programs.chain(sources).find(|path| path.is_file() && is_withheld(path))
}

/// The directories that were declared, and those of the single files that were.
fn beside_inputs(plan: &Plan) -> BTreeSet<&Path> {
    let inputs = plan
        .sandbox
        .rules
        .iter()
        .filter(|rule| matches!(rule.origin, Origin::User | Origin::Program));
    let mut dirs = BTreeSet::from([plan.command.cwd.as_path()]);
    for rule in inputs.filter(|rule| rule.access != Access::None) {
        let dir = rule.path.parent().filter(|_| rule.kind == FileKind::File).unwrap_or(&rule.path);
        if dirs.insert(dir) && dirs.len() >= MAX_DIRECTORIES {
            break;
        }
    }
    dirs
}
