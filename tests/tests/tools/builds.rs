//! Compilers and build tools.

use std::path::{Path, PathBuf};
use std::time::Duration;

use provebox::Policy;
use provebox_tests::{Lab, backends, backends_and_sessions, skip};

use crate::{Work, have, prints, test_name};

/// `policy` with the Rust toolchain that is running the tests, as its user would have it.
fn with_cargo(policy: Policy) -> Option<Policy> {
    let Some(cargo) = std::env::var_os("CARGO") else {
        skip(&format!("{}: Cargo did not start it, so no toolchain is known", test_name()));
        return None;
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).chain(Path::new(&cargo).parent().map(Into::into));
    let policy = policy.env("PATH", std::env::join_paths(dirs).unwrap());
    have(&["cc"]).then(|| policy.timeout(Duration::from_secs(1800)))
}

#[test]
fn cc_and_make() {
    Work {
        tools: &["cc", "make", "ar"],
        files: &[
            (
                "main.c",
                "#include <stdio.h>\nint six(void);\nint main(void) { printf(\"%d\", 7 * six()); }",
            ),
            ("six.c", "int six(void) { return 6; }"),
            (
                "Makefile",
                "app: main.o libsix.a\n\t$(CC) -o $@ $^\nlibsix.a: six.o\n\t$(AR) rcs $@ $^\n",
            ),
        ],
        script: r#"make -s -j2; make -q; install -m 755 app "$TMPDIR/app"; "$TMPDIR/app""#,
        prints: "42",
        ..Work::default()
    }
    .check();
}

#[test]
fn cargo_with_a_build_script_a_cached_dependency_and_doc_tests() {
    let manifest = r#"
        package = { name = "sample", version = "0.0.0", edition = "2021" }
        dependencies = { fastrand = "2" }
        [workspace]"#;
    let library = r#"
        /// ```
        /// assert_eq!(sample::answer(), 42);
        /// ```
        pub fn answer() -> u8 { env!("ANSWER").parse::<u8>().unwrap() + fastrand::u8(..1) }
        #[test]
        fn writes_a_temp_file() { std::fs::write(std::env::temp_dir().join("x"), "").unwrap() }"#;
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let Some(policy) = with_cargo(Policy::workspace(&lab.ws)) else { return };
        lab.file("ws/Cargo.toml", manifest);
        lab.file("ws/build.rs", r#"fn main() { println!("cargo:rustc-env=ANSWER=42") }"#);
        lab.file("ws/src/lib.rs", library);
        let script = "cargo test --offline >log && grep -c 'ok. 1 passed' log";
        prints(&backend.sh(policy, script), "2");
    }
}

/// The first backend builds everything. Each of the others builds one crate again.
#[test]
#[ignore = "it takes minutes"]
fn cargo_builds_and_tests_this_project() {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..");
    let Some(policy) = with_cargo(Policy::workspace(root)) else { return };
    // The unit tests keep their files there, since a plan hides /tmp.
    let policy = policy.write("/var/tmp").env("CARGO_TARGET_DIR", "target/sandboxed");
    let policy = policy.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    let script = "set -e; cargo clean -q --offline --locked -p provebox-unshare
        cargo test -q --offline --locked --lib \
            -p provebox-core -p provebox-linux -p provebox-unshare >&2; echo passed";
    for backend in backends() {
        prints(&backend.sh(policy.clone(), script), "passed");
    }
}
