//! The sandbox settings in Codex's `config.toml`, which holds much else.

mod environment;
mod files;

use std::collections::BTreeMap;

use self::files::Files;
use super::{Node, Output, node};
use crate::policy::Source;
use crate::text::{self, show};
use crate::{Error, Host, PolicyText};

const BUILT_IN: [&str; 3] = [":read-only", ":workspace", ":danger-full-access"];
const MODES: [&str; 3] = ["read-only", "workspace-write", "danger-full-access"];

/// Settings of Codex's own proxy.
const IDLE: &[&str] = &[
    "allow_upstream_proxy",
    "dangerously_allow_non_loopback_proxy",
    "enable_socks5",
    "enable_socks5_udp",
    "proxy_url",
    "socks_url",
];
const WIDE_PERMISSIONS: [(&str, &str); 2] = [
    ("allow_local_binding", "for the host's own servers, set network.mode to \"loopback\""),
    ("dangerously_allow_all_unix_sockets", "name each socket in network.allow_sockets"),
];

pub(super) fn import(source: &Source, host: &Host) -> Result<PolicyText, Error> {
    let value = node::toml(source)?;
    let top = Node::top(source, &value);
    // The configuration profile in use overrides the top level.
    let mut layers = vec![top.clone()];
    if top.get("profile").is_set() {
        let profile = top.get("profiles").get(top.get("profile").text()?);
        if !profile.is_set() {
            return Err(top.get("profile").error(format_args!("there is no [{}]", profile.key)));
        }
        layers.push(profile);
    }
    let mut out = Output::new("Codex", source);
    let mut files = Files::new(source, host);
    let (mode, chosen) =
        (setting(&layers, "sandbox_mode"), setting(&layers, "default_permissions"));
    if mode.is_set() {
        let name = mode.word(&MODES)?;
        let base = MODES.iter().zip(BUILT_IN).find(|(mode, _)| **mode == name);
        built_in(base.map_or(BUILT_IN[0], |(_, base)| base), &mode, &mut files, &mut out)?;
        if name == "workspace-write" {
            workspace_write(&within(&layers, "sandbox_workspace_write"), &mut files, &mut out)?;
        }
    } else if chosen.is_set() {
        let (base, profiles) = lineage(&chosen, &top.get("permissions"))?;
        base.iter().try_for_each(|base| built_in(base.text()?, base, &mut files, &mut out))?;
        files.add_profiles(&profiles, &mut out)?;
        network(&within(&profiles, "network"), &mut out)?;
    } else {
        out.0
            .comment("It sets neither sandbox_mode nor default_permissions, so this is read-only.");
        built_in(BUILT_IN[0], &top, &mut files, &mut out)?;
    }
    files.finish(&chosen, &mut out)?;
    environment::import(&within(&layers, "shell_environment_policy"), &mut out)?;
    Ok(out.0)
}

/// The key `name` of the last of `layers` that has it.
fn setting<'a>(layers: &[Node<'a>], name: &str) -> Node<'a> {
    let found = layers.iter().rev().map(|layer| layer.get(name)).find(|node| !node.value.is_null());
    found.unwrap_or_else(|| layers[0].get(name))
}

fn within<'a>(layers: &[Node<'a>], name: &str) -> Vec<Node<'a>> {
    layers.iter().map(|layer| layer.get(name)).collect()
}

/// The entries of the table `name` in all of `layers`, of which a later replaces an earlier.
fn merged<'a>(layers: &[Node<'a>], name: &str) -> Result<BTreeMap<&'a str, Node<'a>>, Error> {
    let tables = layers.iter().map(|layer| layer.get(name).entries());
    Ok(tables.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn built_in<'a>(
    name: &str,
    from: &Node<'a>,
    files: &mut Files<'a>,
    out: &mut Output,
) -> Result<(), Error> {
    files.read_everything(from);
    if name != ":read-only" {
        files.write_workspace(from);
    }
    if name == ":danger-full-access" {
        out.leave_out(from, "nothing runs unconfined; this writes only the workspace");
        out.add("network.mode", "open", from)?;
    }
    Ok(())
}

fn workspace_write<'a>(
    layers: &[Node<'a>],
    files: &mut Files<'a>,
    out: &mut Output,
) -> Result<(), Error> {
    let known = ["writable_roots", "network_access", "exclude_slash_tmp", "exclude_tmpdir_env_var"];
    layers.iter().try_for_each(|layer| layer.only(&[&known]))?;
    setting(layers, "writable_roots")
        .items()?
        .iter()
        .try_for_each(|root| files.write_root(root))?;
    let network = setting(layers, "network_access");
    if network.flag()? { out.add("network.mode", "open", &network) } else { Ok(()) }
}

/// What names the built-in profile that `chosen` rests on, and the user's own, farthest first.
fn lineage<'a>(
    chosen: &Node<'a>,
    all: &Node<'a>,
) -> Result<(Option<Node<'a>>, Vec<Node<'a>>), Error> {
    let (mut next, mut profiles) = (chosen.clone(), Vec::<Node<'_>>::new());
    while next.is_set() && !BUILT_IN.contains(&next.text()?) {
        let profile = all.get(next.text()?);
        if !profile.is_set() {
            let own = all.entries()?.into_iter().map(|(name, _)| name);
            return Err(next.error(text::unknown("profile", next.text()?, own.chain(BUILT_IN))));
        }
        if profiles.len() >= 64 || profiles.iter().any(|seen| seen.key == profile.key) {
            return Err(next.error(format_args!("`{}` extends itself", show(next.text()?))));
        }
        profile.only(&[&["description", "extends", "filesystem", "network", "workspace_roots"]])?;
        next = profile.get("extends");
        profiles.insert(0, profile);
    }
    if !profiles.is_empty() && next.value == ":danger-full-access" {
        return Err(next.error("a profile cannot extend this; extend :workspace"));
    }
    Ok((next.is_set().then_some(next), profiles))
}

fn network(layers: &[Node<'_>], out: &mut Output) -> Result<(), Error> {
    let (known, wide) =
        (["enabled", "mode", "domains", "unix_sockets"], WIDE_PERMISSIONS.map(|(name, _)| name));
    layers.iter().try_for_each(|layer| layer.only(&[&known, &wide, IDLE]))?;
    if layers.is_empty() || !setting(layers, "enabled").flag()? {
        return Ok(());
    }
    let mode = setting(layers, "mode");
    if mode.is_set() && mode.word(&["full", "limited"])? == "limited" {
        return Err(mode.inexpressible("its proxy decides by host and port, and reads no request"));
    }
    for (name, advice) in WIDE_PERMISSIONS.iter().filter(|(name, _)| setting(layers, name).is_set())
    {
        out.leave_out(&setting(layers, name), advice);
    }
    for (path, verdict) in merged(layers, "unix_sockets")? {
        if verdict.word(&["allow", "deny", "none"])? == "allow" {
            out.add("network.allow_sockets", path, &verdict)?;
        }
    }
    if !setting(layers, "domains").is_set() {
        return out.add("network.mode", "open", &setting(layers, "enabled"));
    }
    let (mut allowed, mut denied) = (Vec::new(), Vec::new());
    for (pattern, verdict) in merged(layers, "domains")? {
        let list =
            if verdict.word(&["allow", "deny"])? == "allow" { &mut allowed } else { &mut denied };
        let patterns = match pattern.strip_prefix("**.") {
            Some(domain) => vec![domain.to_owned(), format!("*.{domain}")],
            None => vec![pattern.to_owned()],
        };
        list.extend(patterns.into_iter().map(|pattern| (pattern, verdict.clone())));
    }
    out.domains(&allowed, &denied)
}
