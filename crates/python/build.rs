//! Builds the `provebox` binary too when maturin builds a wheel, which then installs it on `PATH`.
//! `PROVEBOX_WHEEL_BINARY` names one to take instead, such as a static build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=PYO3_BUILD_EXTENSION_MODULE");
    println!("cargo::rerun-if-env-changed=PROVEBOX_WHEEL_BINARY");
    if var("CARGO_CFG_TARGET_OS") == "macos" {
        // The interpreter provides Python's symbols.
        println!("cargo::rustc-link-arg=-Wl,-undefined,dynamic_lookup");
    }
    if env::var_os("PYO3_BUILD_EXTENSION_MODULE").is_none() {
        return;
    }
    let out = PathBuf::from(var("OUT_DIR"));
    let binary = env::var_os("PROVEBOX_WHEEL_BINARY").map_or_else(|| build(&out), PathBuf::from);
    println!("cargo::rerun-if-changed={}", binary.display());
    let scripts = out.join(format!("provebox-{}.data/scripts", var("CARGO_PKG_VERSION")));
    fs::create_dir_all(&scripts).expect("the build directory is writable");
    fs::copy(&binary, scripts.join("provebox")).expect("the binary can be copied");
}

fn build(out: &Path) -> PathBuf {
    println!("cargo::rerun-if-changed=..");
    // The Cargo that runs us has locked its own directory.
    let dir = out.ancestors().nth(3).expect("it is in a profile's directory").join("cli");
    let (target, profile) = (var("TARGET"), var("PROFILE"));
    let mut cargo = Command::new(var("CARGO"));
    cargo.args(["build", "--manifest-path", "../cli/Cargo.toml", "--target", &target]);
    cargo.args((profile == "release").then_some("--release")).arg("--target-dir").arg(&dir);
    assert!(cargo.status().expect("Cargo can be run").success(), "cannot build the binary");
    dir.join(target).join(profile).join("provebox")
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
