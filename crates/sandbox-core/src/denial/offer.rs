//! Which write grant a hint may offer. Models follow a hint without thinking, so it must be the
//! narrowest that works, and must give the command no way to run code outside later.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Hint, Remedy};
use crate::plan::follow;
use crate::policy::Profile;
use crate::{Flag, Plan};

/// What shells and desktops run at their start, from the home directory.
const START_UP: &str = ".bash_aliases .bash_login .bash_logout .bash_profile .bashrc .bashrc.d \
    .config/autostart .config/environment.d .config/fish .config/nushell .config/systemd .cshrc .kshrc \
    .login .pam_environment .profile .tcshrc .xprofile .zlogin .zlogout .zprofile .zshenv .zshrc \
    .cargo/env .nvm/nvm.sh .oh-my-zsh Library/LaunchAgents \
    /etc/bash.bashrc /etc/bashrc /etc/environment /etc/profile /etc/profile.d /etc/zsh /etc/zshenv /etc/zshrc";
const SHARED_TEMP: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp"];

/// The hint for a denied write to the real `path`, which may be meant as a new directory.
pub(super) fn write(plan: &Plan, path: &Path, is_new_directory: bool) -> Hint {
    let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    let dir = if is_new_directory { path } else { path.parent().unwrap_or(path) };
    let (flag, grant) = match nearest == path || nearest == dir || path.starts_with("/dev") {
        true => (Flag::Write, nearest),
        false => (Flag::Create, dir),
    };
    let runs = places_that_run(plan);
    let is_safe =
        |grant: &Path| !runs.iter().any(|it| it.starts_with(grant) || grant.starts_with(it));
    match () {
        () if path.starts_with("/proc") => Hint::Proc,
        // A name there is usually another the next time.
        () if SHARED_TEMP.iter().any(|temp| nearest == Path::new(temp)) => Hint::UseTemp,
        // What a command puts in a package manager's store, the user's own builds would run.
        () if plan.agent_would_move(path) && !runs.iter().any(|it| path.starts_with(it)) => {
            Hint::Add(Remedy::new(Flag::Profile, Profile::Agent.name()))
        }
        () if is_safe(grant) => Hint::Add(Remedy::new(flag, grant)),
        () if grant != path && is_safe(path) => Hint::MakeFirst(Remedy::new(Flag::Write, path)),
        () => Hint::Runs,
    }
}

/// The real paths from which the user's own shell would take code.
fn places_that_run(plan: &Plan) -> Vec<PathBuf> {
    let home = plan.sandbox.home.as_deref().unwrap_or(Path::new("/"));
    let path = plan.command.env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    let files = START_UP.split_whitespace().map(|name| home.join(name));
    path.filter(|dir| dir.is_absolute()).chain(files).map(|it| follow(&it)).collect()
}

/// The TCP ports on which something listens in our network, where the system tells that.
pub(super) fn listening_ports() -> Option<Vec<u16>> {
    const LISTEN: &str = "0A";
    let read = |name| std::fs::read_to_string(format!("/proc/self/net/{name}"));
    let table = read("tcp").ok()? + &read("tcp6").unwrap_or_default();
    let port = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace().take(4));
        let [_, address, _, LISTEN] = fields[..] else { return None };
        u16::from_str_radix(address.rsplit(':').next()?, 16).ok()
    };
    Some(table.lines().filter_map(port).collect())
}
