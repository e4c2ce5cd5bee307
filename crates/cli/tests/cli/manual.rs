//! The examples of the guides, `docs/policy.md` and `docs/git.md`, and the first of `docs/checkpoints.md`.
//!
//! A block that follows a line which ends in `` `PATH`: `` is saved as that file. Each `console`
//! block is run, and must print what it shows; `...` stands for any text.

use provebox::{Control, Policy};
use provebox_tests::{Backend, Lab, backends, backends_with};

use crate::{End, binary, in_lab, provebox};

const PAGE: &str = include_str!("../../../../docs/policy.md");
const GIT_PAGE: &str = include_str!("../../../../docs/git.md");
const CHECKPOINTS_PAGE: &str = include_str!("../../../../docs/checkpoints.md");

/// A block's file name if it has one, its language and its text.
type Block = (Option<&'static str>, &'static str, &'static str);

fn blocks(page: &'static str) -> impl Iterator<Item = Block> {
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

/// Goes through `blocks` in a new project, as a reader would.
fn follow(lab: &Lab, backend: &Backend, blocks: impl Iterator<Item = Block>) {
    let project = lab.home.join("project");
    std::fs::create_dir(&project).unwrap();
    let flags = backend.flags().join(" ");
    let define = format!(
        r#"exec 2>&1; provebox() {{
            case "$1 $2" in
                run*|explain*) verb=$1; shift; "$0" $verb {flags} "$@";;
                "session start") "$0" "$@" {flags};;
                *) "$0" "$@";;
            esac
        }}"#
    );
    let mut count = 0;
    for (name, language, text) in blocks {
        match (name, language) {
            (_, "console") => {
                for example in format!("\n{text}").split("\n$ ").skip(1) {
                    let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
                    let mut shell = in_lab(lab, "sh");
                    shell.args(["-c", &format!("{define}\n{line}")]).arg(binary());
                    let printed = shell.current_dir(&project).end().stdout;
                    let printed = printed.replace(lab.home.to_str().unwrap(), "/home/me");
                    assert!(fits(shown.trim_end(), printed.trim_end()), "$ {line}\n{printed}");
                    count += 1;
                }
            }
            (Some(name), _) => drop(lab.file(project.join(name.replace('~', "..")), text)),
            (None, "toml") => drop(Policy::from_toml(text).unwrap()),
            (None, _) => panic!("no test runs this block:\n{text}"),
        }
    }
    assert!(count > 3);
}

#[test]
fn every_example_prints_what_it_shows() {
    let needs = [Control::Protect, Control::HideInWrite, Control::LimitFileSize];
    for backend in backends_with(&needs).take(1) {
        let pages = blocks(PAGE).chain(blocks(GIT_PAGE)).chain(blocks(CHECKPOINTS_PAGE).take(1));
        follow(&Lab::default(), backend, pages);
    }
}

#[test]
fn the_guide_to_an_agents_shell() {
    for backend in backends_with(&[Control::Egress]).filter(|it| !it.is_container()) {
        let lab = Lab::default();
        let mut stop = provebox(&lab, &["session", "stop", "work"]);
        Lab::defer(move || drop(stop.output()));
        follow(&lab, backend, blocks(include_str!("../../../../docs/guides/agent-shell.md")));
    }
}

#[test]
fn the_guide_to_a_hermetic_build() {
    for backend in backends().filter(|it| !it.is_container()) {
        let page = include_str!("../../../../docs/guides/hermetic-build.md");
        follow(&Lab::default(), backend, blocks(page));
    }
}

/// Only Linux has the limit on a tree's CPU time.
#[test]
#[cfg(target_os = "linux")]
fn the_guide_to_a_grader() {
    for backend in backends().filter(|it| !it.is_container()) {
        follow(&Lab::default(), backend, blocks(include_str!("../../../../docs/guides/grader.md")));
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
