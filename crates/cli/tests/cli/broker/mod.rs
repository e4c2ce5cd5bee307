//! The broker, under this kernel's Landlock ABI and under older ones.

mod calls;
mod races;
mod sockets;
mod trace;

use std::path::PathBuf;
use std::process::Command;

use provebox::Control;
use provebox_tests::{Lab, backends_with, skip};

use crate::{End, provebox};

/// A backend with a broker, and the Landlock ABI that it is held to.
#[derive(Clone, Copy, Debug)]
struct Brokered {
    backend: &'static str,
    abi: u32,
}

impl Brokered {
    fn run(self, lab: &Lab, args: &[&str]) -> Command {
        let mut command = provebox(lab, &[&["run", "--backend", self.backend], args].concat());
        command.env("PROVEBOX_TEST_ABI", self.abi.to_string());
        command
    }

    fn python(self, lab: &Lab, options: &[&str], script: &str) -> Command {
        self.run(lab, &[options, &["--", "python3", "-c", script]].concat())
    }
}

/// Landlock under each ABI that changes the broker's work, and the others under the newest and the
/// oldest that has absent guards.
fn brokered() -> impl Iterator<Item = Brokered> {
    backends_with(&[Control::ProtectAbsent, Control::Loopback]).flat_map(|backend| {
        let abis: &[u32] = match backend.name.as_str() {
            "landlock" => &[99, 8, 5, 2, 1],
            "unshare" => &[99, 2],
            "bwrap" => &[8],
            _ => &[],
        };
        abis.iter().map(|&abi| Brokered { backend: &backend.name, abi })
    })
}

fn has(tool: &str) -> bool {
    let found = std::env::split_paths(Lab::PATH).any(|dir| dir.join(tool).exists());
    if !found {
        skip(&format!("a test of the broker: there is no {tool}"));
    }
    found
}

/// Compiles `source` into the lab's `out`.
fn compile(lab: &Lab, source: &str) -> PathBuf {
    let (source, program) = (lab.file("out/main.c", source), lab.out.join("program"));
    let mut cc = crate::in_lab(lab, "cc");
    let built = cc.args(["-O1", "-pthread", "-o"]).args([&program, &source]).end();
    assert_eq!(built.status, 0, "{built:?}");
    program
}
