//! Compiles the programs under `helper/` into small static executables, to be embedded as bytes.
//!
//! They use no library, not even libc, so the compiler and its own linker are all that is needed.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAMS: &[&str] = &["init", "relay", "server", "actor"];
const ARCHITECTURES: &[&str] = &["x86_64", "aarch64"];

fn main() {
    println!("cargo::rerun-if-changed=helper");
    // Cargo does not look through a link in that directory.
    println!("cargo::rerun-if-changed=helper/server/wire.rs");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    let out = PathBuf::from(var("OUT_DIR"));
    let target = linux_target();
    for program in PROGRAMS {
        let output = out.join(program);
        if let Some(target) = &target {
            compile(program, target, &output);
        } else {
            // The backends find it empty, and say that they are unavailable.
            std::fs::write(output, []).expect("the build directory is writable");
        }
    }
}

/// The target to build for. Away from Linux the programs run in containers, and any installed
/// Linux target of this architecture will do.
fn linux_target() -> Option<String> {
    let arch = var("CARGO_CFG_TARGET_ARCH");
    if !ARCHITECTURES.contains(&arch.as_str()) {
        return None;
    }
    if var("CARGO_CFG_TARGET_OS") == "linux" {
        return Some(var("TARGET"));
    }
    ["musl", "gnu"].map(|libc| format!("{arch}-unknown-linux-{libc}")).into_iter().find(|target| {
        let ask = ["--print", "target-libdir", "--target", target];
        let printed = Command::new(var("RUSTC")).args(ask).output().expect("rustc can be run");
        Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir()
    })
}

fn compile(program: &str, target: &str, output: &Path) {
    let bundled = ["-Clinker=rust-lld", "-Clinker-flavor=ld.lld"].map(OsString::from).to_vec();
    // Some distributions package rustc without its linker.
    let mut system = ["-Clink-arg=-nostdlib", "-Clink-arg=-static"].map(OsString::from).to_vec();
    system.extend(env::var_os("RUSTC_LINKER").into_iter().flat_map(|cc| ["-C".into(), linker(cc)]));

    let mut errors = String::new();
    for linking in [bundled, system] {
        let result = rustc()
            .arg(format!("helper/{program}/main.rs"))
            .args(["--edition=2024", "--crate-name", program, "--target", target])
            .args([
                "-Copt-level=s",
                "-Cpanic=abort",
                "-Clto",
                "-Ccodegen-units=1",
                "-Cstrip=symbols",
            ])
            .arg("-Crelocation-model=static")
            // A gnu target brings no start-up files, and some compilers refuse the option there.
            .args((!target.ends_with("-gnu")).then_some("-Clink-self-contained=no"))
            .args(linking)
            .arg("-o")
            .arg(output)
            .output()
            .expect("rustc can be run");
        if result.status.success() {
            return;
        }
        errors.push_str(&String::from_utf8_lossy(&result.stderr));
    }
    panic!("cannot build the `{program}` helper for {target}:\n{errors}");
}

/// The compiler, or clippy when clippy is checking this workspace, so the helpers are linted too.
fn rustc() -> Command {
    match env::var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|tool| tool.contains("clippy")) {
        Some(clippy) => {
            let mut command = Command::new(clippy);
            command.arg(var("RUSTC"));
            command.args([
                "-Wclippy::undocumented_unsafe_blocks",
                "-Wclippy::multiple_unsafe_ops_per_block",
            ]);
            command
        }
        None => Command::new(var("RUSTC")),
    }
}

fn linker(path: OsString) -> OsString {
    let mut option = OsString::from("linker=");
    option.push(path);
    option
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
