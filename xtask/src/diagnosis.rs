//! What `provebox doctor --json` reports, and what counts as a failure in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Diagnosis {
    pub(crate) backends: Vec<Backend>,
}

#[derive(Deserialize)]
pub(crate) struct Backend {
    pub(crate) name: String,
    pub(crate) available: bool,
    reason: Option<String>,
    pub(crate) controls: BTreeMap<String, Verdict>,
}

#[derive(Deserialize)]
pub(crate) struct Verdict {
    pub(crate) state: String,
    pub(crate) detail: String,
}

impl Backend {
    pub(crate) fn unavailability(&self) -> String {
        format!("{} is unavailable: {}", self.name, self.reason.as_deref().unwrap_or("no reason"))
    }

    fn in_state(&self, state: &str) -> impl Iterator<Item = String> {
        let found = self.controls.iter().filter(move |(_, verdict)| verdict.state == state);
        found.map(|(control, Verdict { state, detail })| {
            format!("{}: {control} is {state}: {detail}", self.name)
        })
    }
}

impl Diagnosis {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).with_context(|| {
            format!("`provebox doctor` printed no report: {:?}", String::from_utf8_lossy(json))
        })
    }

    /// Every failed control, and whatever keeps an `expected` backend from being tested in full.
    pub(crate) fn problems(&self, expected: &[String]) -> Vec<String> {
        let mut problems: Vec<_> =
            self.backends.iter().flat_map(|b| b.in_state("failed")).collect();
        for name in expected {
            match self.backends.iter().find(|backend| backend.name == *name) {
                None => problems.push(format!("{name} is not a backend of this build")),
                Some(backend) if !backend.available => problems.push(backend.unavailability()),
                Some(backend) => problems.extend(backend.in_state("unverified")),
            }
        }
        problems
    }

    /// What the probes could not test.
    pub(crate) fn skips(&self) -> Vec<String> {
        if self.backends.is_empty() {
            return vec!["this build has no backend for this platform".to_owned()];
        }
        let unavailable = self.backends.iter().filter(|backend| !backend.available);
        let unverified = self.backends.iter().flat_map(|backend| backend.in_state("unverified"));
        unavailable.map(Backend::unavailability).chain(unverified).collect()
    }
}

/// A row for each control and a column for each backend.
impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, cell: &dyn Fn(&Backend) -> &str| {
            let cells: String = self.backends.iter().map(|b| format!("{:13}", cell(b))).collect();
            writeln!(f, "{label:21}{}", cells.trim_end())
        };
        row("control", &|backend| &backend.name)?;
        let controls: BTreeSet<_> = self.backends.iter().flat_map(|b| b.controls.keys()).collect();
        controls.into_iter().try_for_each(|control| {
            row(control, &|b| b.controls.get(control).map_or("-", |verdict| &verdict.state))
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// One backend, `one`, whose `read` is in `state`. With no state it is unavailable.
    pub(crate) fn with_read(state: Option<&str>) -> Diagnosis {
        let controls = state.map(|state| {
            ("read".to_owned(), Verdict { state: state.to_owned(), detail: "seen".to_owned() })
        });
        let (name, available) = ("one".to_owned(), state.is_some());
        let controls = controls.into_iter().collect();
        Diagnosis { backends: vec![Backend { name, available, reason: None, controls }] }
    }

    #[test]
    fn a_failure_always_counts_and_a_skip_only_where_expected() {
        for (state, expected, problems, skips) in [
            (Some("proved"), Some("one"), 0, 0),
            (Some("unsupported"), Some("one"), 0, 0),
            (Some("failed"), None, 1, 0),
            (Some("unverified"), None, 0, 1),
            (Some("unverified"), Some("one"), 1, 1),
            (None, None, 0, 1),
            (None, Some("one"), 1, 1),
            (Some("proved"), Some("other"), 1, 0),
        ] {
            let diagnosis = with_read(state);
            let names = Vec::from_iter(expected.map(str::to_owned));
            let found = (diagnosis.problems(&names).len(), diagnosis.skips().len());
            assert_eq!(found, (problems, skips), "{state:?}, expecting {expected:?}");
        }
    }
}
