//! Containers that show this machine's programs, for an engine with no registry.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"];

/// An image of nothing, which is removed when this is dropped.
pub(crate) struct EmptyImage(pub(crate) String);

impl EmptyImage {
    pub(crate) fn import() -> Result<Self> {
        let archive = tempfile::NamedTempFile::new()?;
        fs::write(&archive, [0; 1024])?;
        let id = Command::new("docker").arg("import").arg(archive.path()).read()?;
        Ok(EmptyImage(String::from_utf8(id)?.trim().to_owned()))
    }
}

impl Drop for EmptyImage {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["image", "rm", &self.0]).read();
    }
}

/// `docker run` with no network and the system's directories, up to the other options.
pub(crate) fn run() -> Result<Command> {
    let mut docker = Command::new("docker");
    docker.args(["run", "--rm", "--network=none"]);
    for dir in SYSTEM.iter().map(Path::new).filter(|dir| dir.exists()) {
        docker.arg(bind(dir, dir, "readonly,")?);
    }
    Ok(docker)
}

/// The option that mounts `source` at `target`.
pub(crate) fn bind(source: &Path, target: &Path, flags: &str) -> Result<String> {
    let [source, target] = [source, target].map(Path::to_string_lossy);
    ensure!(!format!("{source}{target}").contains([',', '"']), "{source} cannot be mounted");
    Ok(format!("--mount=type=bind,{flags}source={source},target={target}"))
}
