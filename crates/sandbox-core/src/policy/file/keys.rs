//! Every key of a policy file. Reading, writing and the JSON Schema all follow this one table.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::policy::{Form, Place, Verb};
use crate::{Policy, text};

/// Where a key's value goes.
type Field<T> = fn(&mut Policy) -> &mut T;

pub(super) struct Key {
    /// With its table, as in `files.read`.
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    /// What an editor shows.
    #[cfg(test)]
    pub(super) about: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Schema,
    Version,
    Extends,
    Backend,
    Image,
    Switch(Field<Option<bool>>),
    Waivers,
    Requirements,
    Directory(Field<Option<Place>>),
    Rules(Verb, Form),
    Mode,
    Hosts(fn(Policy, String) -> Policy),
    Ports(Field<BTreeSet<u16>>),
    Requests,
    Secrets,
    Sockets,
    Names(fn(Policy, String) -> Policy),
    Set,
    Time(Field<Option<Duration>>),
    Size(Field<Option<u64>>),
    Count(Field<Option<u64>>),
}

macro_rules! keys {
    ($($name:literal => $kind:expr, $about:literal;)*) => {
        pub(super) const KEYS: &[Key] = {
            use Kind::*;
            &[$(Key { name: $name, kind: $kind, #[cfg(test)] about: $about },)*]
        };
    };
}

keys! {
    "$schema" => Schema, "Where an editor finds this schema. provebox ignores it.";
    "version" => Version, "The version of the format.";
    "extends" => Extends, "What this policy adds to: a built-in profile, one of yours, or the path of a file from this one.";
    "backend" => Backend, "Run on this backend or not at all.";
    "image" => Image, "The container image to run in.";
    "workspace" => Directory(|policy| &mut policy.workspace), "The project's directory, where relative paths start. Default: the current directory.";
    "cwd" => Directory(|policy| &mut policy.cwd), "Where the command starts. Default: the workspace.";
    "scratch" => Directory(|policy| &mut policy.scratch), "A directory that keeps temp files and caches from run to run.";
    "waive" => Waivers, "Controls that the backend need not have proved.";
    "require" => Requirements, "Controls that must be enforced in full, with no gap.";
    "trace" => Switch(|policy| &mut policy.trace), "See denied writes and connections exactly, even those that the command swallows.";
    "checkpoint" => Switch(|policy| &mut policy.checkpoint), "Record the workspace before and after each command, so that its changes can be shown and taken back.";
    "files.read" => Rules(Verb::Read, Form::Literal), "Readable. Neither gives write access nor takes it away.";
    "files.write" => Rules(Verb::Write, Form::Literal), "Readable and writable: trees or single files.";
    "files.create" => Rules(Verb::Write, Form::Made), "Writable directories that are made if they are missing.";
    "files.protect" => Rules(Verb::Protect, Form::Literal), "Cannot be changed, moved or created, even inside a write grant.";
    "files.hide" => Rules(Verb::Hide, Form::Literal), "Protected, and the content cannot be read.";
    "files.protect_globs" => Rules(Verb::Protect, Form::Glob), "Protects what matches when the run starts.";
    "files.hide_globs" => Rules(Verb::Hide, Form::Glob), "Hides what matches when the run starts.";
    "network.mode" => Mode, "How much of the network is in reach.";
    "network.allow_hosts" => Hosts(Policy::allow_host), "HOST or HOST:PORT to reach through the proxy. *.example.com matches subdomains. No port means 80 and 443.";
    "network.deny_hosts" => Hosts(Policy::deny_host), "Hosts to refuse, even where they are allowed.";
    "network.allow_http" => Requests, "The only requests that a host gets, each as METHODS HOST[:PORT]/PATH. In the path, * is one segment and ** any number.";
    "network.allow_ports" => Ports(|policy| &mut policy.openings.allow_ports), "Ports of the host's 127.0.0.1 to reach directly.";
    "network.publish" => Ports(|policy| &mut policy.openings.publish), "Ports of the run to serve on the host's 127.0.0.1.";
    "network.allow_sockets" => Sockets, "Unix sockets of the host to reach.";
    "env.pass" => Names(Policy::pass_env), "Variables of the caller to pass, if they are set.";
    "env.unset" => Names(Policy::unset_env), "Variables that the profile would pass, and that are withheld.";
    "env.set" => Set, "Variables to set.";
    "limits.timeout" => Time(|policy| &mut policy.limits.timeout), "Elapsed time, such as \"500ms\", \"10s\" or \"2m\". A number is seconds.";
    "limits.cpu_time" => Time(|policy| &mut policy.limits.cpu_time), "CPU time of each process.";
    "limits.total_cpu_time" => Time(|policy| &mut policy.limits.total_cpu_time), "CPU time of the whole tree.";
    "limits.memory" => Size(|policy| &mut policy.limits.memory), "Memory that the whole tree really uses. \"64M\" and \"64MiB\" are binary, \"64MB\" is decimal, and a number is bytes.";
    "limits.address_space" => Size(|policy| &mut policy.limits.address_space), "Address space of each process.";
    "limits.file_size" => Size(|policy| &mut policy.limits.file_size), "The size of any one file.";
    "limits.max_output" => Size(|policy| &mut policy.limits.max_output), "Bytes on stdout or on stderr.";
    "limits.keep_output" => Size(|policy| &mut policy.limits.keep_output), "Bytes of stdout and of stderr to keep: half from the start, and half from the end.";
    "limits.processes" => Count(|policy| &mut policy.limits.processes), "Processes and threads at one time.";
    "secrets" => Secrets, "Tokens that the command can use at some hosts and never sees, each under its variable's name.";
}

pub(super) const TABLES: [&str; 4] = ["files", "network", "env", "limits"];

/// What other tools, and our own flags, call some of the keys.
const SYNONYMS: &[(&str, &str)] = &[
    ("profile", "extends"),
    ("extend", "extends"),
    ("filesystem", "files"),
    ("fs", "files"),
    ("net", "network"),
    ("environment", "env"),
    ("secret", "secrets"),
    ("allowread", "files.read"),
    ("allowwrite", "files.write"),
    ("denyread", "files.hide"),
    ("deny", "files.hide"),
    ("denywrite", "files.protect"),
    ("readonly", "files.protect"),
    ("alloweddomains", "network.allow_hosts"),
    ("denieddomains", "network.deny_hosts"),
];

impl Key {
    pub(super) fn find(table: &str, name: &str) -> Option<&'static Key> {
        KEYS.iter().find(|key| split(key.name) == (table, name))
    }
}

impl Kind {
    /// Whether the value is a list, which `extends` adds to rather than replaces.
    pub(super) fn is_list(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Extends
                | Waivers
                | Requirements
                | Rules(..)
                | Hosts(_)
                | Requests
                | Ports(_)
                | Sockets
                | Names(_)
        )
    }
}

/// A key's table, which is empty at the top level, and its name there.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or(("", name))
}

/// Says that `table` has no key `name`, and what was probably meant.
pub(super) fn unknown(table: &str, name: &str) -> String {
    let plain = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
    let wanted = plain(name);
    let all = || KEYS.iter().map(|key| key.name).chain(TABLES);
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == wanted).map(|&(_, ours)| ours);
    let same = all().find(|known| plain(split(known).1) == wanted || plain(known) == wanted);
    let advice = match same.or(synonym).map(split) {
        Some((home, key)) if home == table => format!("did you mean `{key}`?"),
        Some(("", key)) if TABLES.contains(&key) || key == "secrets" => {
            format!("start that table with [{key}]")
        }
        Some(("", key)) => format!("`{key}` belongs at the top, before the first [table]"),
        Some((home, key)) => format!("`{key}` belongs under [{home}]"),
        None if table == "env" && name == name.to_uppercase() => {
            "to set a variable, put it under [env.set]".to_owned()
        }
        None => {
            let siblings =
                all().map(split).filter(|&(home, key)| home == table && key != "$schema");
            return text::unknown("key", name, siblings.map(|(_, key)| key));
        }
    };
    format!("unknown key `{}`; {advice}", text::show(name))
}
