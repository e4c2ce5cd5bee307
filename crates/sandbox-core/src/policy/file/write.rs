//! Writing a policy file, with comments.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt::{self, Write};

use toml_writer::{ToTomlKey, ToTomlValue, TomlStringBuilder};

use super::keys::{self, KEYS, Kind, split};
use super::read;
use crate::text::show;
use crate::{Error, Policy, Secret};

/// The text of a policy file that was imported or learned, with comments for a person to review.
/// `Display` prints it.
#[derive(Clone, Debug)]
pub struct PolicyText {
    header: Vec<String>,
    /// By the key's place in the table of keys: each value as TOML, and its comment.
    values: BTreeMap<usize, BTreeMap<String, String>>,
}

impl PolicyText {
    #[doc(hidden)]
    pub fn empty() -> Self {
        PolicyText { header: Vec::new(), values: BTreeMap::new() }
    }

    /// Adds lines to the comment at the top.
    #[doc(hidden)]
    pub fn comment(&mut self, text: &str) {
        self.header.extend(text.split('\n').map(show));
    }

    /// Adds `value` to the list `key`, such as `files.read`, or makes it the value of another key.
    /// For `env.set` it is `NAME=VALUE`. Unless `why` is empty, it is printed beside the value.
    ///
    /// It fails, and adds nothing, if a policy file could not hold that value.
    #[doc(hidden)]
    pub fn add(&mut self, key: &str, value: impl AsRef<OsStr>, why: &str) -> Result<(), Error> {
        let index = KEYS.iter().position(|known| known.name == key && key != "version");
        let index =
            index.ok_or_else(|| Error::invalid(keys::unknown(split(key).0, split(key).1)))?;
        let value = value.as_ref();
        let value = value.to_str().ok_or_else(|| {
            Error::invalid(format!("{} is not UTF-8, as a policy file must be", show(value)))
        })?;
        let kind = KEYS[index].kind;
        let is_bare = value == "true"
            || value == "false"
            || value.parse::<u32>().is_ok_and(|n| n.to_string() == value);
        let (name, toml) = match (kind, value.split_once('=')) {
            (Kind::Set, Some((name, text))) => (format!("{} = ", name.to_toml_key()), quote(text)),
            (Kind::Ports(_) | Kind::Count(_) | Kind::Switch(_), _) if is_bare => {
                (String::new(), value.to_owned())
            }
            _ => (String::new(), quote(value)),
        };
        read::check(
            &KEYS[index],
            &if name.is_empty() { toml.clone() } else { format!("{{ {name}{toml} }}") },
        )?;
        let values = self.values.entry(index).or_default();
        match kind {
            Kind::Set => values.retain(|line, _| !line.starts_with(&name)),
            // The order of several would matter, and these are kept sorted.
            Kind::Extends => values.clear(),
            _ if kind.is_list() => {}
            _ => values.clear(),
        }
        values.entry(name + &toml).or_insert_with(|| show(why));
        Ok(())
    }

    /// Adds the name, the hosts and the headers of `secret`, in the place of one with that name.
    #[doc(hidden)]
    pub fn add_secret(&mut self, secret: &Secret, why: &str) -> Result<(), Error> {
        secret.check()?;
        let list = |(key, items): (&str, &BTreeSet<String>)| {
            let quoted = Vec::from_iter(items.iter().map(|item| quote(item)));
            (!items.is_empty()).then(|| format!("{key} = [{}]", quoted.join(", ")))
        };
        let lists = [("hosts", &secret.hosts), ("headers", &secret.headers)].map(list);
        let (name, lists) =
            (format!("{} = ", secret.name), Vec::from_iter(lists.into_iter().flatten()));
        let index = KEYS.iter().position(|key| matches!(key.kind, Kind::Secrets));
        let values = self.values.entry(index.expect("it is in the table")).or_default();
        values.retain(|line, _| !line.starts_with(&name));
        values.insert(format!("{name}{{ {} }}", lists.join(", ")), show(why));
        Ok(())
    }

    /// The policy that the text states.
    pub fn to_policy(&self) -> Result<Policy, Error> {
        Policy::from_toml(&self.to_string())
    }
}

/// A TOML string on one line, in which nothing can move the cursor or reorder the text.
fn quote(text: &str) -> String {
    let mut quoted = String::new();
    for character in TomlStringBuilder::new(text).as_basic().to_toml_value().chars() {
        match show(character.encode_utf8(&mut [0; 4])).len() == character.len_utf8() {
            true => quoted.push(character),
            false => drop(write!(quoted, "\\u{:04X}", u32::from(character))),
        }
    }
    quoted
}

impl fmt::Display for PolicyText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let beside = |why: &str| if why.is_empty() { String::new() } else { format!(" # {why}") };
        for line in &self.header {
            writeln!(f, "{}", format!("# {line}").trim_end())?;
        }
        writeln!(f, "version = 1")?;
        let mut current = "";
        for (&index, values) in &self.values {
            let key = &KEYS[index];
            let is_table = matches!(key.kind, Kind::Set | Kind::Secrets);
            let (table, name) = if is_table { (key.name, "") } else { split(key.name) };
            if std::mem::replace(&mut current, table) != table {
                writeln!(f, "\n[{table}]")?;
            }
            let is_list = key.kind.is_list() && !matches!(key.kind, Kind::Extends);
            if is_list {
                writeln!(f, "{name} = [")?;
            }
            for (value, why) in values {
                match (is_list, is_table) {
                    (true, _) => writeln!(f, "    {value},{}", beside(why))?,
                    (_, true) => writeln!(f, "{value}{}", beside(why))?,
                    _ => writeln!(f, "{} = {value}{}", name.to_toml_key(), beside(why))?,
                }
            }
            if is_list {
                writeln!(f, "]")?;
            }
        }
        Ok(())
    }
}
