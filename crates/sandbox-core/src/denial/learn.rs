//! From the denials of one run to a policy that would lift them.
//!
//! The command chose what to try, so nothing here is trusted further than a person's review.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use super::{Denial, DenialKind, DenialSource};
use crate::plan::real_path;
use crate::text::show;
use crate::{Access, Error, Flag, Host, Origin, Outcome, Plan, Policy, PolicyText, resolve};

/// Parts of the names of sockets that hand out keys, or run commands outside the sandbox.
const POWERFUL_SOCKETS: &[&str] =
    &["agent", "bus", "containerd", "docker", "keyring", "podman", "ssh", "systemd", "tmux", "x11"];
const MAX_REMARKS: usize = 20;

/// A policy for what `outcome` was denied under `plan`, which rests on the profile of `policy`.
pub fn learn(
    policy: &Policy,
    plan: &Plan,
    host: &Host,
    outcome: &Outcome,
) -> Result<PolicyText, Error> {
    // Another profile's plan leaves out the guards that lie in what it does not grant anyway.
    let mut usual = Policy::workspace(&plan.sandbox.workspace);
    usual.files.clone_from(&policy.files);
    let home = host.home.as_deref().map(|home| real_path(home).path);
    let judge = Judge { plans: [plan, &resolve(&usual, host)?], home, host };

    let mut text = PolicyText::empty();
    text.comment(
        "What one run was denied. The command chose what to try, so read this before you use it.",
    );
    if let Some(profile) = policy.profile {
        text.add("extends", profile.name(), "")?;
    }
    let mut denials = outcome.denials.clone();
    denials.extend(super::find(plan, &[], &outcome.stderr));
    let mut remarks = std::collections::BTreeSet::new();
    for denial in denials.iter().filter(|denial| denial.source != DenialSource::Audit) {
        let why = format!("it tried {}", denial.target);
        let added = judge
            .proposal(denial)
            .map_err(str::to_owned)
            .and_then(|(key, value)| text.add(key, value, &why).map_err(|error| error.to_string()));
        remarks.extend(added.err().map(|reason| format!("Left out {}: {reason}.", denial.target)));
    }
    remarks.iter().take(MAX_REMARKS).for_each(|remark| text.comment(remark));
    if denials.is_empty() {
        text.comment("Nothing was denied.");
    }
    Ok(text)
}

struct Judge<'a> {
    plans: [&'a Plan; 2],
    home: Option<PathBuf>,
    host: &'a Host,
}

impl Judge<'_> {
    /// The key and the value that would lift `denial`, or why none is proposed.
    fn proposal(&self, denial: &Denial) -> Result<(&'static str, PathBuf), &'static str> {
        if denial.kind == DenialKind::Network {
            return network(denial);
        }
        let why_not =
            if denial.is_guarded { "the policy guards it" } else { "no grant lifts that" };
        let remedy = denial.remedy.as_ref().ok_or(why_not)?;
        let path = Path::new(remedy.value());
        let key = match remedy.flag {
            Flag::Read => "files.read",
            Flag::Write => "files.write",
            Flag::Create => "files.create",
            Flag::AllowSocket if self.is_powerful(path) => {
                return Err("it may hand out credentials, or run commands outside the sandbox");
            }
            Flag::AllowSocket => "network.allow_sockets",
            Flag::Profile => {
                return Err("it is a package manager's store, so use the agent profile");
            }
            _ => return Err(why_not),
        };
        self.check(path)?;
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let shorter = match path.strip_prefix(&self.plans[0].sandbox.workspace) {
            Ok(rest) => Some(Path::new(".").join(rest)),
            Err(_) => in_home.map(|rest| Path::new("~").join(rest)),
        };
        Ok((key, shorter.unwrap_or_else(|| path.into())))
    }

    fn check(&self, path: &Path) -> Result<(), &'static str> {
        if path.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(path))
        {
            return Err("the grant would be as wide as the home directory");
        }
        for plan in self.plans {
            let rule = plan.rule_for(path);
            let mut beneath = plan.rules().iter().filter(|rule| rule.path.starts_with(path));
            let is_hidden = rule.origin == Origin::User && rule.access == Access::None;
            if rule.origin == Origin::Credential
                || beneath.any(|it| it.origin == Origin::Credential)
            {
                return Err("credentials are kept there");
            } else if rule.guard
                || is_hidden
                || plan.sandbox.guards.state.iter().any(|own| path.starts_with(own))
            {
                return Err("the policy guards it");
            } else if rule.origin == Origin::System
                && (rule.path == path || path.starts_with("/proc"))
            {
                return Err("every program on the host shares it");
            }
        }
        Ok(())
    }

    fn is_powerful(&self, socket: &Path) -> bool {
        let name = show(socket).to_lowercase();
        let is_agent = |agent| real_path(Path::new(agent)).path == socket;
        POWERFUL_SOCKETS.iter().any(|part| name.contains(part))
            || self.host.var("SSH_AUTH_SOCK").is_some_and(is_agent)
    }
}

fn network(denial: &Denial) -> Result<(&'static str, PathBuf), &'static str> {
    if let Some(remedy) = denial.remedy.as_ref().filter(|remedy| remedy.flag == Flag::AllowHttp) {
        return Ok(("network.allow_http", remedy.value().into()));
    }
    let target = denial.target.as_str();
    let (name, port) = target.rsplit_once(':').unwrap_or((target, ""));
    match (denial.source, name.trim_matches(['[', ']']).parse::<IpAddr>()) {
        (DenialSource::Proxy, _) if denial.remedy.is_none() => Err("the policy denies it"),
        (DenialSource::Proxy, Ok(ip)) if ip.is_loopback() => {
            Ok(("network.allow_hosts", target.into()))
        }
        (_, Ok(ip)) if ip == Ipv4Addr::LOCALHOST => Ok(("network.allow_ports", port.into())),
        (_, Ok(_)) => Err("it is an address, so allow it yourself if you know it"),
        (_, Err(_)) => Ok(("network.allow_hosts", target.into())),
    }
}
