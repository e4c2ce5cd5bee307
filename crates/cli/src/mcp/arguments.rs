//! A call's arguments, checked against the schema that the model was shown.

use std::path::Path;

use rmcp::model::{JsonObject, Tool};
use serde_json::Value;

use super::text;

/// Arguments that fit their tool: all are known and of the right type, and none is missing.
pub(super) struct Arguments(JsonObject);

impl Arguments {
    pub(super) fn check(mut given: JsonObject, tool: &Tool) -> Result<Self, String> {
        let schema = &tool.input_schema;
        let known = schema["properties"].as_object().expect("every tool has arguments");
        for (name, value) in &given {
            let Some(property) = known.get(name) else {
                return Err(text::unknown("argument", name, known.keys().map(String::as_str)));
            };
            let (fits, wanted) = match property["type"].as_str() {
                Some("integer") => (value.is_u64(), "a whole number, 0 or more"),
                Some("number") => (value.as_f64().is_some_and(|it| it > 0.), "a number above 0"),
                _ => (value.is_string(), "a string"),
            };
            if !fits && !value.is_null() {
                return Err(format!("`{name}` must be {wanted}"));
            }
        }
        // Some models send null for an argument that they mean to leave out.
        given.retain(|_, value| !value.is_null());
        let required = schema["required"].as_array().into_iter().flatten();
        match required.filter_map(Value::as_str).find(|name| !given.contains_key(*name)) {
            Some(name) => Err(format!("`{name}` is missing; {} needs it", tool.name)),
            None => Ok(Arguments(given)),
        }
    }

    /// The string `name`, which is empty if it was left out.
    pub(super) fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// The path `name`, which is `.` if it was left out.
    pub(super) fn path(&self, name: &str) -> Result<&Path, String> {
        let path = self.text(name);
        let first = path.split('/').next().unwrap_or_default();
        let is_variable = first.strip_prefix('$').is_some_and(|rest| {
            !rest.is_empty() && rest.chars().all(|it| matches!(it, 'A'..='Z' | '_' | '{' | '}'))
        });
        // Writing there would make a directory called `~` or `$HOME`, which is dangerous to remove.
        if first == "~" || is_variable {
            return Err(format!(
                "`{0}` is not expanded in `{name}`; give the path that `run` prints for `echo {0}`, or for a file of that name start with `./`",
                text::shown(first)
            ));
        }
        Ok(Path::new(if path.is_empty() { "." } else { path }))
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        self.0.get(name).and_then(Value::as_f64)
    }

    /// Where a reply that comes in parts is to begin.
    pub(super) fn offset(&self) -> usize {
        let offset = self.0.get("offset").and_then(Value::as_u64).unwrap_or(0);
        offset.try_into().unwrap_or(usize::MAX)
    }
}
