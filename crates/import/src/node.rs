//! Walking another tool's settings, with errors that name the key.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use provebox_core::Error;
use provebox_core::Source;
use provebox_core::text::{self, show};

/// A value, which is null if it is absent, and the way to it.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    file: &'a Path,
    pub(crate) key: String,
    pub(crate) value: &'a Value,
}

pub(crate) fn json(source: &Source) -> Result<Value, Error> {
    serde_json::from_str(&source.text).map_err(|error| {
        let lines = source.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        source.blame(at..at, format_args!("this is not JSON: {error}"))
    })
}

pub(crate) fn toml(source: &Source) -> Result<Value, Error> {
    fn table(table: &DeTable<'_>) -> Value {
        table.iter().map(|(key, item)| (key.get_ref().to_string(), value(item.get_ref()))).collect()
    }
    fn value(item: &DeValue<'_>) -> Value {
        match item {
            DeValue::String(text) => (**text).into(),
            DeValue::Boolean(truth) => (*truth).into(),
            DeValue::Array(items) => items.iter().map(|item| value(item.get_ref())).collect(),
            DeValue::Table(inner) => table(inner),
            // No setting that matters here is a number or a date.
            _ => 0.into(),
        }
    }
    Ok(table(&source.toml()?))
}

impl<'a> Node<'a> {
    pub(crate) fn top(source: &'a Source, value: &'a Value) -> Self {
        Node { file: &source.name, key: String::new(), value }
    }

    pub(crate) fn get(&self, name: &str) -> Node<'a> {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let step = if is_bare { name.to_owned() } else { format!("\"{}\"", show(name)) };
        let key = if self.key.is_empty() { step } else { format!("{}.{step}", self.key) };
        Node { file: self.file, key, value: &self.value[name] }
    }

    /// Whether it says something: it is not absent, false or an empty list.
    pub(crate) fn is_set(&self) -> bool {
        match self.value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            _ => true,
        }
    }

    pub(crate) fn entries(&self) -> Result<Vec<(&'a str, Node<'a>)>, Error> {
        match self.value {
            Value::Null if !self.key.is_empty() => Ok(Vec::new()),
            Value::Object(map) => Ok(map.keys().map(|name| (&**name, self.get(name))).collect()),
            _ => Err(self.error("this must be a table of keys")),
        }
    }

    /// Refuses any other key: it might be a restriction.
    pub(crate) fn only(&self, known: &[&[&str]]) -> Result<(), Error> {
        self.only_among(|_| true, known)
    }

    /// The same, for the keys whose value `matters`.
    pub(crate) fn only_among(
        &self,
        matters: fn(&Value) -> bool,
        known: &[&[&str]],
    ) -> Result<(), Error> {
        let known = known.concat();
        match self
            .entries()?
            .into_iter()
            .find(|(name, it)| matters(it.value) && !known.contains(name))
        {
            None => Ok(()),
            Some((name, node)) => Err(node.error(format_args!(
                "{} (it might restrict something, so it is not skipped)",
                text::unknown("key", name, known)
            ))),
        }
    }

    pub(crate) fn items(&self) -> Result<Vec<Node<'a>>, Error> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                Ok(items.iter().map(|value| Node { value, ..self.clone() }).collect())
            }
            _ => Err(self.error("this must be a list")),
        }
    }

    pub(crate) fn text(&self) -> Result<&'a str, Error> {
        self.value.as_str().ok_or_else(|| self.error("this must be a text"))
    }

    /// Its text, which must be one of `known`.
    pub(crate) fn word(&self, known: &[&str]) -> Result<&'a str, Error> {
        match self.text()? {
            word if known.contains(&word) => Ok(word),
            word => Err(self.error(text::unknown("value", word, known.iter().copied()))),
        }
    }

    pub(crate) fn flag(&self) -> Result<bool, Error> {
        let truth = if self.value.is_null() { Some(false) } else { self.value.as_bool() };
        truth.ok_or_else(|| self.error("this must be true or false"))
    }

    pub(crate) fn inexpressible(&self, why: &str) -> Error {
        self.error(format_args!(
            "provebox cannot express this restriction: {why}; remove it if you can do without it"
        ))
    }

    pub(crate) fn error(&self, problem: impl Display) -> Error {
        let key = if self.key.is_empty() { String::new() } else { format!("{}: ", self.key) };
        Error::invalid(format!("{}: {key}{problem}", show(self.file)))
    }
}
