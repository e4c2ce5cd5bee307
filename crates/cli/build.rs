//! Links the unwinder into the binary where the C compiler has it as an archive. Loading it as a
//! shared library is a measurable part of every start.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    if !target.ends_with("-linux-gnu") || env::var("HOST") != Ok(target) {
        return;
    }
    let linker = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    let Ok(answer) = Command::new(linker).arg("-print-file-name=libgcc_eh.a").output() else {
        return;
    };
    // It repeats the bare name if it has no such file.
    if Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_absolute() {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
