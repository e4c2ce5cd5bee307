//! A Docker container with the engine's default restrictions, and this machine's programs.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{SCRIPT, Seen};
use crate::process::Run;
use crate::workspace;

const SHARED: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"];

/// An image of nothing, which is removed when this is dropped.
struct Image(String);

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["image", "rm", &self.0]).read();
    }
}

pub(super) fn examine(cli: &Path) -> Result<Vec<Seen>> {
    let dir = tempfile::tempdir_in("/var/tmp")?;
    let (share, archive) = (dir.path().join("share"), dir.path().join("empty.tar"));
    ensure!(!share.to_string_lossy().contains([',', '"']), "the temp directory's name is odd");
    workspace::copy(cli, &share.join("provebox"))?;
    workspace::write(&share.join("script"), SCRIPT)?;
    fs::write(&archive, [0; 1024])?;
    let id = Command::new("docker").arg("import").arg(archive).read()?;
    let image = Image(String::from_utf8(id)?.trim().to_owned());

    let run = |(name, user): (&str, &str)| {
        let mut docker = Command::new("docker");
        docker.args(["run", "--rm", "--network=none", "--user", user, "--workdir=/"]);
        for dir in SHARED.iter().filter(|dir| Path::new(dir).exists()) {
            docker.arg(format!("--mount=type=bind,readonly,source={dir},target={dir}"));
        }
        docker.arg(format!("--mount=type=bind,readonly,source={},target=/share", share.display()));
        docker
            .args(["/home", "/tmp", "/var/tmp"].map(|dir| format!("--tmpfs={dir}:exec,mode=1777")));
        docker.args(["-e", "HOME=/home/user", "-e", "RESULTS=/tmp", "-e", "PATH=/share:/usr/bin"]);
        docker.args(["-e", "GUEST_HOST=container", &image.0, "sh", "-c"]);
        docker.arg("mkdir -p ~/project && cd ~/project && sh /share/script >&2; s=$?; cat /tmp/doctor.json; exit $s");
        let output = docker.stdout(Stdio::piped()).start()?.wait_with_output().context("docker")?;
        Ok(Seen {
            host: format!("container/{name}"),
            report: output.stdout,
            works: output.status.success(),
        })
    };
    [("root", "0:0"), ("user", "1000:1000")].into_iter().map(run).collect()
}
