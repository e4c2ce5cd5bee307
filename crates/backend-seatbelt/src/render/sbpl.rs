//! Rules as SBPL text, with each path as a parameter.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;

use provebox_core::text::word;

use super::rule::{Action, End, Filter, Rule};

/// A profile, ready for `sandbox-exec`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Profile {
    /// The SBPL, which holds nothing that a user wrote but port numbers.
    pub(crate) text: String,
    /// The names and values of its parameters.
    pub(crate) parameters: Vec<(String, OsString)>,
    /// The directories that were granted in the place of their entries.
    pub(crate) folded: Vec<PathBuf>,
}

impl Profile {
    pub(super) fn new(rules: &[Rule], folded: Vec<PathBuf>) -> Self {
        let mut text = "(version 1)\n".to_owned();
        let mut parameters = Parameters::default();
        for Rule { action, operations, filters } in rules {
            text += if *action == Action::Allow { "(allow " } else { "(deny " };
            text += &operations.join(" ");
            for filter in filters {
                text += if filters.len() > 1 { "\n  " } else { " " };
                text += &parameters.write(filter);
            }
            text += ")\n";
        }
        Profile { text, parameters: parameters.list, folded }
    }

    /// The options that make `sandbox-exec` apply it.
    pub(crate) fn options(&self) -> Vec<OsString> {
        let mut options = vec!["-p".into(), self.text.clone().into()];
        for (name, value) in &self.parameters {
            let definition = OsString::from_iter([OsStr::new(name), OsStr::new("="), value]);
            options.extend(["-D".into(), definition]);
        }
        options
    }
}

/// The text, with the value of each parameter in a comment where it is used.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: HashMap<_, _> =
            self.parameters.iter().map(|(name, value)| (name.as_str(), value)).collect();
        for dir in &self.folded {
            writeln!(f, "; folded: an entry that the host adds to {} can be read", word(dir))?;
        }
        for line in self.text.lines() {
            let name = line.split("(param \"").nth(1).and_then(|rest| rest.split('"').next());
            match name.and_then(|name| values.get(name)) {
                Some(value) => writeln!(f, "{line} ; {}", word(value))?,
                None => writeln!(f, "{line}")?,
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Parameters<'a> {
    list: Vec<(String, OsString)>,
    known: HashMap<&'a OsStr, usize>,
}

impl<'a> Parameters<'a> {
    fn write(&mut self, filter: &'a Filter) -> String {
        match filter {
            Filter::Literal(path) => format!("(literal {})", self.refer(path.as_ref())),
            Filter::Subpath(path) => format!("(subpath {})", self.refer(path.as_ref())),
            Filter::Socket(end, path) => format!("({end} unix-socket {})", self.write(path)),
            Filter::LoopbackPort(end, port) => format!("({end} tcp \"localhost:{port}\")"),
            Filter::Service(name) => format!("(global-name {})", self.refer(name.as_ref())),
            Filter::Named(kind, name) => format!("({kind} \"{name}\")"),
            Filter::Fixed(text) => (*text).to_owned(),
        }
    }

    fn refer(&mut self, value: &'a OsStr) -> String {
        let index = *self.known.entry(value).or_insert_with(|| {
            self.list.push((format!("P{}", self.list.len()), value.to_owned()));
            self.list.len() - 1
        });
        format!("(param \"P{index}\")")
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            End::Local => "local",
            End::Remote => "remote",
        })
    }
}
