//! The source tree, and what Cargo builds from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::Run;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut cargo = builder(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root()).arg(subcommand);
    cargo
}

/// `program`, without the variables that describe xtask's own package. Some build scripts watch those,
/// so a build from here and one from a shell would each make the other start again.
pub(crate) fn builder(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            command.env_remove(name);
        }
    }
    command
}

/// What Cargo knows of the workspace.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The only registries that it may go to, if it is restricted.
    pub(crate) publish: Option<Vec<String>>,
}

fn metadata() -> Result<Metadata> {
    let json = cargo("metadata").args(["--no-deps", "--format-version=1"]).read()?;
    Ok(serde_json::from_slice(&json)?)
}

/// The workspace's own packages.
pub(crate) fn packages() -> Result<Vec<Package>> {
    Ok(metadata()?.packages)
}

pub(crate) fn target_dir() -> Result<PathBuf> {
    Ok(metadata()?.target_directory)
}

/// Builds the one executable that `selection` names.
pub(crate) fn build(profile: &str, selection: &[&str]) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Message {
        executable: Option<PathBuf>,
    }
    let messages = cargo("build")
        .args(["--message-format=json-render-diagnostics", "--profile", profile])
        .args(selection)
        .read()?;
    serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Message>()
        .find_map(|message| message.ok()?.executable)
        .with_context(|| format!("Cargo built no executable for {}", selection.join(" ")))
}

/// Builds the CLI as users get it.
pub(crate) fn build_release_cli() -> Result<PathBuf> {
    build("release", &["--package=provebox-cli", "--bin=provebox"])
}

/// Builds `target` with the features that the tests have, so that both share their dependencies.
pub(crate) fn build_as_tested(target: &str) -> Result<PathBuf> {
    build("dev", &["--workspace", "--all-features", target])
}

pub(crate) fn build_cli() -> Result<PathBuf> {
    build_as_tested("--bin=provebox")
}

/// Builds the CLI with its default features less `feature`. It has a target directory of its own, so
/// that it does not replace the default build.
pub(crate) fn build_cli_without(profile: &str, feature: &str) -> Result<PathBuf> {
    let cli = packages()?.into_iter().find(|package| package.name == "provebox-cli");
    let defaults = cli.and_then(|mut cli| cli.features.remove("default"));
    let mut features = defaults.context("the CLI has no default features")?;
    features.retain(|other| other != feature);
    let features = format!("--features={}", features.join(","));
    let dir = format!("--target-dir={}/without-{feature}", target_dir()?.display());
    let cli = ["--package=provebox-cli", "--bin=provebox", "--no-default-features"];
    build(profile, &[&cli[..], &[&features, &dir]].concat())
}

/// The project's files, relative to its root. It needs no git, so an unpacked archive works too.
pub(crate) fn sources() -> Result<Vec<PathBuf>> {
    let skipped = [target_dir()?, root().join("target"), root().join(".git")];
    let files = files_under(root(), &skipped)?;
    files.iter().map(|file| Ok(file.strip_prefix(root())?.to_owned())).collect()
}

/// The regular files beneath `dir`, in order.
pub(crate) fn files_under(dir: &Path, skipped: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if skipped.contains(&path) {
            continue;
        }
        if kind.is_dir() {
            files.extend(files_under(&path, skipped)?);
        } else if path.is_file() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Writes `file`, and makes the directories that lead to it.
pub(crate) fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    file.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(file, content))
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Copies `from` with its mode, and makes the directories that lead to `to`.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    to.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::copy(from, to).map(drop))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
