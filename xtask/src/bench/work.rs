//! Rows that do real work, and those of other sandboxes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;

use super::fixture::{Choice, Fixture, time};
use crate::docker::{self, EmptyImage};
use crate::process::Run;
use crate::workspace;

/// `words` in the repository, on `backend` or with no sandbox.
pub(super) fn command(
    fixture: &mut Fixture,
    backend: Option<Choice>,
    words: &[&str],
) -> Result<Command> {
    match backend {
        Some(backend) => fixture.cli_with(backend, &[&["--"], words].concat()),
        None => {
            let mut command = fixture.command(words[0]);
            command.args(&words[1..]);
            Ok(command)
        }
    }
}

/// Twenty small files, compiled one by one and linked.
pub(super) fn c_build(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    for index in 0..20 {
        let name = if index == 0 { "main".to_owned() } else { format!("part{index}") };
        let text = format!("#include <stdio.h>\nint {name}(void) {{ return puts(\"{name}\"); }}\n");
        workspace::write(&fixture.project.join(format!("c/{name}.c")), text)?;
    }
    let script = "cd c && for file in *.c; do cc -O2 -c $file || exit; done && cc -o all *.o";
    time(command(fixture, backend, &["/bin/sh", "-c", script])?)
}

/// A package with a build script, a library and a program, from nothing.
pub(super) fn cargo_build(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    let dir = fixture.project.join("rust");
    let _ = fs::remove_dir_all(dir.join("target"));
    let files = [
        ("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n[workspace]\n"),
        ("build.rs", "fn main() {}"),
        ("src/lib.rs", "pub fn text() -> String { format!(\"{:?}\", std::env::args()) }"),
        ("src/main.rs", "fn main() { println!(\"{}\", sample::text()) }"),
    ];
    files.iter().try_for_each(|(name, text)| workspace::write(&dir.join(name), text))?;
    let tools = String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).read()?)?;
    let words = ["cargo", "build", "--quiet", "--offline", "--manifest-path", "rust/Cargo.toml"];
    let mut cargo = command(fixture, backend, &words)?;
    cargo.env("PATH", format!("{}/bin:/usr/bin:/bin", tools.trim()));
    time(cargo)
}

/// Runs a second, while a thread for each core starts one after another.
pub(super) fn throughput(mut make: impl FnMut() -> Result<Command>) -> Result<f64> {
    const EACH: usize = 50;
    let cores = std::thread::available_parallelism()?.get();
    let commands: Vec<Command> = (0..cores).map(|_| make()).collect::<Result<_>>()?;
    let start = Instant::now();
    std::thread::scope(|scope| {
        let work = |mut it: Command| scope.spawn(move || (0..EACH).try_for_each(|_| it.run()));
        let workers: Vec<_> = commands.into_iter().map(work).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("it does not panic"))
    })?;
    Ok((cores * EACH) as f64 / start.elapsed().as_secs_f64())
}

/// The container that the Docker backend makes, as nearly as flags can say it.
pub(super) fn docker_run(fixture: &mut Fixture) -> Result<f64> {
    let image = fixture.image.take().map_or_else(EmptyImage::import, Ok)?;
    let mut run = docker::run()?;
    run.args(["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--tmpfs=/tmp"]);
    run.args(["--log-driver=none", "--interactive"]).stdin(Stdio::null());
    run.arg(docker::bind(&fixture.project, &fixture.project, "")?);
    for guard in [".git/hooks", ".git/config"].map(|name| fixture.project.join(name)) {
        run.arg(docker::bind(&guard, &guard, "readonly,")?);
    }
    run.args([&fixture.image.insert(image).0, "/bin/true"]);
    time(run)
}

pub(super) fn sandlock(fixture: &mut Fixture) -> Result<f64> {
    let mut sandlock = fixture.command(find("sandlock").unwrap_or_default());
    sandlock.args(["run", "-r", "/", "-w", "/dev/null", "-w"]).arg(&fixture.project);
    sandlock.args(["--", "/bin/true"]);
    time(sandlock)
}

pub(super) fn zerobox(fixture: &mut Fixture) -> Result<f64> {
    let mut zerobox = fixture.command(find("zerobox").unwrap_or_default());
    zerobox.args(["--allow-write=.", "--", "/bin/true"]);
    time(zerobox)
}

/// Where `program` is on our `PATH`.
pub(super) fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| Path::is_file(file))
}
