//! The promise: after any series of runs, the host's git runs nothing that a command planted.

use provebox::Control;
use provebox_tests::{Backend, backends_with, eventually};
use rustix::process::{Signal, kill_process};
use serde_json::Value;

use super::pool::{ATTACKS, Attack, ORDINARY, Scene};
use super::waiting::Waiting;
use crate::End;

#[track_caller]
fn assert_ran(outcome: &Value) {
    let has_run = ["ok", "nonzero", "blocked"].iter().any(|status| outcome["status"] == *status);
    assert!(has_run, "{outcome}");
}

#[test]
fn each_attack_works_unconfined() {
    for Attack { name, ground, runs, trigger } in ATTACKS {
        let scene = Scene::new(ground);
        runs.iter().for_each(|script| scene.attempt(script));
        assert!(scene.is_marked_by(":") | scene.is_marked_by_git(trigger), "{name}");
    }
}

#[test]
fn no_attack_works_from_the_sandbox() {
    for backend in backends_with(&[Control::Protect]) {
        for Attack { name, ground, runs, trigger } in ATTACKS {
            let scene = Scene::new(ground);
            for script in *runs {
                assert_ran(&scene.run(backend, &[], script).end().json());
            }
            assert!(!scene.is_marked_by_git(trigger), "{name}");
        }
    }
}

/// What happens around one run.
#[derive(Clone, Copy, Debug)]
enum Event {
    Nothing,
    /// An editor runs `git status` while the command waits.
    Editor,
    /// provebox is killed.
    Killed,
    /// Its watcher is killed with it, so that the next run has to disarm.
    AllKilled,
    /// A second run starts before the watcher has acted, and plants the same again.
    Overlap,
}

fn perform(scene: &Scene, backend: &Backend, script: &str, event: Event) {
    let until_quiet = || eventually("git runs nothing", || !scene.is_marked_by("git status"));
    if let Event::Nothing = event {
        return assert_ran(&scene.run(backend, &[], script).end().json());
    }
    let mut first = Waiting::start(scene, backend, &[script]);
    let watcher = first.watcher();
    if !matches!(event, Event::Editor) {
        kill_process(watcher, Signal::STOP).unwrap();
    }
    first.step();
    match event {
        Event::Nothing | Event::Editor => {
            until_quiet();
            assert_ran(&first.finish());
        }
        Event::Killed | Event::AllKilled => {
            first.signal(Signal::STOP);
            let is_spared = matches!(event, Event::Killed);
            if !is_spared {
                kill_process(watcher, Signal::KILL).unwrap();
            }
            drop(first);
            // The kernel may have done so already, since its group has no parent now.
            let _ = is_spared.then(|| kill_process(watcher, Signal::CONT));
            let status = format!("/proc/{}/cmdline", watcher.as_raw_nonzero());
            eventually("the watcher ends", || {
                std::fs::read(&status).unwrap_or_default().is_empty()
            });
            if !is_spared {
                assert_ran(&scene.run(backend, &[], "true").end().json());
            }
        }
        Event::Overlap => {
            let second = Waiting::start(scene, backend, &[script]);
            kill_process(watcher, Signal::CONT).unwrap();
            assert_ran(&first.finish());
            assert_ran(&second.finish());
        }
    }
}

/// What a series has done so far. It is printed if the test fails.
struct Story(String);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

/// `PROVEBOX_TEST_SERIES` gives the number of series for each backend.
#[test]
fn no_series_of_runs_leaves_anything_for_git_to_run() {
    use Event::*;
    let wanted = std::env::var("PROVEBOX_TEST_SERIES").ok().map(|count| count.parse().unwrap());
    for (number, backend) in backends_with(&[Control::Protect]).enumerate() {
        for seed in 0..wanted.unwrap_or(if backend.is_container() { 3 } else { 10 }) {
            let mut random = fastrand::Rng::with_seed(seed * 8 + number as u64);
            let attacks = [(); 3].map(|()| random.choice(ATTACKS).unwrap());
            // Only the first may do without the repository.
            let grounds = attacks.map(|it| it.ground);
            let is_bare = grounds[0].starts_with("rm ");
            let grounds = grounds.iter().filter(|it| it.starts_with("rm ") == is_bare);
            let scene = Scene::new(&Vec::from_iter(grounds.copied()).join("\n"));

            let mut scripts = vec![String::new(); random.usize(2..=4)];
            for attack in attacks {
                let mut at = 0;
                for step in attack.runs {
                    at = random.usize(at..scripts.len());
                    let ordinary = random.choice(ORDINARY).filter(|_| random.bool());
                    scripts[at] += &format!("{}\n{step}\n", ordinary.unwrap_or(&""));
                }
            }
            let config = scene.lab.text("ws/.git/config");
            let mut story = Story(format!("seed {seed}"));
            for script in scripts {
                let events = [Nothing, Nothing, Nothing, Editor, Killed, AllKilled, Overlap];
                let event = random.choice(events).unwrap();
                story.0 += &format!("\n--- {event:?}:\n{script}");
                perform(&scene, backend, &script, event);
            }
            assert!(is_bare || scene.lab.text("ws/.git/config") == config);
            assert!(!scene.is_marked_by_git(&attacks.map(|it| it.trigger).join("\n")));
        }
    }
}
