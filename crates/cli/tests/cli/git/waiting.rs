//! A run that waits while the test does something on the host.

use std::fs;
use std::process::{Child, Stdio};

use provebox_tests::{Backend, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::pool::Scene;

/// Its scripts take turns with the test. Dropped, it is killed.
pub(super) struct Waiting<'a> {
    scene: &'a Scene,
    child: Child,
    name: String,
    turn: usize,
}

impl<'a> Waiting<'a> {
    /// Returns once the command has started, and has run none of `scripts`.
    pub(super) fn start(scene: &'a Scene, backend: &Backend, scripts: &[&str]) -> Self {
        let name = format!("turn-{:x}", fastrand::u64(..));
        let turns = scripts.iter().chain(&[":"]).enumerate();
        let turn = |(n, script)| format!(": >{name}-at{n}; await {name}-go{n}; (:\n{script}\n)\n");
        let mut command = scene.run(backend, &[], &String::from_iter(turns.map(turn)));
        let child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut waiting = Waiting { scene, child, name, turn: 0 };
        waiting.wait_for_its_turn();
        assert!(waiting.child.try_wait().unwrap().is_none(), "{}", waiting.finish());
        waiting
    }

    /// Lets the next script run, and returns once it has, or once the run has ended.
    pub(super) fn step(&mut self) {
        self.scene.lab.file(format!("ws/{}-go{}", self.name, self.turn), "");
        self.turn += 1;
        self.wait_for_its_turn();
    }

    fn wait_for_its_turn(&mut self) {
        let sign = self.scene.lab.ws.join(format!("{}-at{}", self.name, self.turn));
        eventually("the command waits", || {
            sign.exists() || self.child.try_wait().unwrap().is_some()
        });
    }

    /// Lets the command end, and returns the outcome.
    pub(super) fn finish(mut self) -> Value {
        while self.child.try_wait().unwrap().is_none() {
            self.step();
        }
        serde_json::from_reader(self.child.stdout.take().unwrap()).unwrap()
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The run's watcher, which is a child of our child.
    pub(super) fn watcher(&self) -> Pid {
        let parent = format!("\nPPid:\t{}\n", self.child.id());
        let find = || {
            fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
                let read = |name| fs::read_to_string(entry.path().join(name)).ok();
                let is_it =
                    read("cmdline")? == "git-watcher\0" && read("status")?.contains(&parent);
                Pid::from_raw(entry.file_name().to_str().filter(|_| is_it)?.parse().ok()?)
            })
        };
        eventually("the watcher runs", || find().is_some());
        find().unwrap()
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
