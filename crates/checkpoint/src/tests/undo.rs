//! What is covered, and undoing in awkward trees.

use super::*;
use crate::Zone;

const TAG: &str = "echo Signature: 8a477f597d28d172789f06886806bc55 >";

#[test]
fn what_is_rebuildable_is_decided_before_and_no_command_can_opt_work_out() {
    let lab = Lab::new(&format!(
        "mkdir -p target node_modules env src .git/refs/node_modules; {TAG} target/CACHEDIR.TAG
         touch env/pyvenv.cfg src/a .git/refs/node_modules/x"
    ));
    let changes = lab.run(&format!(
        "touch target/x env/x; rm -r node_modules .git/refs/node_modules/x; echo b > src/a
         {TAG} src/CACHEDIR.TAG; mkdir __pycache__; touch __pycache__/x"
    ));
    assert_eq!(
        brief(&changes),
        "+__pycache__/x -node_modules +src/CACHEDIR.TAG ~src/a -.git/refs/node_modules/x !env !node_modules !target"
    );
    assert_eq!(brief(&lab.run("rm src/a")), "-src/a !__pycache__ !env !target");
    let first = lab.store.find(&lab.ws, Some(&changes.checkpoint)).unwrap();
    let undo = lab.store.undo(&first, &[], true).unwrap();
    assert!(
        undo.success() && undo.remarks[0].to_string().contains("cannot be brought back"),
        "{undo:?}"
    );
    assert_eq!(
        lab.sh("ls . src target | xargs"),
        ".: env src target src: a target: CACHEDIR.TAG x\n"
    );
}

#[test]
fn what_is_hidden_or_protected_is_not_read() {
    let mut lab = Lab::new("mkdir -p p/w; echo secret > h; echo secret > p/a; echo old > p/w/b");
    let zones = [("h", Zone::Hidden), ("p", Zone::Protected), ("p/w", Zone::Covered)];
    lab.scope.zones = zones.map(|(name, zone)| (lab.ws.join(name).into(), zone)).into();
    assert_eq!(brief(&lab.run("for f in h p/a p/w/b; do echo secret2 >> $f; done")), "~p/w/b !h");
    assert!(!picture(&lab.store.dir).values().any(|(_, it)| it.starts_with(b"secret")));
    drop(lab.undone(""));
    assert_eq!(lab.sh("cat h p/w/b"), "secret\nsecret2\nold\n");
}

#[test]
fn what_is_past_a_limit_is_named_and_never_destroyed() {
    let mut lab = Lab::new("echo old > f; echo old > z");
    lab.store.limits = Limits { file: 100, depth: 2, entries: 12, ..Limits::default() };
    let changes = lab.run("seq 99 > f; seq 99 > big; mkfifo pipe; mkdir -p a/b/c/d");
    assert_eq!(brief(&changes), "+a/b/c +big ~f +pipe !a/b/c !big !f !pipe");
    assert_eq!(lab.undone("").remarks.len(), 5);
    assert_eq!(
        lab.sh("cat f; cat big f.set-aside-* | wc -l | xargs; ls -d a/b/c/d; test ! -e pipe"),
        "old\n198\na/b/c/d\n"
    );

    let changes = lab.run("touch $(seq 30); echo new > z");
    assert!(brief(&changes).contains("~z !."), "{changes:?}");
    // What a command has left blocks no later one. The same tree from the user does.
    assert!(brief(&lab.run("echo newer > z")).starts_with("~z !."));
    lab.sh("rm -r ../store/records");
    let error = lab.begin().unwrap_err().to_string();
    assert!(error.contains("12 entries") && error.contains("CACHEDIR.TAG"), "{error}");
}

#[test]
fn what_a_command_has_locked_is_put_back() {
    let lab = Lab::new("mkdir -p d/e; echo old > d/e/f; echo old > g");
    let before = lab.picture();
    drop(lab.run("echo new | tee d/e/f g; mkdir n; touch n/x; chmod 0 n/x n d/e/f d/e d g"));
    drop(lab.undone(""));
    assert_eq!(lab.picture(), before);
    drop(lab.undone(""));
    assert_eq!(lab.sh("chmod -R u+rwX .; cat d/e/f g n/x"), "new\nnew\n");
}

#[test]
fn no_setuid_bit_is_restored_and_no_hard_link_is_written_through() {
    let lab = Lab::new("echo old > f; echo old > s; chmod 4755 s");
    drop(lab.run("rm s; ln -f ../out/f f"));
    let outside = picture(&lab.out);
    drop(lab.undone(""));
    assert_eq!(lab.picture()[Path::new("s")], (0o100_755, b"old\n".into()));
    assert_eq!((lab.sh("cat f"), picture(&lab.out)), ("old\n".into(), outside));
}

#[test]
fn a_later_edit_is_a_conflict_and_is_kept_even_when_forced() {
    for later in [
        "echo mine > d/f",
        "chmod 600 d/f",
        "rm d/f",
        "rm -r d; echo mine > d",
        "echo mine > gone",
        "echo mine > n/x",
    ] {
        let lab = Lab::new("mkdir d; echo old > d/f; touch gone");
        let before = lab.picture();
        drop(lab.run("echo new > d/f; rm gone; mkdir n; touch n/x"));
        lab.sh(later);
        let edited = lab.picture();
        assert!(!lab.undo("", false).conflicts.is_empty() && lab.picture() == edited, "{later}");
        assert!(lab.undo("", true).success() && lab.picture() == before, "{later}");
        assert!(lab.undone("").restored > 0 && lab.picture() == edited, "{later}");
    }
}

#[test]
fn later_work_beside_the_changes_stays() {
    let lab = Lab::new("mkdir -p .git/objects .git/refs; touch .git/HEAD");
    drop(lab.run("mkdir n; touch n/x .git/objects/new .git/refs/main"));
    lab.sh("touch n/mine .git/refs/mine");
    drop(lab.undone(""));
    assert_eq!(
        lab.sh("find . -type f | sort | xargs"),
        "./.git/HEAD ./.git/objects/new ./.git/refs/mine ./n/mine\n"
    );
}

#[test]
fn paths_are_undone_one_after_another() {
    let lab = Lab::new("mkdir -p d/e; touch d/e/a d/e/b d/c");
    drop(lab.run("rm -r d; ln -s ../out d; touch new"));
    let error = lab.store.undo(&lab.latest(), &["misspelt".into()], false).unwrap_err();
    assert!(error.to_string().contains("no change at"), "{error}");
    assert!(lab.store.undo(&lab.latest(), &["../out/f".into()], false).is_err());
    drop(lab.undone("d/e/a"));
    assert_eq!(lab.sh("find * | sort | xargs"), "d d/e d/e/a new\n");
    drop(lab.undone("./x/../new d/c"));
    assert_eq!(lab.sh("find * | sort | xargs"), "d d/c d/e d/e/a\n");
}

#[test]
fn an_undo_of_more_paths_does_not_reverse_the_one_before() {
    for more in ["src", ".", "src/a src/b"] {
        let lab = Lab::new("mkdir src; echo old | tee src/a src/b");
        drop(lab.run("echo new | tee src/a src/b"));
        drop((lab.undone("src/a"), lab.undone(more)));
        assert_eq!(lab.sh("cat src/*"), "old\nold\n", "{more}");
        drop(lab.undone(more.split(' ').next_back().unwrap()));
        assert_eq!(lab.sh("cat src/*"), "old\nnew\n", "{more}");
    }
}

#[test]
fn a_command_with_no_recorded_end_is_undone_only_by_force() {
    let lab = Lab::new("echo old > f");
    let (before, _recording) = (lab.picture(), lab.begin().unwrap());
    lab.sh("rm f; touch g");
    assert_eq!(brief(&lab.store.changes(&lab.latest(), &[]).unwrap()), "-f +g");
    assert_eq!(lab.undo("", false).conflicts.len(), 2);
    assert!(lab.undo("", true).success() && lab.picture() == before);
}

#[test]
fn an_undo_that_was_cut_short_is_taken_up() {
    let lab = Lab::new("mkdir -p r d/e; echo old | tee a r/b d/e/c; chmod 555 r");
    let before = lab.picture();
    drop(lab.run("echo new | tee a r/b; rm -r d; touch d"));
    let (record, unfinished) = (lab.latest(), lab.begin().unwrap());
    let _ = lab.store.file_anew(
        lab.scope.clone(),
        "undo".into(),
        Some(record.number),
        unfinished.before.clone(),
    );
    lab.sh("echo old > a; chmod 755 r; echo o > r/.provebox-draft-1; rm d; mkdir -m 700 d");
    drop(lab.undone(""));
    assert_eq!(lab.picture(), before);
}

#[test]
fn taking_up_an_undo_overwrites_no_later_edit() {
    let lab = Lab::new("mkdir d; echo old | tee y z d/f");
    drop(lab.run("echo new | tee y z d/f; chmod 0 y"));
    let (record, unfinished) = (lab.latest(), lab.begin().unwrap());
    let _ = lab.store.file_anew(
        lab.scope.clone(),
        "undo".into(),
        Some(record.number),
        unfinished.before.clone(),
    );
    lab.sh("chmod 644 y; echo mine > y; chmod 750 d; rm z");
    assert_eq!(lab.undo("", false).conflicts.len(), 2);
    drop(lab.undone("d"));
    assert_eq!(lab.picture()[Path::new("d")].0, 0o040_750);
}

#[test]
fn large_files_that_a_command_has_left_block_no_later_one() {
    for hiding in ["true", "touch d/pyvenv.cfg"] {
        let mut lab = Lab::new(&format!("mkdir d; echo old > z; {hiding}"));
        lab.store.limits.bytes = 450_000;
        drop(lab.run("rm -f d/*; for i in 1 2 3 4 5 6; do yes $i | head -c 100000 > d/$i; done"));
        for _ in 0..2 {
            assert_eq!(brief(&lab.run("echo new >> z")), "~z !d/5 !d/6");
        }
    }
}

#[test]
fn a_rebuildable_tree_that_was_moved_is_not_removed() {
    let lab = Lab::new("mkdir -p a/node_modules; touch a/node_modules/patched a/f");
    if lab.ws.metadata().unwrap().created().is_err() {
        return println!("SKIP a moved tree: this file system keeps no birth times");
    }
    assert_eq!(
        brief(&lab.run("mv a b")),
        "-a/f -a/node_modules +b/f +b/node_modules !a/node_modules !b/node_modules"
    );
    drop(lab.undone(""));
    assert_eq!(lab.sh("find * -type f | sort | xargs"), "a/f b/node_modules/patched\n");
}

#[test]
fn a_repository_stays_whole_after_later_work_in_it() {
    const COMMIT: &str =
        "git -c user.name=me -c user.email=me@example.com commit -q --allow-empty -m";
    let lab = Lab::new("");
    drop(lab.run(&format!("git init -q; {COMMIT} one")));
    lab.sh("git tag v1");
    assert_eq!(lab.undo("", false).conflicts[0].path, Path::new(".git"));
    lab.sh(&format!("git checkout -qb side; {COMMIT} two; git checkout -q -; git reflog expire --expire=now --all"));
    drop(lab.run("rm .git/refs/heads/side"));
    lab.sh("git gc -q --prune=now");
    drop(lab.undone(""));
    assert_eq!(lab.sh("git fsck; git log --format=%s side"), "two\none\n");
}

#[test]
fn a_patch_leaves_out_what_git_would_refuse() {
    let lab = Lab::new(
        "mkdir -p d e/empty r/.git; printf '\\0' | tee f d/bin; echo old | tee text r/.git/HEAD",
    );
    drop(lab.run("rm -r f d e r; mkdir f; echo x | tee f/x d e r git~1 text; ln -s a .gitmodules"));
    fs::write(lab.dir.path().join("patch"), lab.patch(&lab.latest())).unwrap();
    drop(lab.undone(""));
    assert_eq!(lab.sh("git apply ../patch; cat text; grep -c '^diff' ../patch"), "x\n1\n");
}

#[test]
fn what_a_patch_cannot_say_is_summarised() {
    let lab = Lab::new("mkdir .git; touch private");
    drop(lab.run("printf 'a\\0' > bin; mkdir empty; chmod 600 private; touch .git/a .git/b; yes | head -c 9000000 > big"));
    assert_eq!(
        String::from_utf8(lab.patch(&lab.latest())).unwrap(),
        "# big: nothing -> file of 9000000 bytes, mode 644\n\
         # bin: nothing -> file of 2 bytes, mode 644\n\
         # empty: nothing -> directory, mode 755\n\
         # private: file of 0 bytes, mode 644 -> file of 0 bytes, mode 600\n\
         # .git: 2 added, 0 modified, 0 removed\n"
    );
    drop(lab.run("umask 077; echo k > key"));
    let patch = lab.patch(&lab.latest());
    assert!(patch.starts_with(b"# key: nothing -> file of 2 bytes, mode 600\ndiff "));
}
