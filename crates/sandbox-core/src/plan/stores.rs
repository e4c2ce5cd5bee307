//! Where package managers keep what they download, and how a workspace's own store can share that.

use std::path::PathBuf;

use crate::Host;

/// A directory that a tool must write.
#[derive(Debug)]
#[cfg_attr(not(unix), expect(dead_code, reason = "nothing is mirrored there"))]
pub(crate) struct Store {
    /// What moves it.
    pub(crate) variable: &'static str,
    /// Where it is among a workspace's caches.
    pub(crate) dir: &'static str,
    pub(crate) of_host: fn(&Host) -> Option<PathBuf>,
    /// What becomes of the host's entry at the path with these names.
    pub(crate) way: fn(&[&str]) -> Way,
    /// A path in it that changes whenever the host's tool adds something, if there is one.
    pub(crate) sign: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Skip,
    /// For files that the tool never changes, or replaces whole. A directory is entered.
    Link,
    /// For files that it writes in place. A directory is entered.
    Copy,
    /// A directory too gets one link.
    Whole,
}

pub(super) const STORES: &[Store] = &[
    Store {
        variable: "CARGO_HOME",
        dir: "cargo",
        of_host: |host| host.base_dir("CARGO_HOME", ".cargo"),
        way: |names| match names {
            ["registry", "index", _, ".git"] | ["git", "db", _] => Way::Whole,
            ["registry", "index", ..] => Way::Copy,
            ["config" | "config.toml" | "git" | "registry"] => Way::Link,
            ["git", "db"] | ["registry", "cache", ..] => Way::Link,
            _ => Way::Skip,
        },
        sign: Some(".global-cache"),
    },
    Store { variable: "GOPATH", dir: "go", of_host: go_path, way: |_| Way::Skip, sign: Some("") },
    Store {
        variable: "GOMODCACHE",
        dir: "go/pkg/mod",
        of_host: |host| named(host, "GOMODCACHE").or_else(|| Some(go_path(host)?.join("pkg/mod"))),
        way: |names| match names {
            [.., "@v", name] if *name == "list" || name.ends_with(".lock") => Way::Skip,
            ["cache", "download", "sumdb", ..] | [.., "@v", _] if !is_archive(names) => Way::Copy,
            ["cache"] | ["cache", "download", ..] => Way::Link,
            _ => Way::Skip,
        },
        sign: None,
    },
    Store {
        variable: "npm_config_cache",
        dir: "npm",
        of_host: |host| host.base_dir("npm_config_cache", ".npm"),
        way: |names| match names {
            ["_cacache", "index-v5", ..] => Way::Copy,
            ["_cacache"] | ["_cacache", "content-v2", ..] => Way::Link,
            _ => Way::Skip,
        },
        sign: Some("_cacache/tmp"),
    },
    // uv's cache follows `XDG_CACHE_HOME`. It starts empty, since uv would install a link as a link.
    Store {
        variable: "UV_TOOL_DIR",
        dir: "uv-tools",
        of_host: |host| {
            named(host, "UV_TOOL_DIR")
                .or_else(|| Some(host.base_dir("XDG_DATA_HOME", ".local/share")?.join("uv/tools")))
        },
        way: |names| if names[0].starts_with('.') { Way::Skip } else { Way::Whole },
        sign: Some(""),
    },
];

fn is_archive(names: &[&str]) -> bool {
    names.last().is_some_and(|name| name.ends_with(".zip"))
}

fn named(host: &Host, variable: &str) -> Option<PathBuf> {
    host.var(variable).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

fn go_path(host: &Host) -> Option<PathBuf> {
    let first = host.var("GOPATH").and_then(|list| std::env::split_paths(list).next());
    first.filter(|dir| dir.is_absolute()).or_else(|| Some(host.home.as_ref()?.join("go")))
}
