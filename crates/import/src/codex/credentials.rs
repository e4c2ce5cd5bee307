//! The credentials that Codex's proxy fills in, as secrets.

use provebox_core::{Error, Host, Secret};

use super::network::Opened;
use crate::{Node, Output};

/// One of a credential's `url_prefixes`.
#[derive(Clone, PartialEq, Eq)]
struct Prefix<'a> {
    host: String,
    /// It has no slash at either end.
    path: &'a str,
}

/// The settings that name the variables of `credentials`.
pub(super) fn variables<'a>(credentials: &[Node<'a>]) -> Result<Vec<Node<'a>>, Error> {
    let mut names = Vec::new();
    for credential in credentials {
        names.extend(list(&credential.get("env"))?);
    }
    Ok(names)
}

/// Adds a secret for each variable of `credentials` that the command would be `given` by Codex.
pub(super) fn import(
    credentials: &[Node<'_>],
    given: &[&str],
    opened: &Opened,
    host: &Host,
    out: &mut Output,
) -> Result<(), Error> {
    let (mut all, mut taken) = (Vec::new(), Vec::new());
    for credential in credentials {
        all.extend(list(&credential.get("url_prefixes"))?.iter().filter_map(prefix));
    }
    for credential in credentials {
        let known =
            ["auth", "env", "header", "patterns", "prefix", "url_prefix_from_env", "url_prefixes"];
        credential.only(&[&known])?;
        let mut names = list(&credential.get("env"))?;
        names.retain(|name| given.iter().any(|it| name.value == it));
        // They are other names for one token, and a secret that is not set stops a run.
        let is_set = |name: &Node<'_>| name.text().is_ok_and(|name| host.var(name).is_some());
        if names.iter().any(is_set) {
            names.retain(is_set);
        }
        if names.is_empty() {
            continue;
        }
        let hosts = hosts(credential, &all, opened, out)?;
        for name in names {
            if taken.contains(&name.text()?) {
                out.leave_out(&name, "an earlier credential has this variable");
                continue;
            }
            let secret =
                headers(credential)?.into_iter().fold(Secret::new(name.text()?), Secret::header);
            if out.secret(secret, hosts.clone(), &name)? {
                taken.push(name.text()?);
            }
        }
    }
    Ok(())
}

/// The hosts that `credential` may be sent to. `all` has the prefixes of every credential.
fn hosts(
    credential: &Node<'_>,
    all: &[Prefix<'_>],
    opened: &Opened,
    out: &mut Output,
) -> Result<Vec<String>, Error> {
    if credential.get("url_prefix_from_env").is_set() {
        out.leave_out(&credential.get("url_prefix_from_env"), "name the host in the secret");
    }
    let mut hosts = Vec::new();
    for from in list(&credential.get("url_prefixes"))? {
        let Some(prefix) = prefix(&from) else {
            out.leave_out(&from, "a secret goes only to a plain https:// URL");
            continue;
        };
        let allowed = opened.reach.within(&prefix.host);
        // A secret is for a whole host, so the host is narrowed to the path. Rules add up, so that
        // holds only if the host gets no other.
        if !prefix.path.is_empty() {
            let may_overlap = |it: &Prefix<'_>| {
                it.host == prefix.host || it.host.contains('*') || prefix.host.contains('*')
            };
            if opened.is_limited || all.iter().any(|it| *it != prefix && may_overlap(it)) {
                out.leave_out(&from, "a secret is for all the paths that its host is allowed");
                continue;
            }
            for host in &allowed {
                let why = format!("{}; the host gets no other path", from.key);
                out.add_because(
                    "network.allow_http",
                    &format!("* {host}/{}/**", prefix.path),
                    &from,
                    &why,
                )?;
            }
        }
        hosts.extend(allowed);
    }
    Ok(hosts)
}

fn prefix<'a>(from: &Node<'a>) -> Option<Prefix<'a>> {
    let text = from.value.as_str()?;
    // With no scheme, Codex takes a loopback host for plain HTTP.
    let is_local = ["localhost", "127.", "[::1]"].iter().any(|start| text.starts_with(start));
    let rest =
        text.strip_prefix("https://").or((!is_local && !text.contains("://")).then_some(text))?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let has_port = host.rsplit(']').next()?.contains(':');
    let (name, port) = if has_port { host.rsplit_once(':')? } else { (host, "443") };
    let host = format!(
        "{}:{}",
        name.trim_end_matches('.').to_ascii_lowercase(),
        port.trim_start_matches('0')
    );
    let is_plain =
        !rest.contains(['?', '#', '@']) && !path.contains('*') && !host.starts_with("*:");
    is_plain.then_some(Prefix { host, path: path.trim_end_matches('/') })
}

fn headers<'a>(credential: &Node<'a>) -> Result<Vec<&'a str>, Error> {
    let header = |way: &Node<'_>| match way.word(&["bearer", "token", "basic", "header"])? {
        "header" => credential.get("header").text(),
        _ => Ok("authorization"),
    };
    match &list(&credential.get("auth"))?[..] {
        [] => Ok(vec!["authorization"]),
        ways => ways.iter().map(header).collect(),
    }
}

/// The texts of `node`, of which one can stand for a list.
fn list<'a>(node: &Node<'a>) -> Result<Vec<Node<'a>>, Error> {
    let items = if node.value.is_string() { vec![node.clone()] } else { node.items()? };
    items.iter().try_for_each(|item| item.text().map(drop))?;
    Ok(items)
}
