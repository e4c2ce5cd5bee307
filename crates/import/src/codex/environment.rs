//! Codex's `shell_environment_policy`.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{merged, setting};
use crate::{Node, Output};
use provebox_core::Error;
use provebox_core::passed_variables;

const KEYS: &[&str] = &[
    "exclude",
    "experimental_use_profile",
    "filters",
    "ignore_default_excludes",
    "include_only",
    "inherit",
    "set",
];
/// What `inherit = "core"` passes.
const CORE: &[&str] = &["HOME", "LOGNAME", "PATH", "SHELL", "USER"];
const USUAL_EXCLUDES: [&str; 3] = ["*KEY*", "*SECRET*", "*TOKEN*"];

/// `masked` names the variables whose values Codex keeps from the command. It returns those of them that
/// no setting takes away altogether.
pub(super) fn import<'a>(
    layers: &[Node<'_>],
    masked: &[Node<'a>],
    out: &mut Output,
) -> Result<Vec<&'a str>, Error> {
    layers.iter().try_for_each(|layer| layer.only(&[KEYS]))?;
    let list = |name| {
        let items = setting(layers, name).items()?.into_iter();
        items.map(|item| Ok((item.text()?, item))).collect::<Result<Vec<_>, Error>>()
    };
    let (mut excluded, mut included) = (list("exclude")?, list("include_only")?);
    for (pattern, filter) in merged(layers, "filters")? {
        match filter.word(&["exclude", "include"])? {
            "exclude" => excluded.push((pattern, filter)),
            _ => included.push((pattern, filter)),
        }
    }
    let (inherit, unguarded) =
        (setting(layers, "inherit"), setting(layers, "ignore_default_excludes"));
    if !unguarded.flag()? {
        excluded.extend(USUAL_EXCLUDES.map(|pattern| (pattern, unguarded.clone())));
    }
    let inherited = if inherit.is_set() { inherit.word(&["all", "core", "none"])? } else { "all" };
    let (excludes, includes) = (matcher(&excluded)?, matcher(&included)?);
    let not_included =
        |name: &str| included.first().map(|(_, from)| from).filter(|_| !includes.is_match(name));
    let masker = |name: &str| masked.iter().find(|from| from.value == name);
    let withholder = |name: &str| {
        let is_inherited = inherited == "all" || inherited == "core" && CORE.contains(&name);
        let excluder = || excludes.matches(name).first().map(|&index| &excluded[index].1);
        let from = (!is_inherited).then_some(&inherit).or_else(excluder);
        from.or_else(|| not_included(name)).or_else(|| masker(name))
    };

    let mut set = merged(layers, "set")?;
    set.retain(|name, _| not_included(name).or_else(|| masker(name)).is_none());
    for (name, value) in &set {
        out.add("env.set", &format!("{name}={}", value.text()?), value)?;
    }
    for name in passed_variables().filter(|name| !set.contains_key(name)) {
        withholder(name).map_or(Ok(()), |from| out.add("env.unset", name, from))?;
    }
    for (name, from) in &included {
        if name.contains(['*', '?']) {
            out.leave_out(from, "name each variable in env.pass");
        } else if withholder(name).is_none() && !set.contains_key(name) {
            out.add("env.pass", name, from)?;
        }
    }
    // Where no setting asks for the usual excludes, they must not cancel a credential that is named.
    let is_given = |name: &&str| {
        let is_excluded = excludes.matches(name).iter().any(|&at| !excluded[at].1.value.is_null());
        inherited == "all" && !is_excluded && not_included(name).is_none()
    };
    Ok(masked.iter().filter_map(|name| name.value.as_str()).filter(is_given).collect())
}

/// Its patterns ignore case, and know only `*` and `?`.
fn matcher(patterns: &[(&str, Node<'_>)]) -> Result<GlobSet, Error> {
    let mut set = GlobSetBuilder::new();
    for (pattern, from) in patterns {
        let plain = globset::escape(pattern).replace("[*]", "*").replace("[?]", "?");
        let glob = GlobBuilder::new(&plain).case_insensitive(true).backslash_escape(false).build();
        set.add(glob.map_err(|error| from.error(error.kind()))?);
    }
    set.build().map_err(|error| Error::invalid(format!("shell_environment_policy: {error}")))
}
