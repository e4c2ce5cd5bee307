//! Work that makes many files. On `landlock` each of its calls goes to the broker.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::fixture::{Choice, Fixture, file_name, time};
use super::work::{command, find};
use crate::process::Run;
use crate::workspace;

/// Writes `count` files of 2 KB, which all differ, beneath `dir`.
pub(super) fn fill(dir: &std::path::Path, count: usize) -> Result<()> {
    let text = |index| format!("{index:>19}\n").repeat(100);
    (0..count).try_for_each(|index| workspace::write(&dir.join(file_name(index)), text(index)))
}

/// An archive of `count` files, outside every repository.
fn archive(fixture: &Fixture, count: usize) -> Result<String> {
    let tree = fixture.aside(&format!("packed-{count}"));
    let archive = tree.with_extension("tar");
    if !archive.exists() {
        fill(&tree, count)?;
        fixture.command("tar").arg("-cf").arg(&archive).arg(".").current_dir(tree).run()?;
    }
    Ok(archive.display().to_string())
}

/// A new repository for one sample. None is removed before the end, since making files is many
/// times slower on ext4 just after as many were removed.
fn repository(fixture: &Fixture) -> Result<PathBuf> {
    let samples = fixture.aside("samples");
    fs::create_dir_all(&samples)?;
    let dir = samples.join(fs::read_dir(&samples)?.count().to_string());
    fixture.init(&dir).map(|()| dir)
}

/// Times `script` in a new repository, after `set_up` has run there with no sandbox. Both get `word`.
fn sample(
    fixture: &mut Fixture,
    backend: Option<Choice>,
    [set_up, script]: [&str; 2],
    word: &str,
) -> Result<f64> {
    let dir = repository(fixture)?;
    let mut shell = |backend, text| {
        let mut shell = command(fixture, backend, &["/bin/sh", "-ec", text, "sh", word])?;
        shell.current_dir(&dir);
        anyhow::Ok(shell)
    };
    shell(None, set_up)?.run()?;
    shell(None, "sync")?.run()?;
    time(shell(backend, script)?)
}

const UNPACK: &str = r#"mkdir -p out; tar --no-same-owner -xf "$1" -C out"#;

pub(super) fn unpack(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    sample(fixture, backend, ["mkdir out", UNPACK], &archive(fixture, 20_000)?)
}

/// Landlock can have no rule for a directory that is made during the run.
pub(super) fn unpack_into_new(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    sample(fixture, backend, ["", UNPACK], &archive(fixture, 20_000)?)
}

pub(super) fn churn(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    sample(fixture, backend, ["", &format!("{UNPACK}; rm -r out")], &archive(fixture, 5_000)?)
}

pub(super) fn git_add(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    sample(fixture, backend, [UNPACK, "git add out"], &archive(fixture, 2_500)?)
}

/// Into a virtual environment that exists, with an empty cache.
pub(super) fn wheel(fixture: &mut Fixture, backend: Option<Choice>) -> Result<f64> {
    let (tree, wheel) = (fixture.aside("wheel"), fixture.aside("sample-1-py3-none-any.whl"));
    if !wheel.exists() {
        fill(&tree.join("sample"), 1_000)?;
        let record = (0..1_000).map(|index| format!("sample/{},,\n", file_name(index)));
        for (name, text) in [
            ("METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1\n"),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
            ("RECORD", &record.collect::<String>()),
        ] {
            workspace::write(&tree.join("sample-1.dist-info").join(name), text)?;
        }
        let mut zip = fixture.command("python3");
        zip.args(["-m", "zipfile", "-c"]).arg(&wheel).args(["sample", "sample-1.dist-info"]);
        zip.current_dir(tree).run()?;
    }
    let scripts = [
        r#""$1" venv --quiet --offline --no-cache --python /usr/bin/python3"#,
        r#""$1" pip install --quiet --offline --no-cache ~/.local/sample-1-*.whl"#,
    ];
    sample(fixture, backend, scripts, &find("uv").unwrap_or_default().display().to_string())
}
