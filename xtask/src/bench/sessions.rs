//! Named sessions, and what a container offers in their place.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::fixture::{Choice, Fixture, time};
use crate::docker::{self, EmptyImage};
use crate::process::Run;

/// `provebox exec`, in a session that is named after its backend.
pub(super) fn exec(fixture: &mut Fixture, backend: Choice) -> Result<Command> {
    if !fixture.started.contains_key(backend) {
        fixture.provebox(&["session", "start", "--backend", backend, backend])?.run()?;
        let stop = fixture.provebox(&["session", "stop", backend])?;
        fixture.started.insert(backend, stop);
    }
    fixture.provebox(&["exec", backend, "--", "/bin/true"])
}

pub(super) fn docker_exec(fixture: &mut Fixture) -> Result<f64> {
    let name = format!("provebox-bench-{}", std::process::id());
    if !fixture.started.contains_key("container") {
        let image = fixture.image.take().map_or_else(EmptyImage::import, Ok)?;
        let image = &fixture.image.insert(image).0;
        docker::run()?.args(["--detach", "--name", &name, image, "/bin/sleep", "1d"]).read()?;
        let mut remove = Command::new("docker");
        remove.args(["rm", "--force", &name]);
        fixture.started.insert("container", remove);
    }
    let mut exec = Command::new("docker");
    exec.args(["exec", &name, "/bin/true"]);
    time(exec)
}

/// The MiB of all the processes of a session that has run a command. A page that several share counts
/// for each of them, and so does one that is shared with the rest of the host.
pub(super) fn idle_memory(fixture: &mut Fixture, backend: Choice) -> Result<f64> {
    exec(fixture, backend)?.run()?;
    let list: Vec<Value> =
        serde_json::from_slice(&fixture.provebox(&["session", "list", "--json"])?.read()?)?;
    let entry = list.iter().find(|entry| entry["name"] == backend).context("it is not listed")?;
    let (mut pids, mut kib) = (vec![entry["pid"].to_string()], 0);
    while let Some(pid) = pids.pop() {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let resident =
            status.lines().find_map(|it| it.strip_prefix("VmRSS:")?.split_whitespace().next());
        kib += resident.map_or(Ok(0), str::parse::<u32>)?;
        for task in fs::read_dir(format!("/proc/{pid}/task"))? {
            let children = fs::read_to_string(task?.path().join("children"))?;
            pids.extend(children.split_whitespace().map(String::from));
        }
    }
    Ok(f64::from(kib) / 1024.)
}
