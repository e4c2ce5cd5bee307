//! Compiles the watcher from this crate's own sources, to be embedded as bytes.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for path in ["helper", "src"] {
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rerun-if-env-changed=PROVEBOX_CROSS_CHECK");
    let output = PathBuf::from(var("OUT_DIR")).join("watcher");
    // Linking for another system takes its tools, and a check runs nothing.
    if env::var_os("CARGO_CFG_UNIX").is_none() || env::var_os("PROVEBOX_CROSS_CHECK").is_some() {
        return std::fs::write(&output, []).expect("the build directory is writable");
    }
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static"));
    let linker = env::var_os("RUSTC_LINKER");
    let mut rustc = Command::new(var("RUSTC"));
    rustc.args(["helper/watcher/main.rs", "--edition=2024", "--crate-name=watcher"]);
    rustc.args(["--target", &var("TARGET"), "-Cpanic=abort", "-Copt-level=s", "-Clto"]);
    rustc.args(["-Ccodegen-units=1", "-Cstrip=symbols"]);
    rustc.args(is_static.then_some("-Ctarget-feature=+crt-static"));
    rustc.args(linker.map(|linker| OsString::from_iter(["-Clinker=".into(), linker])));
    let result = rustc.arg("-o").arg(output).output().expect("rustc can be run");
    let errors = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success(), "cannot build the watcher:\n{errors}");
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
