//! `cargo xtask cross-check`

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, conclude};
use crate::workspace::{self, Package, cargo};

const TARGETS: [&str; 3] =
    ["aarch64-apple-darwin", "x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu"];
const LIBRARY: &str = "provebox";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check only these targets
    #[arg(long, value_name = "TARGETS", value_delimiter = ',', default_values = TARGETS)]
    target: Vec<String>,
}

pub(crate) fn run(Args { target: targets }: &Args) -> Result<()> {
    let missing: Vec<_> = targets.iter().filter(|target| !is_installed(target)).cloned().collect();
    ensure!(
        missing.is_empty(),
        "this toolchain lacks a standard library; run `rustup target add {}`",
        missing.join(" ")
    );
    let selections = selections(&workspace::packages()?)?;
    let ring = ring()?;
    let mut problems = Vec::new();
    for target in targets {
        for (what, selection) in &selections {
            eprintln!("cross-check: {target}, {what}");
            let mut clippy = cargo("clippy");
            clippy.args(["--quiet", "--keep-going", "--target", target]).args(selection);
            // This setting skips ring's build script, which would need the target's C compiler.
            clippy.arg(format!("--config=target.{target}.{ring}.rustc-link-lib=[]"));
            // Linking for macOS takes Apple's SDK, so build scripts only type-check its programs.
            clippy.args(["--", "-Dwarnings"]).env("PROVEBOX_CROSS_CHECK", "1");
            problems.extend(clippy.run().err().map(|_| format!("{target}, {what}")));
        }
    }
    conclude("cross-check", &problems)
}

/// Cargo's arguments for everything, then for the library with no feature and with each alone.
fn selections(packages: &[Package]) -> Result<Vec<(String, Vec<String>)>> {
    let library = packages.iter().find(|package| package.name == LIBRARY);
    let library = library.with_context(|| format!("the workspace has no package `{LIBRARY}`"))?;

    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    let only = |list| words(&["--package", LIBRARY, "--no-default-features", "--features", list]);
    let mut all = vec![
        ("the workspace".to_owned(), words(&["--workspace", "--all-targets", "--all-features"])),
        ("no feature".to_owned(), only("")),
    ];
    let features = library.features.keys().filter(|feature| *feature != "default");
    all.extend(features.map(|feature| (format!("only `{feature}`"), only(feature))));
    Ok(all)
}

/// The name by which Cargo knows the native library of the crate ring.
fn ring() -> Result<String> {
    let lock = std::fs::read_to_string(workspace::root().join("Cargo.lock"))?;
    let rest = lock.split_once("name = \"ring\"\nversion = \"").map(|(_, rest)| rest);
    let (version, _) = rest.and_then(|it| it.split_once('"')).context("Cargo.lock has no ring")?;
    Ok(format!("ring_core_{}_", version.replace('.', "_")))
}

fn is_installed(target: &str) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let dir = rustc.args(["--print=target-libdir", "--target", target]).read();
    dir.is_ok_and(|dir| Path::new(String::from_utf8_lossy(&dir).trim_end()).is_dir())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_feature_of_the_library_is_checked_alone() {
        let packages = r#"[
            {"name": "other", "version": "1", "features": {"foreign": []}},
            {"name": "provebox", "version": "1",
             "features": {"default": ["a"], "a": [], "b": ["dep:b"]}}]"#;
        let packages: Vec<_> = serde_json::from_str(packages).unwrap();
        let selections = super::selections(&packages).unwrap();
        let last: Vec<_> = selections.iter().map(|(_, words)| words.last().unwrap()).collect();
        assert_eq!(last, ["--all-features", "", "a", "b"]);
    }
}
