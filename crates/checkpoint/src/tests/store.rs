//! The store: its size, damage, and its format.

use std::time::Duration;

use super::*;
use crate::record::top_of;
use crate::tree::{Body, Listing, Node, Slot};

fn size(lab: &Lab) -> usize {
    picture(&lab.store.dir).values().map(|(_, content)| content.len()).sum()
}

/// The file in the store that has `content`.
fn object(lab: &Lab, content: &str) -> PathBuf {
    let found = picture(&lab.store.dir).into_iter().find(|(_, it)| it.1 == content.as_bytes());
    lab.store.dir.join(found.unwrap().0)
}

#[test]
fn a_descriptor_that_a_fork_has_kept_holds_no_lock() {
    let lab = Lab::new("");
    let lock = || lab.store.lock("numbers.lock", true, Duration::ZERO);
    let held = lock().unwrap();
    let _forks = held.0.try_clone().unwrap();
    assert!(lock().is_err());
    drop(held);
    assert!(lock().is_ok());
}

#[test]
fn a_small_change_in_a_large_directory_adds_little() {
    let lab = Lab::new("touch $(seq 5000); sleep 0.05");
    drop(lab.run(""));
    let first = size(&lab);
    drop(lab.run(""));
    assert!(size(&lab) - first < 1000);
    let changes = lab.run("echo x > 7");
    assert!(size(&lab) - first < first / 4 && brief(&changes) == "~7");
    let changes = lab.run("rm *");
    assert_eq!((changes.changes.len(), changes.changes_omitted), (1000, 4000));
}

/// Under Landlock a command can list the names, and must not be able to check a guess against them.
#[test]
fn the_name_of_an_object_does_not_follow_from_its_content() {
    let [one, other] = [(); 2].map(|()| {
        let lab = Lab::new("printf pin=1234 > f");
        drop(lab.run(""));
        object(&lab, "pin=1234").file_name().unwrap().to_owned()
    });
    assert_ne!(one, other);
}

#[test]
fn the_oldest_go_first_with_what_only_they_need_and_a_running_one_stays() {
    let limits = Limits::default();
    for limits in [Limits { count: 4, ..limits }, Limits { store: 500_000, ..limits }] {
        let mut lab = Lab::new("echo first > f");
        lab.store.limits = limits;
        let running = lab.begin().unwrap();
        let ids = Vec::from_iter(
            (0..12).map(|at| lab.run(&format!("yes {at} | head -c 90000 > f")).checkpoint),
        );
        let kept =
            Vec::from_iter(lab.store.list(&lab.ws).unwrap().into_iter().rev().map(|it| it.id));
        assert!(
            kept[0] == running.id() && ids.ends_with(&kept[1..]) && (3..6).contains(&kept.len()),
            "{kept:?}"
        );
        assert!(size(&lab) < 500_000);
        drop(running.end().unwrap());
        lab.store.limits = Limits { age: Duration::ZERO, ..limits };
        assert!(lab.store.prune().unwrap() > 0 && size(&lab) < 100);
    }
}

#[test]
fn runs_and_pruning_at_the_same_time_lose_nothing() {
    let limits = Limits { count: 40, ..Limits::default() };
    let shared = Lab::new("");
    let work = || {
        let mut lab = Lab::new("echo same > f");
        lab.store = Store::open(shared.store.dir.clone(), limits).unwrap();
        for round in 0..15 {
            let (before, recording) = (lab.picture(), lab.begin().unwrap());
            lab.store.prune().unwrap();
            lab.sh(&format!("echo {round} > f"));
            // It is not pruned while this is held.
            let _held = lab.store.hold().unwrap();
            let id = recording.finish(crate::scan::Occasion::After, None).unwrap().checkpoint;
            let [old, _] = lab.store.trees(&lab.store.find(&lab.ws, Some(&id)).unwrap()).unwrap();
            let Body::File { id, .. } =
                &Some(&old).child(lab.ws.as_ref()).child("f".as_ref()).unwrap().body
            else {
                panic!()
            };
            assert_eq!(lab.store.get(id).unwrap(), before[Path::new("f")].1);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
}

#[test]
fn damage_is_reported_destroys_nothing_and_is_not_built_on() {
    for (damaged, kept) in [("old\n", "new\n"), ("new\n", "new\n")] {
        let lab = Lab::new("echo old > f; echo old > same; sleep 0.05");
        drop(lab.run("echo new > f; touch g; sleep 0.05"));
        fs::write(object(&lab, damaged), "bad\n").unwrap();
        let undo = lab.undo("", false);
        assert!(undo.failures[0].to_string().contains("damaged"), "{undo:?}");
        assert_eq!(lab.sh("cat f; ls -A"), format!("{kept}f\nsame\n"));
        let before = lab.picture();
        drop(lab.run("rm f same"));
        assert!(lab.undone("").restored == 2 && lab.picture() == before);
    }
    let lab = Lab::new("touch f");
    drop(lab.run("rm f"));
    lab.sh("for record in ../store/records/*; do echo >> $record; done");
    assert!(lab.store.find(&lab.ws, None).unwrap_err().to_string().contains("damaged"));
    assert_eq!(brief(&lab.run("touch g")), "+g");
    lab.sh("echo provebox checkpoints 2 > ../store/format");
    let error = Store::open(lab.store.dir.clone(), Limits::default()).unwrap_err();
    assert!(error.to_string().contains("later release"), "{error}");
}

#[test]
fn an_object_that_a_crash_has_damaged_is_stored_anew() {
    for damaged in ["who", "\0\0\0\0\0\0"] {
        let lab = Lab::new("echo whole > f");
        drop(lab.run("rm f"));
        fs::write(object(&lab, "whole\n"), damaged).unwrap();
        lab.sh("echo whole > g");
        drop(lab.run("rm g"));
        assert_eq!((lab.undone("").restored, lab.sh("cat g")), (1, "whole\n".into()));
    }
}

#[test]
fn a_patch_goes_on_after_a_damaged_file_and_then_fails() {
    let lab = Lab::new("echo first > a; echo old > z");
    drop(lab.run("echo new | tee a z"));
    fs::write(object(&lab, "first\n"), "").unwrap();
    let mut patch = Vec::new();
    let error = lab.store.patch(&lab.latest(), &[], &mut patch).unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");
    assert!(patch.starts_with(b"# \"a\": ") && patch.ends_with(b"-old\n+new\n"));
}

/// The fixture is never made anew: it stands for what users have stored.
#[test]
fn a_store_of_version_1_opens_whole() {
    let mut lab =
        Lab::new("echo new > edited; chmod 755 edited; echo added > \"$(printf 'odd\\377')\"");
    let fixture = include_bytes!("store-1.tar");
    fs::write(lab.dir.path().join("fixture.tar"), fixture).unwrap();
    lab.sh("mkdir ../old; tar -xf ../fixture.tar -C ../old");
    let limits = Limits { age: Duration::MAX / 4, ..Limits::default() };
    lab.store = Store::open(lab.dir.path().join("old"), limits).unwrap();
    let (workspace, id) = (Path::new("/srv/project"), "663cc9f369158");
    let list = lab.store.list(workspace).unwrap();
    assert_eq!(Vec::from_iter(list.iter().map(|it| it.changes)), [None, Some(5), Some(5)]);
    let mut record = lab.store.find(workspace, Some(id)).unwrap();
    assert_eq!(
        brief(&lab.store.changes(&record, &[]).unwrap()),
        "-dir/gone ~edited -empty -link +odd\u{fffd} !.env !node_modules !pipe"
    );
    assert!(String::from_utf8_lossy(&lab.patch(&record)).contains("-old\n+new\n"));

    // The same record, as if it had been made here.
    let [before, after] = lab.store.trees(&record).unwrap().map(|tree| {
        let entries = vec![(lab.ws.clone().into_os_string(), Some(&tree).entries()[0].1.clone())];
        let part = postcard::to_stdvec(&entries).unwrap();
        let path = lab.dir.path().join("part");
        fs::write(&path, &part).unwrap();
        let id =
            lab.store.put_file(&fs::File::open(path).unwrap(), part.len() as u64).unwrap().unwrap();
        top_of(&Node::bare(Body::Dir(Listing { parts: vec![id], ..Listing::default() })))
    });
    (record.scope, record.before, record.after) = (lab.scope.clone(), before, Some((after, 0)));
    assert!(lab.store.undo(&record, &[], false).unwrap().success());
    assert_eq!(
        lab.sh("cat edited dir/gone; readlink link; ls | xargs"),
        "old\ngone\nedited\ndir edited empty link\n"
    );
}
