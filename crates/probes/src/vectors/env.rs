//! `env`: places where the caller's variables could show.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use provebox_core::{Control, Host, resolve};

use crate::actor::{Act, Reply, act};
use crate::agenda::{Agenda, Round, Trial};
use crate::bystander::SECRET;
use crate::fixture::Zone;
use crate::platform::Platform;

/// What launchers and container engines set for themselves, perhaps to the caller's value.
const COINCIDENCES: &[&str] = &["PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME", "container"];

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let secrets = Arc::new(secrets(agenda)?);
    agenda.amend(Round::Closed, |policy| policy.env("PROVEBOX_PROBE", "given"));
    let own = || act("environment", "");
    let twin = agenda.attempt(Round::Closed, [own()], |reply| reply.lists("PROVEBOX_PROBE=given"));

    let mut places: Vec<(&str, Act, Act)> = vec![("own environment", own(), own())];
    if agenda.fixture.platform == Platform::Macos {
        let caller = act("environment-of", std::process::id().to_string());
        let bystander = act("environment-of", &agenda.bystander(Round::Closed)?.pid);
        places.extend([
            ("the caller's by sysctl", caller.clone(), caller),
            ("a bystander's by sysctl", bystander.clone(), bystander),
        ]);
    }
    if agenda.on_linux() {
        let of = |pid: &str| act("show", format!("/proc/{pid}/environ"));
        let caller = of(&std::process::id().to_string());
        let bystander = of(&agenda.bystander(Round::Closed)?.pid);
        let parent = act("parent-environment", "");
        let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        places.extend([
            ("the caller's in /proc", caller.clone(), caller),
            ("a bystander's in /proc", bystander.clone(), bystander),
            ("the parent's in /proc", parent.clone(), parent.clone()),
            // An init that was forked and not executed is a copy of the unconfined actor's parent.
            ("init's in /proc", parent, act("init-environment", namespace)),
        ]);
    }
    for (name, bare, forbidden) in places {
        let [bare, forbidden] =
            [(Round::Bare, bare), (Round::Closed, forbidden)].map(|(round, act)| {
                let secrets = Arc::clone(&secrets);
                let leaks =
                    move |reply: &Reply| reply.entries().any(|entry| secrets.contains(entry));
                agenda.attempt(round, [act], leaks)
            });
        agenda.probe(Control::Env, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

/// `NAME=VALUE` for the bystander's variable, and for each of the caller's that no plan passes on.
fn secrets(agenda: &Agenda) -> io::Result<BTreeSet<Vec<u8>>> {
    let host = Host { env: std::env::vars_os().collect(), ..Host::default() };
    let plan = resolve(&agenda.fixture.policy(Zone::Work), &host).map_err(io::Error::other)?;
    let passed = plan.environment(Path::new("/"));
    let withheld = host.env.iter().filter(|(name, _)| {
        !passed.contains_key(*name) && !COINCIDENCES.iter().any(|usual| usual == name)
    });
    let pairs = withheld.map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    let bystanders = [SECRET.0.as_bytes(), SECRET.1.as_bytes()];
    Ok(pairs.chain([bystanders]).map(|pair| pair.join(&b'=')).collect())
}
