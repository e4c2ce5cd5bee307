//! Compiles `helper/supervisor` for the target, to be embedded as bytes.
//!
//! It needs only the standard library. Linux gets a build too, for the tests of the executor.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=helper");
    for name in ["RUSTC_WORKSPACE_WRAPPER", "PROVEBOX_CROSS_CHECK"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let output = PathBuf::from(var("OUT_DIR")).join("supervisor");
    // If it stays empty, the backend says that it is unavailable.
    std::fs::write(&output, []).expect("the build directory is writable");
    let has_layouts = var("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
        && ["x86_64", "aarch64"].contains(&var("CARGO_CFG_TARGET_ARCH").as_str());
    if !has_layouts || !["macos", "linux"].contains(&var("CARGO_CFG_TARGET_OS").as_str()) {
        return;
    }

    let mut rustc = rustc();
    rustc.args(["helper/supervisor/main.rs", "--edition=2024", "--crate-name=supervisor"]);
    rustc.args(["--target", &var("TARGET"), "-Cpanic=abort"]);
    if env::var_os("PROVEBOX_CROSS_CHECK").is_some() {
        rustc.args(["--emit=metadata", "-o"]).arg(output.with_extension("rmeta"));
    } else {
        rustc.args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]);
        if let Some(linker) = env::var_os("RUSTC_LINKER") {
            rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
        }
        rustc.arg("-o").arg(output);
    }
    let result = rustc.output().expect("rustc can be run");
    let errors = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success(), "cannot build the supervisor:\n{errors}");
}

/// The compiler, or clippy when clippy is checking this workspace, so the helper is linted too.
fn rustc() -> Command {
    let clippy = env::var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|tool| tool.contains("clippy"));
    let Some(clippy) = clippy else { return Command::new(var("RUSTC")) };
    let mut command = Command::new(clippy);
    command.arg(var("RUSTC"));
    command
        .args(["-Wclippy::undocumented_unsafe_blocks", "-Wclippy::multiple_unsafe_ops_per_block"]);
    command
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
