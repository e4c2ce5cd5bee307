//! The examples of `docs/policy.md` and `docs/git.md`, and the first of `docs/checkpoints.md`.
//!
//! A block that follows a line which ends in `` `PATH`: `` is saved as that file. Each `console`
//! block is run, and must print what it shows; `...` stands for any text.

use provebox::{Control, Policy};
use provebox_tests::{Lab, backends_with};

use crate::{End, binary, in_lab};

const PAGE: &str = include_str!("../../../../docs/policy.md");
const GIT_PAGE: &str = include_str!("../../../../docs/git.md");
const CHECKPOINTS_PAGE: &str = include_str!("../../../../docs/checkpoints.md");

/// Each block's file name if it has one, its language and its text.
fn blocks(
    page: &'static str,
) -> impl Iterator<Item = (Option<&'static str>, &'static str, &'static str)> {
    let parts: Vec<&str> = page.split("```").collect();
    (1..parts.len()).step_by(2).map(move |index| {
        let name =
            parts[index - 1].trim_end().strip_suffix("`:").and_then(|text| text.rsplit('`').next());
        let (language, text) = parts[index].split_once('\n').unwrap();
        (name, language, text)
    })
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    let rest = rest
        .strip_prefix('\n')
        .filter(|_| start.is_empty() || start.ends_with('\n'))
        .unwrap_or(rest);
    (0..=text.len()).filter_map(|at| text.get(at..)).any(|text| fits(rest, text))
}

#[test]
fn every_example_prints_what_it_shows() {
    for backend in
        backends_with(&[Control::Protect, Control::HideInWrite, Control::LimitFileSize]).take(1)
    {
        let lab = Lab::default();
        let project = lab.home.join("project");
        std::fs::create_dir(&project).unwrap();
        let flags = backend.flags().join(" ");
        let define = format!(
            r#"exec 2>&1; provebox() {{ verb=$1; shift; case $verb in import|diff|undo) ;; *) set -- {flags} "$@";; esac; "$0" $verb "$@"; }}"#
        );
        let mut count = 0;
        for (name, language, text) in
            blocks(PAGE).chain(blocks(GIT_PAGE)).chain(blocks(CHECKPOINTS_PAGE).take(1))
        {
            match (name, language) {
                (_, "console") => {
                    for example in format!("\n{text}").split("\n$ ").skip(1) {
                        let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
                        let mut shell = in_lab(&lab, "sh");
                        shell
                            .args(["-c", &format!("{define}\n{line}")])
                            .arg(binary())
                            .current_dir(&project);
                        let printed =
                            shell.end().stdout.replace(lab.home.to_str().unwrap(), "/home/me");
                        assert!(fits(shown.trim_end(), printed.trim_end()), "$ {line}\n{printed}");
                        count += 1;
                    }
                }
                (Some(name), _) => drop(lab.file(project.join(name.replace('~', "..")), text)),
                (None, "toml") => drop(Policy::from_toml(text).unwrap()),
                (None, _) => panic!("no test runs this block:\n{text}"),
            }
        }
        assert!(count > 10);
    }
}

#[test]
fn every_key_of_the_schema_is_documented() {
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../../../docs/policy.schema.json")).unwrap();
    for (name, value) in schema["properties"].as_object().unwrap() {
        let keys = match value["properties"].as_object() {
            Some(table) => table.keys().map(|key| format!("`{name}.{key}`")).collect(),
            None => vec![format!("`{name}`")],
        };
        keys.iter().for_each(|key| assert!(PAGE.contains(key), "{key}"));
    }
}
