//! The table of what each backend should prove on each guest.

use anyhow::{Result, bail};

use super::{Host, Series};
use crate::diagnosis::{Backend, Diagnosis, Verdict};

const TABLE: &str = include_str!("../../guest/expected.txt");

/// Where `diagnosis` departs from the table, for better or worse.
pub(crate) fn differences(series: Series, host: Host, found: &Diagnosis) -> Result<Vec<String>> {
    compare(TABLE, &series.to_string(), &host.to_string(), found)
}

fn compare(table: &str, kernel: &str, host: &str, found: &Diagnosis) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    let mut unlisted: Vec<&Backend> = found.backends.iter().collect();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (kernels, hosts, name, lacks) = match words[..] {
            [kernels, hosts, name, "unavailable"] => (kernels, hosts, name, None),
            [kernels, hosts, name, "lacks", ref lacks @ ..] => (kernels, hosts, name, Some(lacks)),
            _ => bail!("expected.txt: `{line}` is not KERNELS HOSTS BACKEND unavailable|lacks ..."),
        };
        let lists = |list: &str, item| list == "*" || list.split(',').any(|word| word == item);
        if !lists(kernels, kernel) || !lists(hosts, host) {
            continue;
        }
        match unlisted.iter().position(|backend| backend.name == name) {
            Some(index) => differences.extend(compare_one(unlisted.remove(index), lacks)),
            None => differences.push(format!("{name} is missing, or has two rows")),
        }
    }
    differences.extend(unlisted.iter().map(|b| format!("{} has no row in expected.txt", b.name)));
    Ok(differences)
}

fn compare_one(backend: &Backend, lacks: Option<&[&str]>) -> Vec<String> {
    let Backend { name, available, controls, .. } = backend;
    let lacks = match lacks {
        Some(lacks) if *available => lacks,
        Some(_) => return vec![backend.unavailability()],
        None if *available => return vec![format!("{name} should be unavailable")],
        None => return Vec::new(),
    };
    let unknown = lacks.iter().filter(|control| !controls.contains_key(**control));
    let wrong = controls.iter().filter_map(|(control, Verdict { state, detail })| {
        let expected = if lacks.contains(&control.as_str()) { "unsupported" } else { "proved" };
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
            ("6.1 root,user one lacks", Some("proved"), 0),
            ("* * one lacks read", Some("unsupported"), 0),
            ("* * one unavailable", None, 0),
            ("* * one lacks", Some("unverified"), 1),
            ("* * one lacks", None, 1),
            ("* * one lacks read", Some("proved"), 1),
            ("* * one lacks read", Some("failed"), 1),
            ("* * one lacks raed", Some("proved"), 1),
            ("* * one unavailable", Some("proved"), 1),
            ("6.12 * one lacks", Some("proved"), 1),
            ("* user-no-userns one lacks", Some("proved"), 1),
            ("* * one lacks\n* * two lacks", Some("proved"), 1),
        ] {
            let differences = compare(table, "6.1", "user", &with_read(state)).unwrap();
            assert_eq!(differences.len(), count, "{table}, {state:?}: {differences:?}");
        }
        assert!(compare("* * one proves", "6.1", "user", &with_read(None)).is_err());
    }
}
