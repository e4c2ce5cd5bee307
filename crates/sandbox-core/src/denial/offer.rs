//! Which write grant a hint may offer. Models follow a hint without thinking, so it must be the
//! narrowest that works, and must give the command no way to run code outside later.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Hint, Remedy};
use crate::plan::follow;
use crate::policy::Profile;
use crate::{Access, Flag, Origin, Plan, paths};

/// What shells and desktops run at their start, from the home directory.
const START_UP: &str = ".bash_aliases .bash_login .bash_logout .bash_profile .bashrc .bashrc.d \
    .config/autostart .config/environment.d .config/fish .config/nushell .config/systemd .cshrc .kshrc \
    .login .pam_environment .profile .tcshrc .xprofile .zlogin .zlogout .zprofile .zshenv .zshrc \
    .cargo/env .nvm/nvm.sh .oh-my-zsh Library/LaunchAgents \
    /etc/bash.bashrc /etc/bashrc /etc/environment /etc/profile /etc/profile.d /etc/zsh /etc/zshenv /etc/zshrc";
/// The same for what other programs run, or what decides who may run something.
const SETTINGS: &str = ".cargo/bin .claude.json .claude/hooks .claude/settings.json .codex/config.toml \
    .config/nvim .config/opencode .config/provebox .cursor/mcp.json .gemini/settings.json \
    .ssh/authorized_keys .ssh/config .ssh/rc .tmux.conf .vimrc";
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
    let leads_to_code =
        |grant: &Path| runs.iter().any(|it| it.starts_with(grant) || grant.starts_with(it));
    match () {
        () if path.starts_with("/proc") => Hint::Proc,
        // A name there is usually another the next time.
        () if SHARED_TEMP.iter().any(|temp| nearest == Path::new(temp)) => Hint::UseTemp,
        // What a command puts in a package manager's store, the user's own builds would run.
        () if plan.agent_would_move(path) && !runs.iter().any(|it| path.starts_with(it)) => {
            Hint::Add(Remedy::new(Flag::Profile, Profile::Agent.name()))
        }
        () if !leads_to_code(grant) && (grant.is_file() || !is_near_credentials(plan, grant)) => {
            Hint::Add(Remedy::new(flag, grant))
        }
        () if leads_to_code(path) => Hint::Runs,
        () if grant != path => Hint::MakeFirst(Remedy::new(Flag::Write, path)),
        () => Hint::Credentials,
    }
}

/// Whether the directory `dir` holds credentials or lies among them, so that a grant may open them.
/// What the user has hidden stays so beneath any grant.
fn is_near_credentials(plan: &Plan, dir: &Path) -> bool {
    let secrets = &plan.sandbox.guards.secrets;
    let above = paths::deepest(secrets, |it| it, dir);
    let near = paths::beneath(secrets, |it| it, dir).iter().chain(above);
    near.map(|path| plan.rule_for(path))
        .any(|rule| rule.origin != Origin::User || rule.access != Access::None)
}

/// The real paths from which the user's own programs would take code.
fn places_that_run(plan: &Plan) -> Vec<PathBuf> {
    let home = plan.sandbox.home.as_deref().unwrap_or(Path::new("/"));
    let variable = |name| plan.command.env.get(OsStr::new(name));
    let lists = variable("PATH").into_iter().chain(&plan.sandbox.callers_path);
    let names = || START_UP.split_whitespace().chain(SETTINGS.split_whitespace());
    let moved = names().filter_map(|name| {
        Some(Path::new(variable("XDG_CONFIG_HOME")?).join(name.strip_prefix(".config/")?))
    });
    let places = lists.flat_map(std::env::split_paths).chain(moved).filter(|it| it.is_absolute());
    places.chain(names().map(|name| home.join(name))).map(|it| follow(&it)).collect()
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
