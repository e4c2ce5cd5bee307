//! Debian's kernels: fetched with apt, never installed, and kept under `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Series;
use crate::process::Run;
use crate::workspace::{self, files_under};

/// What the guest needs to mount the host's directories.
const MODULES: &[&str] = &["virtio_pci", "9pnet_virtio", "9p"];

/// A directory with the newest kernel of `series` as `vmlinuz`, and `modules/` in loading order.
pub(super) fn fetch(series: Series) -> Result<PathBuf> {
    let prefix = format!("linux-image-{series}.");
    let names = String::from_utf8(Command::new("apt-cache").args(["pkgnames", &prefix]).read()?)?;
    let package = newest(&names, &prefix).with_context(|| {
        format!("apt knows no {prefix}*-amd64; this needs Debian 12's lists (`apt-get update`)")
    })?;
    let cache = workspace::target_dir()?.join("kernels");
    let kept = cache.join(package);
    if kept.is_dir() {
        return Ok(kept);
    }

    fs::create_dir_all(&cache)?;
    let work = tempfile::tempdir_in(&cache)?;
    Command::new("apt-get").args(["-qq", "download", package]).current_dir(&work).run()?;
    let archive = files_under(work.path(), &[])?.pop().context("apt downloaded nothing")?;
    let (unpacked, ready) = (work.path().join("unpacked"), work.path().join("ready"));
    Command::new("dpkg-deb").arg("--extract").arg(archive).arg(&unpacked).run()?;

    let files = files_under(&unpacked, &[])?;
    let image = files.iter().find(|file| name(file).starts_with("vmlinuz-"));
    workspace::copy(image.context("the package holds no kernel")?, &ready.join("vmlinuz"))?;
    let mut modules = Vec::new();
    MODULES.iter().try_for_each(|module| collect(module, &files, &mut modules))?;
    for (index, (module, code)) in modules.iter().enumerate() {
        workspace::write(&ready.join(format!("modules/{index:02}-{module}.ko")), code)?;
    }
    // An interrupted fetch must not look like a finished one.
    fs::rename(ready, &kept)?;
    Ok(kept)
}

/// The newest package of the plain flavour: the cloud one has no 9p.
fn newest<'a>(names: &'a str, prefix: &str) -> Option<&'a str> {
    let versions = names.lines().filter_map(|name| {
        let version = name.strip_prefix(prefix)?.strip_suffix("-amd64")?;
        let numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        version
            .ends_with(|c: char| c.is_ascii_digit())
            .then(|| (Vec::<u32>::from_iter(numbers), name))
    });
    versions.max().map(|(_, name)| name)
}

/// Adds `module` after those that it depends on. One with no file is built in.
fn collect(module: &str, files: &[PathBuf], modules: &mut Vec<(String, Vec<u8>)>) -> Result<()> {
    let plain = format!("{module}.ko");
    let file = files.iter().find(|file| name(file).trim_end_matches(".xz") == plain);
    let Some(file) = file.filter(|_| modules.iter().all(|(known, _)| known != module)) else {
        return Ok(());
    };
    // With `--force`, xz passes on a file that is not compressed.
    let code = Command::new("xz").args(["--decompress", "--stdout", "--force"]).arg(file).read()?;
    let depends = code.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(b"depends="));
    for needed in str::from_utf8(depends.unwrap_or_default())?.split_terminator(',') {
        collect(needed, files, modules)?;
    }
    modules.push((module.to_owned(), code));
    Ok(())
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn picks_the_newest_plain_kernel_of_the_series() {
        let names = "k-6.1.0-9-amd64\nk-6.1.0-47-amd64\nk-6.1.0-50-cloud-amd64\n\
                     k-6.1.0-50-amd64-dbg\nk-6.12.95+deb12-amd64\nk-6.12.100+deb12-amd64";
        assert_eq!(super::newest(names, "k-6.1."), Some("k-6.1.0-47-amd64"));
        assert_eq!(super::newest(names, "k-6.12."), Some("k-6.12.100+deb12-amd64"));
        assert_eq!(super::newest(names, "k-5.15."), None);
    }
}
