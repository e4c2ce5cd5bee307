//! Random trees and random edits.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, open, renameat_with};

use super::*;
use crate::ChangeKind;

const NAMES: [&[u8]; 12] = [
    b"a",
    b"b",
    b"c",
    b"a b",
    b" a",
    b"-rf",
    b"new\nline",
    b"\xff\xfe",
    b"q\"\\",
    b"\x1b[2J",
    b"\xc3\xa9",
    b"f",
];
const LINES: [&str; 8] =
    ["one\n", "two\n", "\n", "dos\r\n", "--- a/a\n", "\\ x\n", "\x1b[31m\n", "no end"];

/// Makes one random change, which may fail and then is none. With `is_text`, git can express it.
fn edit(lab: &Lab, rng: &mut Rng, is_text: bool) {
    let all = lab.picture();
    let dirs = all.iter().filter(|(_, (mode, _))| mode & 0o170_000 == 0o040_000);
    let dirs = Vec::from_iter(dirs.map(|(path, _)| lab.ws.join(path)).chain([lab.ws.clone()]));
    let new =
        dirs[rng.usize(..dirs.len())].join(OsStr::from_bytes(NAMES[rng.usize(..NAMES.len())]));
    let old = rng.choice(all.keys()).map_or(new.clone(), |path| lab.ws.join(path));
    let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_file());
    let mut text = String::from_iter((0..rng.usize(..20)).map(|_| LINES[rng.usize(..LINES.len())]));
    let chmod = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
    let _ = match rng.u8(..12) {
        0..=2 if new.symlink_metadata().is_err() => {
            text += &"\0".repeat(if is_text { 0 } else { [0, 0, 1, 70_000][rng.usize(..4)] });
            fs::write(&new, text).and_then(|()| chmod(&new, 0o644))
        }
        3 | 4 => fs::create_dir(&new),
        5 => symlink(
            [&lab.out, &lab.out.join("f"), Path::new("a"), Path::new("no where")][rng.usize(..4)],
            new,
        ),
        6 => fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old)),
        7 => fs::rename(old, new),
        8 if is_file(&old) && is_text => chmod(&old, 0o755),
        8 if is_file(&old) => chmod(&old, [0o400, 0o600, 0o755, 0o666][rng.usize(..4)]),
        8 if !old.is_symlink() && !is_text => chmod(&old, [0o555, 0o700, 0o1777][rng.usize(..3)]),
        9 if is_file(&old) && !is_text => fs::hard_link(old, new),
        _ if is_file(&old) => {
            let (mut content, time) =
                (fs::read(&old).unwrap(), old.metadata().unwrap().modified().unwrap());
            let at = rng.usize(..=content.len());
            content.splice(
                at..(at + rng.usize(..9)).min(content.len()),
                text.bytes().take(rng.usize(..9)),
            );
            fs::write(&old, content).and_then(|()| fs::File::open(&old)?.set_modified(time))
        }
        _ => Ok(()),
    };
}

fn edits(lab: &Lab, rng: &mut Rng, is_text: bool, most: usize) -> Picture {
    (0..rng.usize(1..most)).for_each(|_| edit(lab, rng, is_text));
    lab.picture()
}

/// What the list must say, found from two pictures.
fn compare(before: &Picture, after: &Picture) -> BTreeMap<PathBuf, ChangeKind> {
    let has_children =
        |path: &Path| before.keys().chain(after.keys()).any(|it| it.parent() == Some(path));
    let change = |path: &PathBuf| match (before.get(path), after.get(path)) {
        (None, _) => (!has_children(path)).then_some(ChangeKind::Added),
        (_, None) => (!has_children(path)).then_some(ChangeKind::Removed),
        (old, new) => (old != new).then_some(ChangeKind::Modified),
    };
    before
        .keys()
        .chain(after.keys())
        .filter_map(|path| Some((path.clone(), change(path)?)))
        .collect()
}

#[test]
fn the_list_is_right_and_undo_gives_back_the_same_bytes() {
    let mut listed = 0;
    for seed in 0..150 {
        let (lab, rng) = (Lab::new(""), &mut Rng::with_seed(seed));
        let (mut before, outside) = (edits(&lab, rng, false, 60), picture(&lab.out));
        // Only then are files known by their stamps.
        std::thread::sleep(std::time::Duration::from_millis(if seed % 3 == 0 { 35 } else { 0 }));
        for _ in 0..2 {
            let recording = lab.begin().unwrap();
            let (after, changes) = (edits(&lab, rng, false, 20), recording.end().unwrap().changes);
            listed += changes.len();
            let changes = BTreeMap::from_iter(changes.into_iter().map(|it| (it.path, it.change)));
            assert_eq!(changes, compare(&before, &after), "{seed}");
            for expected in [&before, &after] {
                let undo = lab.undone("");
                assert!(lab.picture() == *expected && undo.remarks.is_empty(), "{seed}: {undo:?}");
            }
            before = after;
        }
        assert_eq!(picture(&lab.out), outside);
    }
    assert!(listed > 1000, "{listed}");
}

#[test]
fn git_makes_the_same_change_from_the_patch() {
    let files = |all: Picture| {
        Picture::from_iter(all.into_iter().filter(|(_, it)| it.0 & 0o170_000 != 0o040_000))
    };
    for seed in 0..100 {
        let (lab, rng) = (Lab::new(""), &mut Rng::with_seed(seed));
        let (whole, recording) = (edits(&lab, rng, true, 60), lab.begin().unwrap());
        let (before, mut after) = (files(whole.clone()), files(edits(&lab, rng, true, 15)));
        // Git cannot put a file in the place of a directory that has an empty one in it.
        let is_empty = |dir: &&PathBuf| !before.keys().any(|file| file.starts_with(dir));
        let empty = Vec::from_iter(whole.keys().filter(is_empty));
        after.retain(|file, _| !empty.iter().any(|dir| dir.starts_with(file) && *dir != file));
        drop(recording.end().unwrap());
        let patch = lab.patch(&lab.latest());
        let is_odd = |line: &[u8]| !b"+- ".contains(&line[0]) && line.contains(&0x1b);
        assert!(!patch.split_inclusive(|&byte| byte == b'\n').any(is_odd));
        // Git itself will not put a directory where a link or a file was.
        if before != after
            && !after.keys().any(|it| it.ancestors().skip(1).any(|dir| before.contains_key(dir)))
        {
            drop(lab.undone(""));
            fs::write(lab.dir.path().join("patch"), &patch).unwrap();
            lab.sh("git apply --whitespace=nowarn ../patch");
            assert!(files(lab.picture()) == after, "{seed}:\n{}", String::from_utf8_lossy(&patch));
        }
    }
}

#[test]
fn nothing_outside_is_read_or_changed_while_directories_are_swapped_for_links() {
    let lab =
        Lab::new("for i in 1 2 3; do mkdir -p d$i/e; echo old > d$i/f; echo old > d$i/e/f; done");
    lab.sh("mkdir ../out/e; echo outside > ../out/e/f; chmod 500 ../out/e");
    let (outside, is_over) = (picture(&lab.out), AtomicBool::new(false));
    // A child would do the same calls, and far fewer of them.
    let swap = || {
        let mut rng = Rng::with_seed(17);
        while !is_over.load(Ordering::Relaxed) {
            let name = ["", "/e", "/f"][rng.usize(..3)];
            let (victim, link) =
                (lab.ws.join(format!("d{}{name}", rng.u8(1..4))), lab.dir.path().join("link"));
            let _ = fs::remove_file(&link).or_else(|_| fs::remove_dir_all(&link));
            symlink(format!("{}{name}", lab.out.display()), &link).unwrap();
            // An undo may make the parent a link at any moment, and we must not follow that.
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW;
            let Ok(dir) = open(victim.parent().unwrap(), flags, Mode::empty()) else { continue };
            for _ in 0..40 {
                let name = victim.file_name().unwrap();
                let _ = renameat_with(CWD, &link, &dir, name, RenameFlags::EXCHANGE);
            }
        }
    };
    drop(lab.run("for i in 1 2 3; do echo new > d$i/f; echo new > d$i/e/f; touch d$i/g; chmod 700 d$i/e; done"));
    let (first, mut disturbed) = (lab.latest(), 0);
    std::thread::scope(|scope| {
        scope.spawn(swap);
        for _ in 0..200 {
            let undo =
                lab.store.to_undo(&lab.ws, &[]).and_then(|it| lab.store.undo(&it, &[], true));
            disturbed += usize::from(!undo.is_ok_and(|it| it.success()));
        }
        is_over.store(true, Ordering::Relaxed);
    });
    assert_eq!(picture(&lab.out), outside, "after {disturbed} disturbed undos");
    let stored = picture(&lab.store.dir);
    assert!(!stored.values().any(|(_, content)| content.starts_with(b"outside")));
    assert!(lab.store.undo(&first, &[], true).unwrap().success());
    assert_eq!(lab.sh("cat d1/f d2/f d3/e/f"), "old\nold\nold\n");
}
