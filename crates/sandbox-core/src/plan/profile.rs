//! What every policy starts from.

use std::path::{Path, PathBuf};

use super::collapse::Entry;
use super::realpath::{Real, real_path};
use super::{FileKind, Origin};
use crate::policy::Verb;

/// The system's programs, libraries and data.
const RUNTIME: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/Applications/Xcode.app",
        "/Library/Apple",
        "/Library/Developer",
        "/Library/Preferences",
        "/System/Library",
        "/System/Volumes/Preboot",
        "/bin",
        "/opt/homebrew",
        "/nix/store",
        "/private/etc",
        "/private/var/db/dyld",
        "/private/var/db/timezone",
        "/private/var/select",
        "/sbin",
        "/usr",
    ]
} else {
    &[
        "/bin",
        "/gnu/store",
        "/lib",
        "/lib32",
        "/lib64",
        "/libx32",
        "/nix/store",
        "/run/current-system/sw",
        "/sbin",
        "/sys/devices/system/cpu",
        "/usr",
    ]
};

/// What programs need from `/etc`, which also holds the machine's secrets. `*` ends a prefix. On
/// macOS the runtime has all of it.
const SETTINGS: &[&str] = &[
    "alternatives",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "group",
    "host.conf",
    "hosts",
    "java*",
    "ld-musl-*",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python*",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];

/// The rule for `/`, and the parts of the system that no sandbox shares with the host as they are.
pub(super) fn fixed(is_open: bool, macos: bool) -> Vec<Entry> {
    const DEVICES: [&str; 6] =
        ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
    let dirs = [("/dev", Verb::Hide), (if macos { "/private/tmp" } else { "/tmp" }, Verb::Hide)];
    let dirs = dirs.into_iter().chain((!macos).then_some(("/proc", Verb::Read)));
    let dirs = dirs.map(|(dir, verb)| Entry::new(verb, Origin::System, dir, FileKind::Directory));
    let devices = DEVICES.map(|path| Entry::new(Verb::Write, Origin::System, path, FileKind::File));
    let root = if is_open { Verb::Read } else { Verb::Hide };
    dirs.chain(devices)
        .chain([Entry::new(root, Origin::Default, "/", FileKind::Directory)])
        .collect()
}

/// The rule that keeps the host's `/var/tmp` from a session. Where that is a link, it leads to `/tmp`
/// or this is a Mac.
pub(super) fn var_tmp() -> Option<Entry> {
    let Real { path, kind, links, .. } = real_path("/var/tmp".as_ref());
    (kind == FileKind::Directory && links.is_empty())
        .then(|| Entry::new(Verb::Hide, Origin::System, path, kind))
}

/// What a profile that reads only what is declared reads all the same.
pub(super) fn runtime() -> impl Iterator<Item = Real> {
    let etc = std::fs::read_dir("/etc").into_iter().flatten().flatten();
    let by_prefix = etc.map(|entry| entry.file_name()).filter(|name| {
        let mut prefixes = SETTINGS.iter().filter_map(|name| name.strip_suffix('*'));
        prefixes.any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let names = SETTINGS.iter().filter(|name| !name.ends_with('*')).map(Into::into);
    let settings = names.chain(by_prefix).map(|name| Path::new("/etc").join(name));
    let paths = RUNTIME.iter().map(PathBuf::from).chain(settings);
    paths.map(|path| real_path(&path)).filter(|real| real.kind != FileKind::Absent)
}

/// Whether every backend shows the real path `path` without being asked.
pub(super) fn is_runtime(path: &Path) -> bool {
    RUNTIME.iter().any(|dir| path.starts_with(dir) && !dir.ends_with("/store"))
}
