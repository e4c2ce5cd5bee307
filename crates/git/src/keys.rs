//! What each key of git's configuration can do. A key that is not listed as harmless is armed.

use crate::config::Entry;

/// The keys that can name no program, path or helper, by section. `section.*` is that section with
/// a subsection, and `*` is every name.
const HARMLESS: &[(&str, &str)] = &[
    ("advice", "*"),
    ("author", "email name"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    ("branch.*", "description gh-merge-base merge rebase vscode-merge-base"),
    ("checkout", "defaultremote guess workers"),
    ("color", "*"),
    ("color.*", "*"),
    ("column", "*"),
    ("commit", "cleanup gpgsign verbose"),
    ("committer", "email name"),
    (
        "core",
        "abbrev autocrlf bare checkstat commitgraph compression eol filemode ignorecase \
         logallrefupdates longpaths multipackindex precomposeunicode preloadindex quotepath \
         repositoryformatversion safecrlf sparsecheckout sparsecheckoutcone splitindex symlinks \
         trustctime untrackedcache whitespace",
    ),
    ("diff", "algorithm colormoved context mnemonicprefix noprefix renamelimit renames"),
    ("extensions", "objectformat relativeworktrees submodulepathconfig worktreeconfig"),
    ("feature", "*"),
    ("fetch", "prune prunetags writecommitgraph"),
    ("gc", "auto autodetach autopacklimit"),
    ("index", "*"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
    ("log", "abbrevcommit date decorate follow"),
    ("maintenance", "auto autodetach strategy"),
    ("merge", "autostash conflictstyle ff log renamelimit"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote default followtags"),
    ("rebase", "autosquash autostash updaterefs"),
    ("remote.*", "fetch gh-resolved mirror partialclonefilter promisor prune push tagopt"),
    ("rerere", "autoupdate enabled"),
    ("status", "*"),
    ("submodule", "active"),
    ("submodule.*", "active branch fetchrecursesubmodules ignore shallow"),
    ("tag", "gpgsign sort"),
    ("user", "email name useconfigonly"),
];

/// The keys whose value is a repository's address, or the name of a remote.
const ADDRESSES: &[(&str, &str)] = &[
    ("branch.*", "pushremote remote"),
    ("extensions", "partialclone"),
    ("remote", "pushdefault"),
    ("remote.*", "pushurl url"),
    ("submodule.*", "url"),
];

/// The names, in any section, whose value is a command. So is every name that ends in `cmd` or
/// `command`, and every key of `alias` and `pager`.
const COMMANDS: &str = "askpass browser clean difffilter driver editor external fsmonitor gitproxy \
                        helper httpd packobjectshook pager path process program receivepack \
                        recentobjectshook smtpserver smudge textconv tunnel update uploadpack";

/// What an entry can make git do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Harmless,
    /// It is harmless itself, but git may enter the repository at this address.
    Address,
    /// It is harmless if that directory names this one as its git directory.
    Worktree,
    /// Git reads this file as well.
    Include,
    /// Git runs the hooks in this directory.
    Hooks,
    /// Git copies this directory into each new repository.
    Template,
    /// Git runs this command.
    Command,
    /// Nothing says that it is harmless.
    Unknown,
}

impl Effect {
    pub(crate) fn of(entry: &Entry) -> Self {
        let (section, name, value) = (&*entry.section, &*entry.name, entry.text());
        let is_word = value.iter().all(u8::is_ascii_alphanumeric);
        match (section, name) {
            _ if lists(HARMLESS, entry) => Effect::Harmless,
            _ if lists(ADDRESSES, entry) && !names_a_helper(value) => Effect::Address,
            ("submodule", "update") | ("extensions", "refstorage") if is_word => Effect::Harmless,
            ("core", "fsmonitor") if value == b"false" => Effect::Harmless,
            _ if entry.is("core", "worktree") => Effect::Worktree,
            ("include" | "includeif", "path") => Effect::Include,
            ("core", "hookspath") => Effect::Hooks,
            ("init", "templatedir") => Effect::Template,
            ("alias" | "pager", _) => Effect::Command,
            _ if name.ends_with("cmd") || name.ends_with("command") => Effect::Command,
            _ if COMMANDS.split(' ').any(|known| known == name) => Effect::Command,
            _ => Effect::Unknown,
        }
    }
}

pub(crate) fn lists(table: &[(&str, &str)], entry: &Entry) -> bool {
    let suffix = if entry.subsection.is_some() { ".*" } else { "" };
    let row =
        table.iter().find(|(section, _)| section.strip_prefix(&entry.section) == Some(suffix));
    row.is_some_and(|(_, names)| *names == "*" || names.split(' ').any(|name| name == entry.name))
}

/// Whether git would start a program that `address` names, or find a path in it that we would not.
fn names_a_helper(address: &[u8]) -> bool {
    let colon = address.iter().position(|&byte| byte == b':').unwrap_or(address.len());
    // Git looks for a host in brackets even in a path, and drops what comes before their end.
    let has_brackets =
        |path: &[u8]| path.starts_with(b"[") || path.windows(2).any(|it| it == b"@[");
    match address.split_at(colon) {
        _ if local_path(address).is_some_and(has_brackets) => true,
        (b"file", rest) if rest.starts_with(b"://") => {
            !rest.starts_with(b":///") || rest.contains(&b'%')
        }
        (b"git" | b"http" | b"https" | b"ssh", rest) => rest.starts_with(b"::"),
        // Another user's home.
        _ if address.starts_with(b"~") && !address.starts_with(b"~/") => true,
        (_, rest) => rest.starts_with(b"::") || rest.starts_with(b"://"),
    }
}

/// The path in `address`, if that is one on this host.
pub(crate) fn local_path(address: &[u8]) -> Option<&[u8]> {
    let before_a_slash = address.split(|&byte| byte == b'/').next()?;
    let is_path = !address.is_empty() && !before_a_slash.contains(&b':');
    address.strip_prefix(b"file://").or(is_path.then_some(address))
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;

    #[test]
    fn only_what_is_listed_is_harmless() {
        for (key, value, effect) in [
            ("User.Name", "a", Harmless),
            ("user.x.name", "a", Unknown),
            ("branch.a.b.merge", "refs/heads/a", Harmless),
            ("branch.a.mergeOptions", "-s x", Unknown),
            ("some.future", "true", Unknown),
            ("core.fsmonitor", "false", Harmless),
            ("core.fsmonitor", "x", Command),
            ("core.sshCommand", "x", Command),
            ("submodule.a.update", "rebase", Harmless),
            ("submodule.a.update", "!x", Command),
            ("remote.a.url", "git@example.com:a", Address),
            ("remote.a.url", "https://example.com/a::b", Address),
            ("remote.a.url", "ext::sh -c x", Unknown),
            ("remote.a.url", "other://example.com", Unknown),
            ("remote.a.url", "file:///%61", Unknown),
            ("remote.a.url", "a@[b]/c", Unknown),
            ("remote.a.url", "[git@example.com:22]:a", Address),
            ("includeIf.gitdir:/a.path", "x", Include),
        ] {
            assert_eq!(Effect::of(&Entry::of(key.as_bytes(), value.as_bytes())), effect, "{key}");
        }
    }
}
