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
pub(super) fn system(macos: bool) -> impl Iterator<Item = (&'static str, Verb, FileKind)> {
    const DEVICES: [&str; 6] =
        ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
    let dirs = [("/dev", Verb::Hide), (if macos { "/private/tmp" } else { "/tmp" }, Verb::Hide)];
    let dirs = dirs.into_iter().chain((!macos).then_some(("/proc", Verb::Read)));
    let devices = DEVICES.into_iter().map(|device| (device, Verb::Write, FileKind::File));
    dirs.map(|(dir, verb)| (dir, verb, FileKind::Directory)).chain(devices)
}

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
