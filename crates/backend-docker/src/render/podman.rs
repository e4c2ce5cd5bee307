//! Where Podman takes Docker's requests differently.
//!
//! It turns a request into its own command-line options, so it drops the fields that have no option,
//! and joins paths into text with no quoting.

use std::path::Path;

use bollard::models::HostConfig;
use provebox_core::SpawnError;
use provebox_core::text::word;

use super::{Facts, Layout};

/// In a read-only container, Podman mounts a writable file system on each of these that has none.
pub(super) const TEMP_DIRECTORIES: [&str; 3] = ["/run", "/tmp", "/var/tmp"];

/// What Podman is to make read-only, given the list that Docker would get.
pub(super) fn sealed(mut sealed: Vec<String>, layout: &Layout, facts: &Facts) -> Vec<String> {
    // Only the host's root can change a mode in `/proc`. Others are spared the option for that,
    // since it takes effect before the runtime has written its own settings there.
    let is_real_root = facts.user.uid == 0 && !facts.is_rootless;
    // Podman has no way to seal the other two. What root could change there is the container's own.
    sealed.retain(|path| match path.as_str() {
        "/proc" => is_real_root,
        "/dev" | "/sys/fs/cgroup" => false,
        path => !TEMP_DIRECTORIES.contains(&path),
    });
    let is_bare = |dir: &&str| !layout.mounts.contains_key(Path::new(dir));
    sealed.extend(TEMP_DIRECTORIES.into_iter().filter(is_bare).map(str::to_owned));
    sealed
}

/// Says the same as `config` in the fields that Podman heeds, or refuses a path that none can carry.
pub(super) fn adapt(config: &mut HostConfig) -> Result<(), SpawnError> {
    let temps = config.tmpfs.get_or_insert_default();
    for path in config.readonly_paths.take().unwrap_or_default() {
        if path == "/proc" {
            let options = "proc-opts=ro,nosuid,nodev,noexec";
            config.security_opt.get_or_insert_default().push(options.into());
        } else {
            // Podman first copies in what the image has at that path.
            temps.insert(path, "ro".into());
        }
    }
    let devices = config.devices.iter().flatten().filter_map(|it| it.path_on_host.as_ref());
    temps.keys().chain(devices).try_for_each(|path| without_colon(path).map(drop))?;

    // The fields of a `Mounts` entry become one line of CSV, where `a,source=/` would name another
    // source. An entry of `Binds` is split only at colons.
    let breaks_csv = |path: &String| path.contains([',', '"', '\n', '\r']);
    let mounts = config.mounts.get_or_insert_default();
    for mount in mounts.extract_if(.., |it| it.source.iter().chain(&it.target).any(breaks_csv)) {
        let [source, target] = [mount.source, mount.target].map(Option::unwrap_or_default);
        let mode = if mount.read_only == Some(false) { "rw" } else { "ro" };
        let bind = format!("{}:{}:{mode}", without_colon(&source)?, without_colon(&target)?);
        config.binds.get_or_insert_default().push(bind);
    }
    Ok(())
}

fn without_colon(path: &str) -> Result<&str, SpawnError> {
    if path.contains(':') {
        return Err(SpawnError::Unsupported(format!(
            "Podman cannot mount {}, since it would split that path; rename it, or use another backend",
            word(path)
        )));
    }
    Ok(path)
}
