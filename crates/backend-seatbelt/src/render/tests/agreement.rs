//! On random plans, what the profile allows is what the plan says.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use provebox_core::{Access, FileKind, Plan, Sample};

use super::model::Model;
use super::{SCRATCH, SUPERVISOR, profile};
use crate::render::Reach;

const READS: &[&str] =
    &["file-read-data", "file-read-xattr", "file-clone", "file-map-executable", "process-exec"];
const CHANGES: &[&str] = &["file-write-data", "file-write-mode", "file-write-xattr", "file-link"];
const REPLACEMENTS: &[&str] = &["file-write-unlink", "file-write-create"];

/// One name is the start of another, and one would end a string and a rule if it were spliced in.
const DIRECTORIES: &[&str] = &["a", "ab", "b\")) (allow default) ;=\\"];
const TOPS: &[&str] = &["/home/u", "/home/u/ws", "/home/u/.ssh", "/private/tmp/t", "/srv"];

/// Adds a few rules. What a path names follows from its last part, so no two disagree.
pub(super) fn add_rules(mut sample: Sample, tops: &[&str], rng: &mut Rng) -> Sample {
    for _ in 0..rng.usize(1..9) {
        let mut path = rng.choice(tops).unwrap().to_string();
        for _ in 0..rng.usize(..4) {
            path = format!("{path}/{}", rng.choice(DIRECTORIES).unwrap());
        }
        let existing = format!("{path}{}", rng.choice(["/", "/", "/file"]).unwrap());
        sample = match rng.u8(..8) {
            0 => sample.read(&existing),
            1 | 2 => sample.write(&existing),
            3 => sample.protect(&existing),
            4 => sample.hide(&existing),
            5 => sample.protect(&format!("{path}/link@")),
            6 => sample.protect(&format!("{path}/absent/deeper?")),
            _ => sample.hide(&format!("{path}/missing?")),
        };
    }
    sample
}

/// A rule on each directory of one long path.
fn staircase(rng: &mut Rng) -> Sample {
    (1..8).fold(Sample::macos(), |sample, depth| {
        let verbs = [Sample::read, Sample::write, Sample::protect, Sample::hide];
        rng.choice(verbs).unwrap()(sample, &format!("/home/u/ws/{}", "a/".repeat(depth)))
    })
}

/// The paths of `rules`, and all that is above, beside and just beneath them.
pub(super) fn around<'a>(
    rules: impl Iterator<Item = &'a provebox_core::Rule>,
) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for rule in rules.filter(|rule| !rule.path.starts_with("/dev")) {
        let is_leaf = matches!(rule.kind, FileKind::File | FileKind::Link);
        for path in rule.path.ancestors().map(|path| path.to_str().unwrap()) {
            paths.insert(path.into());
            paths.insert(format!("{path}x").into());
            if !is_leaf || rule.path != Path::new(path) {
                paths.insert(format!("{}/new/deep", path.trim_end_matches('/')).into());
            }
        }
    }
    paths
}

/// Checks every operation on one path.
pub(super) fn check(plan: &Plan, model: &Model, path: &Path) {
    let access = plan.rule_for(path).access;
    let expect = |operations: &[&str], expected: bool| {
        for operation in operations {
            let allowed = model.may(operation, path);
            assert_eq!(allowed, expected, "{operation} {path:?} under {:#?}", plan.rules());
        }
    };
    // The loader opens the root, so its names show.
    let skip = usize::from(path == Path::new("/"));
    expect(&READS[skip..], access >= Access::Read);
    expect(CHANGES, access == Access::Write);

    let own = [SCRATCH, SUPERVISOR, "/dev"].iter().any(|own| Path::new(own).starts_with(path));
    let mut beneath = plan.rules().iter().filter(|rule| rule.path.starts_with(path));
    // Moving it would move a guard, or change a directory that is not granted.
    let holds_a_guard = beneath.clone().any(|rule| rule.access != Access::Write);
    if access != Access::Write || holds_a_guard || plan.rule_for(path).path == path {
        expect(REPLACEMENTS, false);
    } else if !own {
        expect(REPLACEMENTS, true);
    }
    if access >= Access::Read || beneath.any(|rule| rule.access >= Access::Read) {
        expect(&["file-read-metadata"], true);
    } else if !own && !plan.cwd().starts_with(path) {
        expect(&["file-read-metadata"], false);
    }
}

#[test]
fn the_profile_agrees_with_the_plan() {
    let (mut deepest, mut absent, mut pinned) = (0, 0, 0);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let sample = match seed % 4 {
            0 => Sample::macos().hide("/"),
            1 => Sample::macos().write("/"),
            2 => staircase(&mut rng),
            _ => Sample::macos(),
        };
        let plan = add_rules(sample, TOPS, &mut rng).plan();
        let profile = profile(&plan, &Reach::default());
        assert!(!profile.text.contains("allow default") && !profile.text.contains("/home"));
        let model = Model::new(&profile);
        around(plan.rules().iter()).iter().for_each(|path| check(&plan, &model, path));
        assert!(plan.pinned().iter().all(|dir| !model.may("file-write-unlink", dir)));

        deepest = deepest.max(profile.text.matches(" file-write*").count());
        absent += plan.rules().iter().filter(|it| it.guard && it.kind == FileKind::Absent).count();
        pinned += plan.pinned().len();
    }
    assert!(deepest >= 5 && absent > 100 && pinned > 100, "{deepest} {absent} {pinned}");
}

#[test]
fn confined_reads_add_only_the_runtime_and_the_runs_own_files() {
    let plan = Sample::macos().hide("/").link("/opt/current", "/srv/v2").read("/srv/v2/").plan();
    let model = Model::new(&profile(&plan, &Reach::default()));
    for path in ["/usr/lib/dyld", "/private/etc/hosts", "/System/Library/x", SUPERVISOR] {
        assert!(model.may("file-read-data", path) && !model.may("file-write-data", path), "{path}");
    }
    let neighbour = "/private/tmp/provebox-501/run-2/x";
    for path in ["/System/Volumes/Data/x", "/Library/Keychains/x", "/home/u/state/x", neighbour] {
        assert!(
            !model.may("file-read-data", path) && !model.may("file-read-metadata", path),
            "{path}"
        );
    }
    for path in ["/opt/current", "/opt", "/tmp", "/etc", "/private/var"] {
        assert!(
            model.may("file-read-metadata", path) && !model.may("file-read-data", path),
            "{path}"
        );
    }
    assert!(model.may("file-write-create", format!("{SCRATCH}/x")));
    assert!(!model.may("file-write-unlink", SCRATCH));
}

#[test]
fn a_hidden_part_of_the_runtime_stays_hidden() {
    let plan = Sample::macos().hide("/private/etc/").hide("/Library/").plan();
    let model = Model::new(&profile(&plan, &Reach::default()));
    let reads = ["/usr/bin/true", "/private/etc/hosts", "/Library/Developer/x"];
    assert_eq!(reads.map(|path| model.may("file-read-data", path)), [true, false, false]);
}

#[test]
fn the_supervisor_cannot_be_replaced_from_a_write_grant() {
    let model = Model::new(&profile(&Sample::macos().write("/home/").plan(), &Reach::default()));
    assert!(
        model.may("file-write-data", "/home/u/state/x")
            && !model.may("file-write-data", SUPERVISOR)
    );
    assert!(Path::new(SUPERVISOR).ancestors().all(|path| !model.may("file-write-unlink", path)));
}

#[test]
fn devices_can_be_used_and_not_changed() {
    let plan = Sample::macos().hide("/dev/tty").plan();
    let model = Model::new(&profile(&plan, &Reach::default()));
    assert!(
        model.may("file-write-data", "/dev/null") && !model.may("file-write-mode", "/dev/null")
    );
    for path in ["/dev/tty", "/dev/ttys001", "/dev/disk0"] {
        assert!(
            !model.may("file-read-data", path) && !model.may("file-write-data", path),
            "{path}"
        );
    }
}
