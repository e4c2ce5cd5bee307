//! The table of what each backend should prove on each host, which the manual shows.

use anyhow::{Context, Result, bail};

use crate::diagnosis::{Backend, Diagnosis, Verdict};
use crate::workspace::root;

const HEADING: &str = "| Hosts | Backends | Unsupported | Partial | Not compared |";

/// Where `found` departs from the table, for better or worse.
pub(super) fn differences(host: &str, found: &Diagnosis) -> Result<Vec<String>> {
    let page = std::fs::read_to_string(root().join("docs/hosts.md")).context("docs/hosts.md")?;
    let table = page.lines().skip_while(|line| *line != HEADING).skip(2);
    compare(table.take_while(|line| !line.is_empty()), host, found)
}

fn compare<'a>(
    rows: impl Iterator<Item = &'a str>,
    host: &str,
    found: &Diagnosis,
) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    let mut unlisted: Vec<&Backend> = found.backends.iter().collect();
    let words =
        |cell: &'a str| cell.split([' ', ',', '`']).filter(|word| !word.is_empty()).collect();
    for row in rows {
        let cells: Vec<Vec<&str>> = row.split('|').map(words).collect();
        let [_, hosts, names, lacks, partial, ignored, _] = &cells[..] else {
            bail!("docs/hosts.md: `{row}` does not have five cells");
        };
        for name in names.iter().filter(|_| hosts.iter().any(|pattern| matches(pattern, host))) {
            match unlisted.iter().position(|backend| backend.name == *name) {
                Some(index) => differences
                    .extend(compare_one(unlisted.remove(index), [lacks, partial, ignored])),
                None => differences.push(format!("{name} is missing, or has two rows")),
            }
        }
    }
    differences
        .extend(unlisted.iter().map(|it| format!("{} has no row in docs/hosts.md", it.name)));
    Ok(differences)
}

/// In each half of a pattern, a `*` at the end stands for any text, and `2-9` for those digits.
fn matches(pattern: &str, host: &str) -> bool {
    pattern.split('/').zip(host.split('/')).all(|(pattern, name)| {
        match (pattern.as_bytes(), name.as_bytes()) {
            ([start @ .., b'*'], name) => name.starts_with(start),
            (&[low, b'-', high], [digit]) => (low..=high).contains(digit),
            (pattern, name) => pattern == name,
        }
    })
}

fn compare_one(backend: &Backend, [lacks, partial, ignored]: [&[&str]; 3]) -> Vec<String> {
    let Backend { name, available, controls, .. } = backend;
    match (lacks == ["unavailable"], *available) {
        (true, true) => return vec![format!("{name} should be unavailable")],
        (true, false) => return Vec::new(),
        (false, false) => return vec![backend.unavailability()],
        (false, true) => {}
    }
    let unknown =
        lacks.iter().chain(partial).chain(ignored).filter(|it| !controls.contains_key(**it));
    let wrong = controls.iter().filter_map(|(control, Verdict { state, detail })| {
        let expected = match control.as_str() {
            control if ignored.contains(&control) && state != "failed" => return None,
            control if lacks.contains(&control) => "unsupported",
            control if partial.contains(&control) => "partial",
            _ => "proved",
        };
        (state != expected)
            .then(|| format!("{name}: {control} should be {expected}, but is {state}: {detail}"))
    });
    unknown.map(|control| format!("{name} reports no control {control}")).chain(wrong).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::tests::with_read;

    #[test]
    fn any_departure_from_the_table_is_a_difference() {
        for (table, state, count) in [
            ("| `abi/1`, `abi/2-9` | `one` | | | |", Some("proved"), 0),
            ("| a*/* | one | read | | |", Some("unsupported"), 0),
            ("| */* | one | | read | |", Some("partial"), 0),
            ("| */* | one | | | read |", Some("unverified"), 0),
            ("| */* | one | unavailable | | |", None, 0),
            ("| */* | one | | | read |", Some("failed"), 1),
            ("| */* | one | | | |", Some("unverified"), 1),
            ("| */* | one | | | |", None, 1),
            ("| */* | one | read | | |", Some("proved"), 1),
            ("| */* | one | raed | | |", Some("proved"), 1),
            ("| */* | one | unavailable | | |", Some("proved"), 1),
            ("| abi/6-9 | one | | | |", Some("proved"), 1),
            ("| */* | one, two | | | |", Some("proved"), 1),
        ] {
            let differences = compare(table.lines(), "abi/5", &with_read(state)).unwrap();
            assert_eq!(differences.len(), count, "{table}, {state:?}: {differences:?}");
        }
        assert!(compare("| */* | one |".lines(), "abi/5", &with_read(None)).is_err());
    }
}
