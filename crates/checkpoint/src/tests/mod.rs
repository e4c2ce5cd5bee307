//! The crate as its caller uses it, with a shell on the host in the place of a sandboxed command.

mod random;
mod store;
mod undo;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Changes, Limits, Record, Recording, Scope, Store, Undo};

/// Each path beneath a directory, with its type and mode, and its content or target.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

struct Lab {
    store: Store,
    scope: Scope,
    ws: PathBuf,
    /// It has a file `f`, and must never change.
    out: PathBuf,
    dir: TempDir,
}

impl Lab {
    /// One whose workspace `script` has filled.
    fn new(script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [ws, out, store] =
            ["ws", "out", "store"].map(|it| dir.path().canonicalize().unwrap().join(it));
        [&ws, &out].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        fs::write(out.join("f"), "outside").unwrap();
        let scope = Scope { roots: vec![ws.clone().into()], zones: Vec::new() };
        let lab =
            Lab { store: Store::open(store, Limits::default()).unwrap(), scope, ws, out, dir };
        lab.sh(script);
        lab
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &format!("umask 022; {script}")]).current_dir(&self.ws);
        shell.env("HOME", self.dir.path()).env("GIT_CEILING_DIRECTORIES", self.dir.path());
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn begin(&self) -> std::io::Result<Recording> {
        self.store.begin(self.scope.clone(), "a command".into(), &mut |_, _| true)
    }

    #[track_caller]
    fn run(&self, script: &str) -> Changes {
        let recording = self.begin().unwrap();
        self.sh(script);
        recording.end().unwrap()
    }

    fn latest(&self) -> Record {
        self.store.find(&self.ws, None).unwrap()
    }

    #[track_caller]
    fn undo(&self, paths: &str, force: bool) -> Undo {
        let paths = Vec::from_iter(paths.split_whitespace().map(PathBuf::from));
        self.store.undo(&self.store.to_undo(&self.ws, &paths).unwrap(), &paths, force).unwrap()
    }

    #[track_caller]
    fn undone(&self, paths: &str) -> Undo {
        let undo = self.undo(paths, false);
        assert!(undo.success(), "{undo:?}");
        undo
    }

    fn patch(&self, record: &Record) -> Vec<u8> {
        let mut patch = Vec::new();
        self.store.patch(record, &[], &mut patch).unwrap();
        patch
    }

    fn picture(&self) -> Picture {
        picture(&self.ws)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.dir.path()).status();
    }
}

fn picture(root: &Path) -> Picture {
    let (mut picture, mut dirs) = (Picture::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            let (metadata, name) =
                (path.symlink_metadata().unwrap(), path.strip_prefix(root).unwrap().into());
            let content = match () {
                () if metadata.is_symlink() => {
                    path.read_link().unwrap().into_os_string().into_encoded_bytes()
                }
                () if metadata.is_file() => fs::read(&path).unwrap(),
                () => Vec::new(),
            };
            picture.insert(name, (metadata.mode(), content));
            dirs.extend(metadata.is_dir().then_some(path));
        }
    }
    picture
}

/// The changes as `+added ~modified -removed`, and then each path that is not covered after a `!`.
fn brief(changes: &Changes) -> String {
    let listed = changes
        .changes
        .iter()
        .map(|it| format!("{}{}", ["+", "~", "-"][it.change as usize], it.path.display()));
    let gaps = changes.not_covered.iter().map(|it| format!("!{}", it.path.display()));
    Vec::from_iter(listed.chain(gaps)).join(" ")
}
