//! `cargo xtask vm`: an older kernel under QEMU, with this machine's `/usr` and no network.

mod kernel;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::process::{Run, conclude};
use crate::workspace::{self, files_under, root};

/// After this long, a guest counts as hung.
const TIME_LIMIT: &str = "15m";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Debian kernel to boot
    #[arg(long)]
    kernel: Series,
    /// Who runs the script; with several, it runs once for each [default: all]
    #[arg(long, value_delimiter = ',')]
    host: Vec<Host>,
    /// A script for /bin/sh
    script: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Series {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

/// A user, and whether user namespaces are allowed. `guest/boot.sh` sets each one up.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Host {
    Root,
    User,
    RootNoUserns,
    UserNoUserns,
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub(crate) fn run(Args { kernel, host, script }: &Args) -> Result<()> {
    let text = fs::read(script).with_context(|| format!("cannot read {}", script.display()))?;
    let hosts = if host.is_empty() { Host::value_variants() } else { host };
    let guest = Guest::boot(*kernel, hosts, &text)?;
    let mut problems = Vec::new();
    for &host in hosts {
        let status = fs::read_to_string(guest.results(host).join("status"))?;
        if status.trim() != "0" {
            problems.push(format!("{host}: exit status {}", status.trim()));
        }
    }
    conclude(&script.to_string_lossy(), &problems)
}

/// A guest that has run and powered off.
pub(crate) struct Guest {
    dir: TempDir,
}

impl Guest {
    /// Boots `series` and runs `script` as each of `hosts`. Its output goes to ours.
    pub(crate) fn boot(series: Series, hosts: &[Host], script: &[u8]) -> Result<Self> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "the guest runs this machine's programs, so it needs x86-64 Linux"
        );
        let kernel = kernel::fetch(series)?;
        let cli = workspace::build_cli()?;
        let dir = TempDir::with_prefix("provebox-vm-")?;
        let share = dir.path().join("share");
        workspace::copy(&cli, &share.join("provebox"))?;
        workspace::write(&share.join("script"), script)?;
        let hosts: String = hosts.iter().map(|host| format!("{host}\n")).collect();
        workspace::write(&share.join("hosts"), hosts)?;
        pack_initramfs(&kernel, dir.path())?;

        // Paths are relative, because QEMU splits its options at commas.
        let export = |tag, path| format!("local,mount_tag={tag},path={path},security_model=none");
        let ran = Command::new("timeout")
            .current_dir(&dir)
            .args(["--foreground", "--verbose", TIME_LIMIT, "qemu-system-x86_64"])
            .args(["-accel", "tcg", "-smp", "2", "-m", "2G", "-nic", "none"])
            .args(["-nodefaults", "-display", "none", "-no-reboot"])
            .args(["-serial", "file:console", "-serial", "stdio"])
            .args(["-initrd", "initramfs", "-append", "console=ttyS0 quiet panic=-1", "-kernel"])
            .arg(kernel.join("vmlinuz"))
            .args(["-virtfs", &(export("usr", "/usr") + ",readonly=on,multidevs=remap")])
            .args(["-virtfs", &(export("alternatives", "/etc/alternatives") + ",readonly=on")])
            .args(["-virtfs", &export("share", "share")])
            .stdin(Stdio::null())
            .run();
        let finished = ran.and_then(|()| Ok(fs::metadata(share.join("finished"))?));
        finished.with_context(|| {
            let console = fs::read(dir.path().join("console")).unwrap_or_default();
            format!("the guest did not finish; its console:\n{}", String::from_utf8_lossy(&console))
        })?;
        Ok(Guest { dir })
    }

    /// The script's exit `status` as `host`, and the files that it left in `$RESULTS`.
    pub(crate) fn results(&self, host: Host) -> PathBuf {
        self.dir.path().join("share/results").join(host.to_string())
    }
}

fn pack_initramfs(kernel: &Path, dir: &Path) -> Result<()> {
    let tree = dir.join("tree");
    workspace::copy(Path::new("/bin/busybox"), &tree.join("busybox"))
        .context("the guest needs the package busybox-static")?;
    workspace::copy(&root().join("xtask/guest/init.sh"), &tree.join("init"))?;
    workspace::copy(&root().join("xtask/guest/boot.sh"), &tree.join("boot"))?;
    for module in files_under(&kernel.join("modules"), &[])? {
        workspace::copy(&module, &tree.join(module.file_name().unwrap_or_default()))?;
    }
    let mut cpio = Command::new("cpio")
        .args(["--create", "--quiet", "--format=newc", "--owner=0:0"])
        .current_dir(&tree)
        .stdin(Stdio::piped())
        .stdout(fs::File::create(dir.join("initramfs"))?)
        .start()?;
    let mut names = cpio.stdin.take().context("cpio has no input")?;
    for entry in fs::read_dir(&tree)? {
        writeln!(names, "{}", entry?.file_name().display())?;
    }
    drop(names);
    ensure!(cpio.wait()?.success(), "cpio could not pack the initramfs");
    Ok(())
}
