//! The keyword `secrets`.

use std::io;

use provebox::Secret;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::callback::call;
use crate::error::bad;
use crate::policy::{items, path, text, wrong_type};

const KEYS: [&str; 5] = ["hosts", "headers", "env", "file", "value"];

/// From texts like those of `--secret`, or from a mapping like a policy file's table.
pub(crate) fn all(given: &Bound<'_, PyAny>) -> PyResult<Vec<Secret>> {
    match pairs(given) {
        Ok(named) => named.iter().map(|(name, keys)| one(name, keys)).collect(),
        Err(_) => items(given)?.iter().map(|it| text(it)?.parse().map_err(bad)).collect(),
    }
}

fn one(name: &str, keys: &Bound<'_, PyAny>) -> PyResult<Secret> {
    let (mut secret, keys) = (Secret::new(name), pairs(keys)?);
    if keys.iter().filter(|(key, _)| KEYS[2..].contains(&&**key)).count() > 1 {
        return Err(bad("a secret has only one of env, file and value"));
    }
    for (key, value) in keys {
        let texts = || items(&value)?.iter().map(text).collect::<PyResult<Vec<_>>>();
        secret = match &*key {
            "hosts" => texts()?.into_iter().fold(secret, Secret::host),
            "headers" => texts()?.into_iter().fold(secret, Secret::header),
            "env" => secret.env(text(&value)?),
            "file" => secret.file(path(&value)?),
            "value" if value.is_callable() => {
                let function = value.unbind();
                secret.callback(move || call(&function, (), text).map_err(io::Error::other))
            }
            "value" => secret.value(text(&value)?),
            _ => return Err(PyTypeError::new_err(provebox::unknown("key", &key, KEYS))),
        };
    }
    secret.check().map(|()| secret).map_err(bad)
}

fn pairs<'py>(mapping: &Bound<'py, PyAny>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    let all = mapping.call_method0("items").map_err(|_| wrong_type("a mapping", mapping))?;
    all.try_iter()?.map(|pair| pair?.extract()).collect()
}
