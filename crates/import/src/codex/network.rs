//! Codex's network. A mode or a profile opens it. The profile's `network` table and the feature
//! `network_proxy`, which have much the same keys, each narrow it.

use super::{PROFILE_KEYS, merged, setting};
use crate::hosts::{Domain, Reach};
use crate::{Node, Output};
use provebox_core::Error;

const KEYS: &[&str] = &["enabled", "mode", "domains", "unix_sockets"];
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

/// The setting in a profile's `network` tables that opens the network, if one does.
pub(super) fn opener<'a>(tables: &[Node<'a>]) -> Result<Option<Node<'a>>, Error> {
    check_keys(tables, &[])?;
    let enabled = (!tables.is_empty()).then(|| setting(tables, "enabled"));
    Ok(if enabled.as_ref().map_or(Ok(false), Node::flag)? { enabled } else { None })
}

/// Other versions of Codex narrow the network in tables that are not read here.
pub(super) fn refuse_other_forms(top: &Node<'_>) -> Result<(), Error> {
    let mut others =
        ["experimental_network", "network_proxy"].map(|name| top.get(name)).into_iter();
    match others.find(Node::is_set) {
        Some(table) => Err(table.error("this is not read; move it to [features.network_proxy]")),
        None => top.get("permissions").get("network").only(&[PROFILE_KEYS]),
    }
}

/// What the imported network lets a command reach through the proxy.
#[derive(Default)]
pub(super) struct Opened {
    pub(super) reach: Reach,
    /// Whether every host has a rule on requests already.
    pub(super) is_limited: bool,
}

/// Adds the network that `opener` has opened, as the tables of the `profile` and the `proxy` narrow it.
pub(super) fn import(
    opener: &Node<'_>,
    profile: &[Node<'_>],
    proxy: &[Node<'_>],
    out: &mut Output,
) -> Result<Opened, Error> {
    let mut limited = None;
    let proxy = enabled_tables(proxy)?;
    let (mut lists, mut denied) = (Vec::new(), Vec::new());
    let (mut sockets, mut closed) = (Vec::new(), Vec::new());
    for tables in [profile, proxy.as_deref().unwrap_or_default()] {
        let Some(mode) = (!tables.is_empty()).then(|| setting(tables, "mode")) else { continue };
        if mode.is_set() && mode.word(&["full", "limited"])? == "limited" {
            limited = Some(mode);
        }
        let wide = WIDE_PERMISSIONS.map(|(name, advice)| (setting(tables, name), advice));
        for (from, advice) in wide.iter().filter(|(from, _)| from.is_set()) {
            out.leave_out(from, advice);
        }
        for (path, verdict) in merged(tables, "unix_sockets")? {
            match verdict.word(&["allow", "deny", "none"])? {
                "allow" => sockets.push((path, verdict)),
                _ => closed.push(path),
            }
        }
        if setting(tables, "domains").is_set() {
            lists.push(domains(tables, &mut denied)?);
        }
    }
    for (path, from) in sockets.iter().filter(|(path, _)| !closed.contains(path)) {
        out.add("network.allow_sockets", path, from)?;
    }
    let allowed = match &lists[..] {
        [] if proxy.is_none() => {
            return match limited {
                Some(mode) => Err(mode.inexpressible("a rule on requests needs a list of domains")),
                None => out.add("network.mode", "open", opener).map(|()| Opened::default()),
            };
        }
        [] => {
            out.leave_out(opener, "features.network_proxy allows no domain");
            return Ok(Opened::default());
        }
        // The feature's list is laid over the profile's, and may replace it.
        [rest @ .., last] => {
            let is_kept = |(name, _): &&Domain<'_>| last.iter().any(|(other, _)| other == name);
            for (_, from) in rest.iter().flatten().filter(|domain| !is_kept(domain)) {
                out.leave_out(from, "features.network_proxy.domains does not list it");
            }
            last
        }
    };
    let reach = out.domains(allowed, &denied, limited.as_ref().map(|_| "GET,HEAD,OPTIONS"))?;
    Ok(Opened { reach, is_limited: limited.is_some() })
}

/// The tables that each describe a kind of credential, whose values Codex's proxy keeps from the command.
pub(super) fn credentials<'a>(proxy: &[Node<'a>]) -> Result<Vec<Node<'a>>, Error> {
    let tables = enabled_tables(proxy)?.unwrap_or_default();
    Ok(merged(&tables, "credentials")?.into_values().collect())
}

/// The tables among the `layers` of the feature, or `None` if it is off. A layer can also be a
/// flag. A table that does not say is taken to be on, which allows less.
fn enabled_tables<'a>(layers: &[Node<'a>]) -> Result<Option<Vec<Node<'a>>>, Error> {
    let (mut is_on, mut tables) = (None, Vec::new());
    for layer in layers {
        let switch = if layer.value.is_object() { layer.get("enabled") } else { layer.clone() };
        if !switch.value.is_null() {
            is_on = Some(switch.flag()?);
        }
        tables.extend(layer.value.is_object().then(|| layer.clone()));
    }
    check_keys(&tables, &["credential_broker", "credentials"])?;
    Ok(is_on.unwrap_or(!tables.is_empty()).then_some(tables))
}

fn check_keys(tables: &[Node<'_>], more: &[&str]) -> Result<(), Error> {
    let wide = WIDE_PERMISSIONS.map(|(name, _)| name);
    tables.iter().try_for_each(|table| table.only(&[KEYS, &wide, IDLE, more]))
}

/// The allowed domains. It adds the others to `denied`.
fn domains<'a>(
    tables: &[Node<'a>],
    denied: &mut Vec<Domain<'a>>,
) -> Result<Vec<Domain<'a>>, Error> {
    let mut allowed = Vec::new();
    for (pattern, verdict) in merged(tables, "domains")? {
        let is_allowed = verdict.word(&["allow", "deny"])? == "allow";
        let patterns = match pattern.strip_prefix("**.") {
            Some(domain) => vec![domain.to_owned(), format!("*.{domain}")],
            None => vec![pattern.to_owned()],
        };
        let list = if is_allowed { &mut allowed } else { &mut *denied };
        list.extend(patterns.into_iter().map(|pattern| (pattern, verdict.clone())));
    }
    Ok(allowed)
}
