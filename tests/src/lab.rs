//! The files of one test.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use provebox::{Command, Policy};
use tempfile::TempDir;

use crate::Backend;

/// Three empty directories side by side, which are removed when this is dropped.
#[derive(Debug)]
pub struct Lab {
    /// The real path of their parent.
    pub root: PathBuf,
    /// The workspace.
    pub ws: PathBuf,
    /// A directory outside the workspace.
    pub out: PathBuf,
    /// The command's home directory.
    pub home: PathBuf,
    _dir: TempDir,
}

thread_local! {
    static DEFERRED: RefCell<Vec<Box<dyn FnOnce()>>> = RefCell::default();
}

impl Drop for Lab {
    fn drop(&mut self) {
        DEFERRED.take().into_iter().for_each(|work| work());
    }
}

impl Default for Lab {
    /// Not under `/tmp`, which no sandbox shares with the host.
    fn default() -> Self {
        Lab::under("/var/tmp")
    }
}

impl Lab {
    /// Where the tests' programs are.
    pub const PATH: &str = "/usr/bin:/bin";

    /// Does `work` when this thread next drops a lab, before that one's files go.
    pub fn defer(work: impl FnOnce() + 'static) {
        DEFERRED.with_borrow_mut(|all| all.push(Box::new(work)));
    }

    /// A lab beneath `base`.
    pub fn under(base: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("provebox-test-").tempdir_in(base).unwrap();
        let root = dir.path().canonicalize().unwrap();
        let [ws, out, home] = ["ws", "out", "home"].map(|name| root.join(name));
        [&ws, &out, &home].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        Lab { root, ws, out, home, _dir: dir }
    }

    /// The default policy in this lab, with the system's own tools speaking English.
    pub fn policy(&self) -> Policy {
        let policy = Policy::workspace(&self.ws).env("HOME", &self.home);
        policy.env("PATH", Lab::PATH).env("LC_ALL", "C")
    }

    /// A shell script under [`policy`](Lab::policy). Arguments that are added become `$1` and on.
    pub fn sh(&self, backend: &Backend, script: &str) -> Command {
        backend.sh(self.policy(), script)
    }

    /// Writes the file `name`, from the lab's root, and makes its directories.
    pub fn file(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The text of the file `name`, from the lab's root, if it exists.
    pub fn text(&self, name: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.root.join(name)).ok()
    }
}
