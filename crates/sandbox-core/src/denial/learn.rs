//! From the denials of one run to a policy that would lift them.
//!
//! The command chose what to try, so nothing here is trusted further than a person's review.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use super::{Denial, DenialKind, DenialSource, Remedy};
use crate::plan::real_path;
use crate::text::show;
use crate::{Access, Error, Host, Origin, Outcome, Plan, Policy, PolicyText, resolve};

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
    let mut usual = Policy::workspace(&plan.workspace);
    usual.files.clone_from(&policy.files);
    let home = host.home.as_deref().map(|home| real_path(home).path);
    let judge = Judge { plans: [plan, &resolve(&usual, host)?], home, host };

    let mut text = PolicyText::new();
    text.comment(
        "What one run was denied. The command chose what to try, so read this before you use it.",
    );
    if let Some(profile) = policy.profile {
        text.add("extends", profile.name(), "")?;
    }
    let mut denials = outcome.denials.clone();
    denials.extend(super::find(plan, &outcome.stderr));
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
        let (key, path) = match (&denial.remedy, denial.kind) {
            (_, DenialKind::Network) => return network(denial),
            (Some(Remedy::Read(path)), _) => ("files.read", path),
            (Some(Remedy::Write(path)), _) => ("files.write", path),
            (Some(Remedy::Create(path)), _) => ("files.create", path),
            (Some(Remedy::Socket(path)), _) if self.is_powerful(path) => {
                return Err("it may hand out credentials, or run commands outside the sandbox");
            }
            (Some(Remedy::Socket(path)), _) => ("network.allow_sockets", path),
            (None, _) => return Err("no grant lifts that"),
        };
        self.check(path)?;
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let shorter = match path.strip_prefix(&self.plans[0].workspace) {
            Ok(rest) => Some(Path::new(".").join(rest)),
            Err(_) => in_home.map(|rest| Path::new("~").join(rest)),
        };
        Ok((key, shorter.unwrap_or_else(|| path.clone())))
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
            } else if rule.guard || is_hidden || plan.state.iter().any(|own| path.starts_with(own))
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
    let target = denial.target.as_str();
    let (name, port) = target.rsplit_once(':').unwrap_or((target, ""));
    match (denial.source, name.trim_matches(['[', ']']).parse::<IpAddr>()) {
        (DenialSource::Proxy, _) if !denial.hint.starts_with("--allow-host") => {
            Err("the policy denies it")
        }
        (DenialSource::Proxy, Ok(ip)) if ip.is_loopback() => {
            Ok(("network.allow_hosts", target.into()))
        }
        (_, Ok(ip)) if ip == Ipv4Addr::LOCALHOST => Ok(("network.allow_ports", port.into())),
        (_, Ok(_)) => Err("it is an address, so allow it yourself if you know it"),
        (_, Err(_)) => Ok(("network.allow_hosts", target.into())),
    }
}
