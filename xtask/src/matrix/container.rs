//! A Docker container with the engine's default restrictions, and this machine's programs.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};

use super::{SCRIPT, Seen};
use crate::docker::{self, EmptyImage};
use crate::process::Run;
use crate::workspace;

pub(super) fn examine(cli: &Path) -> Result<Vec<Seen>> {
    let dir = tempfile::tempdir_in("/var/tmp")?;
    let share = dir.path().join("share");
    workspace::copy(cli, &share.join("provebox"))?;
    workspace::write(&share.join("script"), SCRIPT)?;
    let image = EmptyImage::import()?;

    let run = |(name, user): (&str, &str)| {
        let mut docker = docker::run()?;
        docker.args(["--user", user, "--workdir=/"]);
        docker.arg(docker::bind(&share, Path::new("/share"), "readonly,")?);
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
