//! The watcher's executable. Its code is the library's, in `src/watcher.rs`.
#![allow(dead_code, reason = "the library uses the rest")]

#[path = "../../src/baseline.rs"]
mod baseline;
#[path = "../../src/config.rs"]
mod config;
#[path = "../../src/disarm.rs"]
mod disarm;
#[path = "../../src/files.rs"]
mod files;
#[path = "../../src/index/mod.rs"]
mod index;
#[path = "../../src/journal.rs"]
mod journal;
#[path = "../../src/keys.rs"]
mod keys;
#[path = "../../src/programs.rs"]
mod programs;
#[path = "../../src/scope.rs"]
mod scope;
#[path = "../../src/sys/mod.rs"]
mod sys;
#[path = "../../src/walk/mod.rs"]
mod walk;
#[path = "../../src/watcher.rs"]
mod watcher;
#[path = "../../src/wire.rs"]
mod wire;

fn main() -> std::io::Result<()> {
    watcher::main()
}
