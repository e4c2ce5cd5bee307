//! Plans too large for Seatbelt as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use provebox_core::{FileKind, Sample, SpawnError};

use super::agreement::{add_rules, check};
use super::model::Model;
use super::render_on;
use crate::render::{Profile, Reach};

fn file(dir: &str, index: usize) -> String {
    format!("{dir}/a-source-file-with-a-long-name-{index}")
}

/// Renders on a host that has the plan's paths and `others`, and returns all that exists there.
fn fold(sample: Sample, others: &[String]) -> (Result<Profile, SpawnError>, BTreeSet<PathBuf>) {
    let plan = sample.plan();
    let named = plan.rules().iter().filter(|rule| rule.kind != FileKind::Absent);
    let leaves = named.map(|rule| rule.path.as_path()).chain(others.iter().map(Path::new));
    let host: BTreeSet<PathBuf> = leaves.flat_map(Path::ancestors).map(Path::to_owned).collect();
    let mut dirs: BTreeMap<&Path, Vec<OsString>> = BTreeMap::new();
    for (dir, name) in host.iter().filter_map(|path| path.parent().zip(path.file_name())) {
        dirs.entry(dir).or_default().push(name.to_owned());
    }
    (render_on(&plan, &Reach::default(), &|dir| dirs.get(dir).cloned()), host)
}

fn refusal(result: Result<Profile, SpawnError>) -> String {
    match result {
        Err(SpawnError::Unsupported(why)) => why,
        other => panic!("{:?}", other.map(|profile| profile.folded)),
    }
}

fn many(sample: Sample, dir: &str, add: fn(Sample, &str) -> Sample) -> Sample {
    (0..2000).fold(sample, |sample, index| add(sample, &file(dir, index)))
}

#[test]
#[cfg_attr(windows, ignore = "folding joins paths in the host's way")]
fn a_folded_profile_agrees_with_the_plan_on_all_that_exists() {
    const DIRS: &[&str] = &["/srv/src", "/srv/src/a", "/srv/src/a/ab", "/srv/lib"];
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let (mut sample, mut others) = (Sample::macos().hide("/"), Vec::new());
        for index in 0..2400 {
            let path = file(rng.choice(DIRS).unwrap(), index);
            match rng.u8(..40) {
                0 => others.push(path),
                1 => others.push(format!("{path}/inside")),
                2 => sample = sample.write(&path),
                3 => sample = sample.read(&format!("{path}/")).hide(&format!("{path}/secret")),
                _ => sample = sample.read(&path),
            }
        }
        let sample = add_rules(sample, &["/srv/src/b", "/srv/lib/a"], &mut rng);
        let (profile, host) = fold(sample.clone(), &others);
        let (plan, profile) = (sample.plan(), profile.unwrap());
        assert!(profile.folded.len() > 1, "{:?}", profile.folded);
        assert!(profile.parameters.iter().map(|(_, path)| path.len()).sum::<usize>() < 65_535);
        let model = Model::new(&profile);
        // Plain grants are many and alike.
        let is_plain = |path: &Path| {
            let rule = plan.rule_for(path);
            rule.kind == FileKind::File && rule.access == provebox_core::Access::Read
        };
        let paths = host.iter().filter(|path| path.starts_with("/srv"));
        paths
            .filter(|path| !is_plain(path) || rng.u8(..20) == 0)
            .for_each(|path| check(&plan, &model, path));
        assert!(profile.folded.iter().all(|dir| !model.may("file-write-create", dir.join("new"))));
    }
}

#[test]
#[cfg_attr(windows, ignore = "folding joins paths in the host's way")]
fn a_fold_is_a_grant_of_the_directory_and_a_denial_of_the_rest() {
    let sample = many(Sample::macos().hide("/srv/"), "/srv/src", Sample::read);
    let text = fold(sample, &["/srv/src/.env".into()]).0.unwrap().to_string();
    let lines: Vec<_> =
        text.lines().filter(|it| it.contains("/srv") || it.contains(" file-read*")).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn what_cannot_be_folded_is_refused_by_name() {
    let confined = || Sample::macos().hide("/");
    let as_many_again: Vec<_> = (2000..4000).map(|index| file("/srv/src", index)).collect();
    let cases = [
        ("/srv/out", many(confined(), "/srv/out", Sample::write), &[][..]),
        ("/srv/src", many(confined(), "/srv/src", Sample::read), &as_many_again[..]),
        ("/home/u/ws", many(confined(), "/home/u/ws", Sample::hide), &[]),
        ("/home/u/.ssh", many(Sample::macos(), "/home/u/.ssh", Sample::read), &[]),
        ("/private/tmp", many(Sample::macos(), "/private/tmp", Sample::read), &[]),
        (
            "/home/u/ws/in",
            many(confined().hide("/home/u/ws/in/"), "/home/u/ws/in", Sample::read),
            &[],
        ),
    ];
    for (dir, sample, others) in cases {
        let why = refusal(fold(sample, others).0);
        assert!(why.contains("65535") && why.contains(&format!("entries of {dir},")), "{why}");
    }
}

#[test]
fn a_directory_that_cannot_be_listed_is_not_folded() {
    let plan = many(Sample::macos().hide("/"), "/srv/src", Sample::read).plan();
    assert!(refusal(render_on(&plan, &Reach::default(), &|_| None)).contains("/srv/src"));
}

#[test]
fn a_path_that_seatbelt_would_not_match_is_refused() {
    for path in ["/System/Volumes/Data/Users/u/key".to_owned(), "/long".repeat(205)] {
        assert!(refusal(fold(Sample::macos().hide(&path), &[]).0).contains(&path));
    }
}
