//! The settings of sandbox-runtime.

use super::files::{Cover, Target, is_hidden};
use super::hosts::{Domain, Reach};
use super::{Node, Output, node};
use provebox_core::Source;
use provebox_core::{Error, Host, PolicyText, Secret};

/// What srt keeps from being written, at any depth of the workspace, though no setting lists it.
const GUARDED: &[(&str, &[&str])] = &[
    (
        "",
        &[
            ".bash_profile",
            ".bashrc",
            ".gitconfig",
            ".gitmodules",
            ".idea",
            ".mcp.json",
            ".profile",
            ".ripgreprc",
            ".vscode",
            ".zprofile",
            ".zshrc",
        ],
    ),
    (".claude/", &["agents", "commands"]),
    (".git/", &["config", "hooks"]),
];

pub(crate) const SECTIONS: &[&str] = &["filesystem", "network", "credentials"];
/// Settings of srt's own machinery, and those that only loosen it.
pub(crate) const IDLE: &[&str] = &[
    "$schema",
    "allowAppleEvents",
    "allowPty",
    "bwrapPath",
    "enableWeakerNestedSandbox",
    "enableWeakerNetworkIsolation",
    "git",
    "ignoreViolations",
    "javaAgentJarPath",
    "mandatoryDenySearchDepth",
    "ripgrep",
    "seccomp",
    "socatPath",
    "windows",
];
const HTTP_RULES: &[&str] =
    &["allowRead", "allowWrite", "askRead", "askWrite", "denyRead", "denyWrite"];
const OTHER_PROXIES: &[&str] = &["mitmProxy", "parentProxy"];
/// With these, the user's own proxy decides on hosts in the place of srt's.
const OWN_PROXIES: &[&str] = &["httpProxyPort", "socksProxyPort"];
const WIDE_PERMISSIONS: [(&str, &str); 4] = [
    ("allowAllDomains", "name the hosts, or set network.mode to \"open\""),
    ("allowAllUnixSockets", "name each socket in network.allow_sockets"),
    ("allowLocalBinding", "for the host's own servers, set network.mode to \"loopback\""),
    ("allowMachLookup", "provebox has no such rule"),
];

/// What a tool that embeds srt adds to its settings.
#[derive(Default)]
pub(crate) struct Implied<'a> {
    /// Where relative paths start. If it is empty, that is the workspace.
    pub(crate) base: &'a str,
    pub(crate) writes: Vec<Target<'a>>,
    pub(crate) protected: Vec<Target<'a>>,
    /// These are protected if anything is writable.
    pub(crate) guards: Vec<Target<'a>>,
    /// No grant reopens these.
    pub(crate) hidden: Vec<Target<'a>>,
    pub(crate) allowed: Vec<Domain<'a>>,
    pub(crate) denied: Vec<Domain<'a>>,
}

pub(crate) fn import(source: &Source, host: &Host) -> Result<PolicyText, Error> {
    let value = node::json(source)?;
    let top = Node::top(source, &value);
    top.only(&[SECTIONS, IDLE])?;
    sections(&top, Implied::default(), host, Output::new("sandbox-runtime", source))
}

/// The policy for the [`SECTIONS`] of `top`.
pub(crate) fn sections<'a>(
    top: &Node<'a>,
    mut implied: Implied<'a>,
    host: &Host,
    mut out: Output,
) -> Result<PolicyText, Error> {
    out.add_because(
        "extends",
        "read-only",
        top,
        "not even the workspace is writable unless listed",
    )?;
    let reach = network(&top.get("network"), &implied, &mut out)?;
    // srt fills in no secret at those hosts, and ours cannot leave a host out.
    let excluded = top.get("network").get("tlsTerminate").get("excludeDomains");
    let reach = if excluded.is_set() { Reach::default() } else { reach };
    implied.hidden.extend(credentials(&top.get("credentials"), &reach, implied.base, &mut out)?);
    files(&top.get("filesystem"), implied, host, &mut out)?;
    Ok(out.0)
}

/// Makes secrets of the masked variables and withholds the others. It returns the files, to be hidden.
fn credentials<'a>(
    node: &Node<'a>,
    reach: &Reach,
    base: &str,
    out: &mut Output,
) -> Result<Vec<Target<'a>>, Error> {
    node.only(&[&["files", "envVars", "allowPlaintextInject", "awsPairs", "sigv4"]])?;
    let variables = node.get("envVars").items()?;
    for variable in &variables {
        let name = variable.get("name");
        let is_alone =
            variables.iter().filter(|it| it.get("name").value == name.value).count() == 1;
        if !(variable.get("mode").value == "mask" && is_alone && mask(variable, reach, out)?) {
            out.add("env.unset", name.text()?, &name)?;
        }
    }
    let files = node.get("files").items()?;
    for file in files.iter().filter(|file| file.get("mode").value == "mask") {
        out.leave_out(
            &file.get("path"),
            "it is hidden; for a token in it, add a secret with `file`",
        );
    }
    files.iter().map(|it| target(it, base)).collect()
}

/// Adds the masked `variable` as a secret, and tells whether that could be done.
fn mask(variable: &Node<'_>, reach: &Reach, out: &mut Output) -> Result<bool, Error> {
    let (name, listed) = (variable.get("name"), variable.get("injectHosts"));
    let is_plain = |(key, _): &(&str, _)| ["name", "mode", "injectHosts"].contains(key);
    if !variable.entries()?.iter().all(is_plain) {
        out.leave_out(&name, "only a whole value can be a secret, so it is withheld");
        return Ok(false);
    }
    let mut hosts = if listed.value.is_null() { reach.within("*") } else { Vec::new() };
    for host in listed.items()? {
        hosts.extend(reach.within(host.text()?));
    }
    out.secret(Secret::new(name.text()?), hosts, &name)
}

fn files<'a>(
    node: &Node<'a>,
    implied: Implied<'a>,
    host: &Host,
    out: &mut Output,
) -> Result<(), Error> {
    node.only(&[&[
        "allowRead",
        "allowWrite",
        "denyRead",
        "denyWrite",
        "allowGitConfig",
        "allowManagedReadPathsOnly",
        "disabled",
    ]])?;
    let list = |name| {
        let entries = node.get(name).items()?;
        let mut tables = entries.iter().filter(|entry| entry.value.is_object());
        tables.try_for_each(|table| table.only(&[&["path", "literal"]]))?;
        entries.iter().map(|it| target(it, implied.base)).collect::<Result<Vec<_>, _>>()
    };
    let (mut reads, mut writes) = (list("allowRead")?, list("allowWrite")?);
    let (mut hidden, mut protected) = (list("denyRead")?, list("denyWrite")?);
    let Implied {
        writes: more_writes,
        protected: more_protected,
        hidden: secrets,
        guards: more_guards,
        ..
    } = implied;
    writes.extend(more_writes);
    protected.extend(more_protected);
    if node.get("disabled").flag()? {
        out.leave_out(&node.get("disabled"), "the rules for files always hold");
    }
    let git_config = node.get("allowGitConfig");
    if git_config.flag()? {
        // The profile guards it too, until a grant names it.
        let file = Target::literal(".git/config", &git_config);
        let is_granted =
            Cover::of(writes.iter().filter(|w| !w.is_glob), host).over(&file, host).is_some();
        writes.extend(is_granted.then_some(file));
    }

    out.sift(&mut reads, &Cover::of(&secrets, host), host);
    hidden.extend(secrets);
    let guards = guards(&writes, git_config.flag()?, node, host);
    out.sift(
        &mut writes,
        &Cover::of(protected.iter().chain(&guards).chain(&more_guards), host),
        host,
    );
    let (closed, reopened) = (Cover::of(&hidden, host), Cover::of(&reads, host));
    writes.retain(|write| {
        let is_hidden = is_hidden(write, &closed, &reopened, host);
        if is_hidden {
            out.leave_out(&write.from, "it is hidden, and what can be written can be read");
        }
        !is_hidden
    });
    if !writes.is_empty() {
        protected.extend(self::guards(&writes, git_config.flag()?, node, host));
        protected.extend(more_guards);
        out.advise_on_absent_guards();
    }
    out.hide_workspace_if_covered(&hidden, &[&reads], host)?;
    out.paths("files.read", &reads)?;
    out.paths("files.write", &writes)?;
    out.paths("files.protect", &protected)?;
    out.paths("files.hide", &hidden)
}

/// The unlisted guards: in the workspace at any depth, and at the top of each writable tree.
fn guards<'a>(
    writes: &[Target<'a>],
    allows_git_config: bool,
    from: &Node<'a>,
    host: &Host,
) -> Vec<Target<'a>> {
    let workspace = Target::literal(".", from);
    let trees: Vec<_> = writes.iter().filter(|tree| !tree.is_glob && !tree.is_file(host)).collect();
    let mut guards = Vec::new();
    for (dir, names) in GUARDED {
        let names = names.iter().copied().filter(|name| !(allows_git_config && *name == "config"));
        let names: Vec<&str> = names.collect();
        // A package manager must be able to remove a dependency that ships such a file.
        let anywhere = format!("**!(node_modules)/{dir}{{{}}}", names.join(","));
        guards.push(Target::glob(&anywhere, from));
        for tree in trees.iter().copied().chain([&workspace]) {
            let beneath = |name| Target::literal(&format!("{dir}{name}"), from).beneath(tree);
            guards.extend(names.iter().map(beneath));
        }
    }
    guards.into_iter().map(|guard| guard.because("always guarded by srt")).collect()
}

/// A path, a pattern, or `{"path": ..., "literal": true}`.
fn target<'a>(entry: &Node<'a>, base: &str) -> Result<Target<'a>, Error> {
    let path = if entry.value.is_object() { entry.get("path") } else { entry.clone() };
    let text = match path.text()? {
        text if text.starts_with("//") => text[1..].to_owned(),
        text if ["", "."].contains(&base) || text.starts_with(['/', '~']) => text.to_owned(),
        text => format!("{base}/{text}"),
    };
    if entry.get("literal").flag()? {
        Ok(Target::literal(&text, &path))
    } else {
        pattern(&text, &path)
    }
}

/// `text`, which may be a pattern. Braces and backslashes are plain characters in one.
pub(crate) fn pattern<'a>(text: &str, from: &Node<'a>) -> Result<Target<'a>, Error> {
    match Target::new(text, from)? {
        target if target.is_glob => {
            Target::new(&text.replace('\\', r"\\").replace('{', r"\{").replace('}', r"\}"), from)
        }
        target => Ok(target),
    }
}

fn network(node: &Node<'_>, implied: &Implied<'_>, out: &mut Output) -> Result<Reach, Error> {
    let lists = ["allowedDomains", "deniedDomains", "allowUnixSockets", "allowLocalPorts"];
    let idle =
        ["allowManagedDomainsOnly", "deniedDomainReasons", "strictAllowlist", "tlsTerminate"];
    node.only(&[
        &lists,
        &idle,
        &WIDE_PERMISSIONS.map(|(name, _)| name),
        HTTP_RULES,
        OTHER_PROXIES,
        OWN_PROXIES,
    ])?;
    if node.get("tlsTerminate").value.is_object() {
        let known = ["caCertPath", "caKeyPath", "excludeDomains", "extraCaCertPaths"];
        node.get("tlsTerminate").only(&[&known])?;
    }
    for (names, why) in [
        (HTTP_RULES, "its rules on requests have another form, in network.allow_http"),
        (OTHER_PROXIES, "it does not hand connections to another proxy, which may filter them"),
    ] {
        if let Some(rule) = names.iter().map(|name| node.get(name)).find(Node::is_set) {
            return Err(rule.inexpressible(why));
        }
    }
    for (name, advice) in WIDE_PERMISSIONS.iter().filter(|(name, _)| node.get(name).is_set()) {
        out.leave_out(&node.get(name), advice);
    }
    for socket in node.get("allowUnixSockets").items()? {
        out.add("network.allow_sockets", socket.text()?, &socket)?;
    }
    for port in node.get("allowLocalPorts").items()? {
        let number = port.value.as_str().map_or(port.value.to_string(), str::to_owned);
        out.add("network.allow_ports", &number, &port)?;
    }
    let domains = |name| -> Result<Vec<Domain<'_>>, Error> {
        let entries = node.get(name).items()?.into_iter();
        entries.map(|entry| Ok((entry.text()?.to_owned(), entry))).collect()
    };
    if let Some(own) = OWN_PROXIES.iter().map(|name| node.get(name)).find(Node::is_set) {
        out.leave_out(
            &own,
            "no host is allowed; allow them yourself, with that proxy in $https_proxy",
        );
        return Ok(Reach::default());
    }
    let allowed = [domains("allowedDomains")?, implied.allowed.clone()].concat();
    out.domains(&allowed, &[domains("deniedDomains")?, implied.denied.clone()].concat(), None)
}
