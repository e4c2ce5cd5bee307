//! What every policy starts from.

use std::path::{Path, PathBuf};

use super::FileKind;
use super::realpath::{Real, real_path, real_path_from};
use crate::Host;
use crate::policy::Verb;

/// Where credentials are usually kept, beneath the home directory.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    ".npmrc",
    ".pypirc",
    ".netrc",
    ".pgpass",
    ".git-credentials",
    ".password-store",
    ".vault-token",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    #[cfg(target_os = "macos")]
    "Library/Keychains",
];

/// Variables that move some of those, and the names beneath the new place.
const MOVED_CREDENTIALS: &[(&str, &[&str])] = &[
    ("CARGO_HOME", &["credentials", "credentials.toml"]),
    ("XDG_CONFIG_HOME", &["gcloud", "gh", "git/credentials"]),
    ("GNUPGHOME", &[""]),
];

/// The parts of the system that no sandbox shares with the host as they are.
pub(super) const SYSTEM: &[(&str, Verb, FileKind)] = &[
    ("/dev", Verb::Hide, FileKind::Directory),
    ("/dev/full", Verb::Write, FileKind::File),
    ("/dev/null", Verb::Write, FileKind::File),
    ("/dev/random", Verb::Write, FileKind::File),
    ("/dev/tty", Verb::Write, FileKind::File),
    ("/dev/urandom", Verb::Write, FileKind::File),
    ("/dev/zero", Verb::Write, FileKind::File),
    #[cfg(not(target_os = "macos"))]
    ("/proc", Verb::Read, FileKind::Directory),
    (
        if cfg!(target_os = "macos") { "/private/tmp" } else { "/tmp" },
        Verb::Hide,
        FileKind::Directory,
    ),
];

/// The places to hide, given the real path of the home directory.
pub(super) fn credentials(host: &Host, home: Option<&Path>) -> Vec<Real> {
    let usual = home
        .into_iter()
        .flat_map(|home| CREDENTIALS.iter().map(move |name| real_path_from(home, Path::new(name))));
    let moved = MOVED_CREDENTIALS.iter().flat_map(|(variable, names)| {
        let base = host.var(variable).map(PathBuf::from).filter(|base| base.is_absolute());
        base.into_iter().flat_map(|base| names.iter().map(move |name| real_path(&base.join(name))))
    });
    // A credential file is often disabled by linking it to /dev/null, which must stay usable.
    usual.chain(moved).filter(|real| !real.path.starts_with("/dev")).collect()
}
