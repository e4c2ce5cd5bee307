//! The sandbox settings in Codex's `config.toml`, which holds much else.

mod credentials;
mod environment;
mod files;
mod network;

use std::collections::BTreeMap;

use self::files::Files;
use super::{Node, Output, node};
use provebox_core::Source;
use provebox_core::text::{self, show};
use provebox_core::{Error, Host, PolicyText};

const BUILT_IN: [&str; 3] = [":read-only", ":workspace", ":danger-full-access"];
const MODES: [&str; 3] = ["read-only", "workspace-write", "danger-full-access"];
const PROFILE_KEYS: &[&str] =
    &["description", "extends", "filesystem", "network", "workspace_roots"];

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
    // For each of the two that is set, what lets the network be reached, if anything does.
    let (mut openers, mut rules) = (Vec::new(), Vec::new());
    if mode.is_set() {
        let name = mode.word(&MODES)?;
        let base = MODES.iter().zip(BUILT_IN).find(|(mode, _)| **mode == name);
        let opener = built_in(base.map_or(BUILT_IN[0], |(_, base)| base), &mode, &mut files);
        openers.push(match name {
            "workspace-write" => {
                workspace_write(&within(&layers, "sandbox_workspace_write"), &mut files)?
            }
            _ => opener,
        });
    }
    if chosen.is_set() {
        if mode.is_set() {
            out.0.comment(
                "Versions of Codex differ on whether sandbox_mode or default_permissions wins, so\n\
                 this allows only what both do.",
            );
            match mode.value == "danger-full-access" {
                true => files = Files::new(source, host),
                false => files.make_ceiling(),
            }
        }
        let (base, profiles) = lineage(&chosen, &top.get("permissions"))?;
        let opener = base.and_then(|base| built_in(base.value.as_str()?, &base, &mut files));
        files.add_profiles(&profiles, &mut out)?;
        rules = within(&profiles, "network");
        openers.push(opener.or(network::opener(&rules)?));
    } else if !mode.is_set() {
        out.0
            .comment("It sets neither sandbox_mode nor default_permissions, so this is read-only.");
        built_in(BUILT_IN[0], &top, &mut files);
    }
    let unconfined = [&chosen, &mode].into_iter().find(|it| it.is_set());
    if let Some(from) = unconfined.filter(|it| it.value == MODES[2] || it.value == BUILT_IN[2]) {
        out.leave_out(from, "nothing runs unconfined; this writes only the workspace");
    }
    files.finish(&chosen, &mut out)?;
    let proxy = within(&within(&layers, "features"), "network_proxy");
    let mut opened = network::Opened::default();
    if let Some(opener) =
        openers.into_iter().collect::<Option<Vec<_>>>().and_then(|mut it| it.pop())
    {
        network::refuse_other_forms(&top)?;
        opened = network::import(&opener, &rules, &proxy, &mut out)?;
    }
    let variables = within(&layers, "shell_environment_policy");
    let credentials = network::credentials(&proxy)?;
    let given = environment::import(&variables, &credentials::variables(&credentials)?, &mut out)?;
    credentials::import(&credentials, &given, &opened, host, &mut out)?;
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

/// Adds the rules of a built-in profile, and returns `from` if that opens the network.
fn built_in<'a>(name: &str, from: &Node<'a>, files: &mut Files<'a>) -> Option<Node<'a>> {
    files.read_everything(from);
    if name != ":read-only" {
        files.write_workspace(from);
    }
    (name == ":danger-full-access").then(|| from.clone())
}

/// Adds the further roots, and returns the setting that opens the network, if one does.
fn workspace_write<'a>(
    layers: &[Node<'a>],
    files: &mut Files<'a>,
) -> Result<Option<Node<'a>>, Error> {
    let known = ["writable_roots", "network_access", "exclude_slash_tmp", "exclude_tmpdir_env_var"];
    layers.iter().try_for_each(|layer| layer.only(&[&known]))?;
    setting(layers, "writable_roots")
        .items()?
        .iter()
        .try_for_each(|root| files.write_root(root))?;
    let network = setting(layers, "network_access");
    Ok(network.flag()?.then_some(network))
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
        profile.only(&[PROFILE_KEYS])?;
        next = profile.get("extends");
        profiles.insert(0, profile);
    }
    if !profiles.is_empty() && next.value == ":danger-full-access" {
        return Err(next.error("a profile cannot extend this; extend :workspace"));
    }
    Ok((next.is_set().then_some(next), profiles))
}
