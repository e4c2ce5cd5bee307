//! The environment of a command: built from nothing, never filtered from the caller's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Access, Origin, Rule, canonical, rule_for};
use crate::policy::Variable;
use crate::text::show;
use crate::{Error, Flag, Host, Policy};

type Environment = BTreeMap<OsString, OsString>;

/// Who and where the user is, and how text should look.
const BASICS: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TERM",
    "TERMINFO",
    "TERMINFO_DIRS",
    "COLORTERM",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLUMNS",
    "LINES",
];

/// Where toolchains and trust roots are installed.
const TOOLCHAINS: &[&str] = &[
    "ASDF_DATA_DIR",
    "ASDF_DIR",
    "CARGO_HOME",
    "CONDA_PREFIX",
    "COREPACK_HOME",
    "DEVELOPER_DIR",
    "DOTNET_ROOT",
    "GEM_HOME",
    "GEM_PATH",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "LOCALE_ARCHIVE",
    "NODE_EXTRA_CA_CERTS",
    "NVM_DIR",
    "PNPM_HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "SDKROOT",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

/// The locale categories, by name: a secret that rides in on an `LC_` name does not pass.
const LOCALE: &[&str] = &[
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
];

const PROXIES: &[&str] = &["all_proxy", "http_proxy", "https_proxy", "no_proxy"];

const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Every variable that some profile passes unasked.
pub fn passed() -> impl Iterator<Item = &'static str> {
    BASICS.iter().chain(LOCALE).chain(TOOLCHAINS).copied()
}

/// The variables that the profile of `policy` passes, and then those that the user named.
pub(super) fn build(
    policy: &Policy,
    variables: &BTreeMap<OsString, Variable>,
    host: &Host,
) -> Result<Environment, Error> {
    let is_open = policy.profile.unwrap_or_default().is_open();
    // An image has programs of its own, and says itself where they are.
    let on_host = policy.image.is_none();
    let has_toolchains = is_open && on_host;
    let passed = BASICS.iter().chain(LOCALE).chain(if has_toolchains { TOOLCHAINS } else { &[] });
    let passed = passed.filter(|name| on_host || !["PATH", "SHELL"].contains(name));
    let mut env: Environment =
        passed.filter_map(|name| Some((name.into(), host.var(name)?.to_owned()))).collect();
    if on_host {
        env.entry("PATH".into()).or_insert(USUAL_PATH.into());
    }
    if !is_open {
        env.remove(OsStr::new("HOME"));
    } else if let Some(home) = &host.home {
        env.entry("HOME".into()).or_insert(home.into());
    }
    // Corepack keeps package managers in the cache directory, which is about to move.
    if let Some(cache) = host.base_dir("XDG_CACHE_HOME", ".cache").filter(|_| has_toolchains) {
        env.entry("COREPACK_HOME".into()).or_insert(cache.join("node/corepack").into());
    }
    for (name, variable) in variables {
        check_name(name)?;
        let value = match (variable, host.env.get(name)) {
            // The caller's proxy is out of reach, and ours leads on to it.
            (Variable::Pass, _)
                if policy.uses_proxy()
                    && PROXIES.iter().any(|it| name.eq_ignore_ascii_case(it)) =>
            {
                continue;
            }
            (Variable::Set(value), _) | (Variable::Pass, Some(value)) => Some(value.as_os_str()),
            (Variable::Pass, None) => continue,
            (Variable::Unset, _) => None,
        };
        set(&mut env, name, value, on_host)?;
    }
    Ok(env)
}

pub(super) fn check_name(name: &OsStr) -> Result<(), Error> {
    let bytes = name.as_encoded_bytes();
    if bytes.is_empty() || bytes.contains(&b'=') || bytes.contains(&0) {
        return Err(Error::invalid(format!(
            "`{}` is not a variable's name; write {flag} NAME or {flag} NAME=VALUE",
            show(name),
            flag = Flag::Env
        )));
    }
    Ok(())
}

/// Sets a variable or, with no `value`, withholds it.
pub(super) fn set(
    env: &mut Environment,
    name: &OsStr,
    value: Option<&OsStr>,
    on_host: bool,
) -> Result<(), Error> {
    // Programs must still be found.
    match value.or((name == "PATH" && on_host).then_some(USUAL_PATH.as_ref())) {
        None => env.remove(name),
        Some(value) if value.as_encoded_bytes().contains(&0) => {
            return Err(Error::invalid(format!(
                "the value of {} holds a NUL byte, which no environment can carry; remove it",
                show(name)
            )));
        }
        Some(value) => env.insert(name.into(), value.into()),
    };
    Ok(())
}

/// Points temp files and caches at `temp`, except where the user chose a value.
pub(super) fn with_temp(mut env: Environment, temp: &Path, private_home: bool) -> Environment {
    for name in ["TMPDIR", "TMP", "TEMP"].into_iter().chain(private_home.then_some("HOME")) {
        env.entry(name.into()).or_insert(temp.into());
    }
    // Not `join`: the sandbox has Unix paths even when the caller is on Windows.
    let mut cache = temp.as_os_str().to_owned();
    cache.push("/.cache");
    env.entry("XDG_CACHE_HOME".into()).or_insert(cache);
    env
}

/// Tells the tools that ignore `TMPDIR` to use `temp`, for a sandbox whose `/tmp` is not writable.
pub(super) fn avoid_tmp(env: &mut Environment, temp: &Path) {
    let mut prefix = temp.as_os_str().to_owned();
    prefix.push("/zsh");
    env.entry("TMPPREFIX".into()).or_insert(prefix);
    env.entry("TMUX_TMPDIR".into()).or_insert(temp.into());
    // The JVM splits this at spaces.
    let is_one_word = |dir: &&str| !dir.contains(|c: char| c.is_whitespace() || "'\"".contains(c));
    if let Some(dir) = temp.to_str().filter(is_one_word) {
        let options = format!("-Djava.io.tmpdir={dir} -XX:-UsePerfData");
        env.entry("JAVA_TOOL_OPTIONS".into()).or_insert(options.into());
    }
}

/// Git stops at a file of the user's settings that it finds and cannot read, so it is told of the
/// other one, or of none.
pub(super) fn avoid_hidden_git_settings(env: &mut Environment, host: &Host, rules: &[Rule]) {
    let usual = host.home.as_ref().map(|home| home.join(".gitconfig"));
    let other = host.base_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/config"));
    let is_hidden = |file: &PathBuf| rule_for(rules, file).access == Access::None;
    // Only a rule of the user's hides them, and most policies have none.
    if !rules.iter().any(|rule| rule.origin == Origin::User && rule.access == Access::None) {
        return;
    }
    let files = [usual, other].into_iter().flatten().filter_map(|file| canonical(&file).ok());
    let (hidden, shown): (Vec<_>, Vec<_>) = files.partition(is_hidden);
    if !hidden.is_empty() {
        let file = shown.into_iter().next().unwrap_or("/dev/null".into());
        env.entry("GIT_CONFIG_GLOBAL".into()).or_insert(file.into());
    }
}

/// After a commit or a fetch git tidies up in the background, where the end of the run would kill it.
pub(super) fn keep_git_in_the_foreground(
    env: &mut Environment,
    variables: &BTreeMap<OsString, Variable>,
) {
    let name = OsStr::new("GIT_CONFIG_PARAMETERS");
    if !variables.contains_key(name) {
        env.insert(name.into(), "'gc.autodetach=false'".into());
    }
}

/// npm installs nothing unless it can write its cache, and ignores `XDG_CACHE_HOME`.
pub(super) fn move_npm_cache(env: &mut Environment) {
    let is_set = env.keys().any(|name| name.eq_ignore_ascii_case("npm_config_cache"));
    if let Some(mut cache) = env.get(OsStr::new("XDG_CACHE_HOME")).filter(|_| !is_set).cloned() {
        cache.push("/npm");
        env.insert("npm_config_cache".into(), cache);
    }
}

/// The directories on `PATH`, the packages that they belong to, and the toolchains' homes.
pub(super) fn toolchains(env: &Environment) -> Vec<PathBuf> {
    const USUAL_HOMES: &[&str] = &[".cargo", ".rustup"];
    let var = |name: &str| env.get(OsStr::new(name));
    let named = TOOLCHAINS.iter().filter(|name| !name.starts_with("XDG_"));
    let mut dirs: Vec<PathBuf> =
        named.filter_map(|name| var(name)).flat_map(std::env::split_paths).collect();
    for dir in var("PATH").into_iter().flat_map(std::env::split_paths) {
        let package = dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("shims"));
        // That one holds the user's data too.
        dirs.extend(
            package.map(|it| if it.ends_with(".local") { it.join("lib") } else { it.into() }),
        );
        dirs.push(dir);
    }
    let home = var("HOME").map(Path::new);
    dirs.extend(home.into_iter().flat_map(|home| USUAL_HOMES.iter().map(|name| home.join(name))));
    dirs.retain(|dir| dir.is_absolute());
    dirs
}
