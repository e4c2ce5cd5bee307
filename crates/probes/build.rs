//! Compiles the programs for macOS, `helper/actor` and `helper/server`, to be embedded as bytes.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=helper");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rerun-if-env-changed=PROVEBOX_CROSS_CHECK");
    build("actor");
    build("server");
}

/// Its file stays empty if the target has no use for it.
fn build(name: &str) {
    let output = PathBuf::from(var("OUT_DIR")).join(name);
    std::fs::write(&output, []).expect("the build directory is writable");
    let rehearsal = env::var_os("CARGO_FEATURE_REHEARSAL").is_some();
    match var("CARGO_CFG_TARGET_OS").as_str() {
        "macos" => {}
        "linux" if rehearsal => {}
        _ => return,
    }

    let mut rustc = rustc();
    rustc.args([&format!("helper/{name}/main.rs"), "--edition=2024", "--crate-name", name]);
    rustc.args(["--target", &var("TARGET"), "-Cpanic=abort"]);
    if env::var_os("PROVEBOX_CROSS_CHECK").is_some_and(|value| value == "1") {
        rustc.args(["--emit=metadata", "-o"]).arg(output.with_extension("rmeta"));
    } else {
        rustc.args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]);
        if let Some(linker) = env::var_os("RUSTC_LINKER") {
            rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
        }
        rustc.arg("-o").arg(output);
    }
    let result = rustc.output().expect("rustc can be run");
    assert!(
        result.status.success(),
        "cannot build the {name} for macOS; with no linker for this target, PROVEBOX_CROSS_CHECK=1 \
         only type-checks it:\n{}",
        String::from_utf8_lossy(&result.stderr)
    );
}

/// The compiler, or clippy when clippy is checking this workspace, so the helpers are linted too.
fn rustc() -> Command {
    match env::var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|tool| tool.contains("clippy")) {
        Some(clippy) => {
            let mut command = Command::new(clippy);
            command.arg(var("RUSTC")).args([
                "-Wclippy::undocumented_unsafe_blocks",
                "-Wclippy::multiple_unsafe_ops_per_block",
            ]);
            command
        }
        None => Command::new(var("RUSTC")),
    }
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
