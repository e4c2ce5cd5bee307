//! Policies, from keywords and files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use provebox::{Policy as Inner, PolicyText, import, parse_duration, parse_size};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyInt, PyString};

use crate::error::{bad, blame, raise};
use crate::secret;

type Value<'py> = Bound<'py, PyAny>;
type Setter = fn(Inner, &Value<'_>) -> PyResult<Inner>;

/// Each keyword, and what it does with its value.
const KEYS: &[(&str, Setter)] = &[
    ("extends", extend),
    ("profile", extend),
    ("backend", |it, value| Ok(it.backend(backend(value)?))),
    ("image", |it, value| Ok(it.image(checked("image", value)?))),
    ("workspace", |it, value| Ok(it.with_workspace(path(value)?))),
    ("cwd", |it, value| Ok(it.cwd(path(value)?))),
    ("scratch", |it, value| Ok(it.scratch(path(value)?))),
    ("waive", |it, all| {
        each(it, all, |it| checked("waive", it)?.parse().map_err(bad), Inner::waive)
    }),
    ("require", |it, all| each(it, all, |it| text(it)?.parse().map_err(bad), Inner::require)),
    ("trace", |it, value| Ok(it.with_trace(value.extract()?))),
    ("checkpoint", |it, value| Ok(it.with_checkpoint(value.extract()?))),
    ("read", |it, all| each(it, all, path, Inner::read)),
    ("write", |it, all| each(it, all, path, Inner::write)),
    ("create", |it, all| each(it, all, path, Inner::create)),
    ("protect", |it, all| each(it, all, path, Inner::protect)),
    ("hide", |it, all| each(it, all, path, Inner::hide)),
    ("protect_globs", |it, all| each(it, all, glob, Inner::protect_glob)),
    ("hide_globs", |it, all| each(it, all, glob, Inner::hide_glob)),
    ("network", |it, value| Ok(it.network(text(value)?.parse().map_err(bad)?))),
    ("allow_hosts", |it, all| each(it, all, host, Inner::allow_host)),
    ("deny_hosts", |it, all| each(it, all, host, Inner::deny_host)),
    ("allow_http", |it, all| {
        each(it, all, |it| checked("network.allow_http", it), Inner::allow_http)
    }),
    ("secrets", |it, value| Ok(secret::all(value)?.into_iter().fold(it, Inner::secret))),
    ("allow_ports", |it, all| each(it, all, port, Inner::allow_port)),
    ("publish", |it, all| each(it, all, port, Inner::publish)),
    ("allow_sockets", |it, all| each(it, all, path, Inner::allow_socket)),
    ("pass_env", |it, all| each(it, all, name, Inner::pass_env)),
    ("unset_env", |it, all| each(it, all, name, Inner::unset_env)),
    ("env", |it, value| Ok(variables(value)?.into_iter().fold(it, set_variable))),
    ("timeout", |it, value| Ok(it.timeout(time(value)?))),
    ("cpu_time", |it, value| Ok(it.cpu_time(time(value)?))),
    ("total_cpu_time", |it, value| Ok(it.total_cpu_time(time(value)?))),
    ("memory", |it, value| Ok(it.memory(size(value)?))),
    ("address_space", |it, value| Ok(it.address_space(size(value)?))),
    ("file_size", |it, value| Ok(it.file_size(size(value)?))),
    ("max_output", |it, value| Ok(it.max_output(size(value)?))),
    ("keep_output", |it, value| Ok(it.keep_output(size(value)?))),
    ("processes", |it, value| Ok(it.processes(number(value, u32::MAX.into())?))),
];

/// What a command may do. It takes the keywords of `Sandbox`, never changes, and pickles whole,
/// but for a secret's `value`.
///
/// >>> base = Policy(profile="hermetic", timeout=60)
/// >>> base.add(read=["src"]) == base
/// False
#[pyclass(frozen, eq, module = "provebox")]
#[derive(PartialEq)]
pub(crate) struct Policy(pub(crate) Inner);

#[pymethods]
impl Policy {
    #[new]
    #[pyo3(signature = (**keys))]
    fn new(keys: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        Policy(Inner::default()).add(keys)
    }

    /// Reads a policy file, and those that it extends.
    #[staticmethod]
    fn from_file(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Inner::from_file(path)).map(Policy).map_err(raise)
    }

    /// Reads the text of a policy file.
    #[staticmethod]
    fn from_toml(text: &str) -> PyResult<Self> {
        Inner::from_toml(text).map(Policy).map_err(raise)
    }

    /// Imports the settings of sandbox-runtime, as `provebox import srt` does.
    #[staticmethod]
    fn from_srt(path: PathBuf) -> PyResult<Self> {
        import::srt(path).and_then(|text| text.to_policy()).map(Policy).map_err(raise)
    }

    /// Imports the settings of Codex, as `provebox import codex` does.
    #[staticmethod]
    fn from_codex(path: PathBuf) -> PyResult<Self> {
        import::codex(path).and_then(|text| text.to_policy()).map(Policy).map_err(raise)
    }

    /// Imports the settings of Claude Code, as `provebox import claude-code` does.
    #[staticmethod]
    fn from_claude_code(path: PathBuf) -> PyResult<Self> {
        import::claude_code(path).and_then(|text| text.to_policy()).map(Policy).map_err(raise)
    }

    /// This policy with more keywords. Lists are added to, and other values replaced.
    #[pyo3(signature = (**keys))]
    fn add(&self, keys: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut policy = self.0.clone();
        for (key, value) in keys.into_iter().flatten() {
            let key = key.to_string();
            let Some((_, set)) = KEYS.iter().find(|(known, _)| *known == key) else {
                let known = KEYS.iter().map(|(known, _)| *known);
                return Err(PyTypeError::new_err(provebox::unknown("keyword", &key, known)));
            };
            if !value.is_none() {
                policy = set(policy, &value).map_err(|error| blame(value.py(), &key, error))?;
            }
        }
        Ok(Policy(policy))
    }

    #[staticmethod]
    fn _unpack(packed: &[u8]) -> PyResult<Self> {
        Inner::unpack(packed).map(Policy).map_err(raise)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Value<'py>, (Vec<u8>,))> {
        Ok((py.get_type::<Self>().getattr("_unpack")?, (self.0.pack(),)))
    }
}

fn extend(policy: Inner, profiles: &Value<'_>) -> PyResult<Inner> {
    items(profiles)?.iter().try_fold(policy, |policy, profile| {
        policy.extends(path(profile)?.to_str().ok_or_else(|| bad("it is not UTF-8"))?).map_err(bad)
    })
}

fn set_variable(policy: Inner, (name, value): (OsString, Option<OsString>)) -> Inner {
    match value {
        Some(value) => policy.env(name, value),
        None => policy.unset_env(name),
    }
}

fn each<T>(
    policy: Inner,
    all: &Value<'_>,
    read: fn(&Value<'_>) -> PyResult<T>,
    add: fn(Inner, T) -> Inner,
) -> PyResult<Inner> {
    items(all)?.iter().try_fold(policy, |policy, item| Ok(add(policy, read(item)?)))
}

/// One value stands for a list of one, as in a policy file.
pub(crate) fn items<'py>(value: &Value<'py>) -> PyResult<Vec<Value<'py>>> {
    let is_one = value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>();
    match value.try_iter() {
        Ok(items) if !is_one => items.collect(),
        _ => Ok(vec![value.clone()]),
    }
}

pub(crate) fn wrong_type(wanted: &str, value: &Value<'_>) -> PyErr {
    let kind = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    PyTypeError::new_err(format!("expected {wanted}, not {kind}"))
}

pub(crate) fn text(value: &Value<'_>) -> PyResult<String> {
    value.extract().map_err(|_| wrong_type("str", value))
}

/// A text that a policy file could hold under `key`.
fn checked(key: &str, value: &Value<'_>) -> PyResult<String> {
    let text = text(value)?;
    PolicyText::empty().add(key, &text, "").map(|()| text).map_err(bad)
}

fn glob(value: &Value<'_>) -> PyResult<String> {
    checked("files.hide_globs", value)
}

fn host(value: &Value<'_>) -> PyResult<String> {
    checked("network.allow_hosts", value)
}

fn backend(value: &Value<'_>) -> PyResult<String> {
    let (name, known) =
        (text(value)?, ["auto", "seatbelt", "unshare", "bwrap", "landlock", "docker"]);
    if known.contains(&&*name) {
        Ok(name)
    } else {
        Err(bad(provebox::unknown("backend", &name, known)))
    }
}

/// From `str`, `bytes` or a path, as `os.fsencode` has it.
pub(crate) fn word(value: &Value<'_>) -> PyResult<OsString> {
    use std::os::unix::ffi::OsStringExt;
    let word = match value.cast::<PyBytes>() {
        Ok(bytes) => OsString::from_vec(bytes.as_bytes().into()),
        Err(_) => value
            .extract::<PathBuf>()
            .map_err(|_| wrong_type("str, bytes or a path", value))?
            .into(),
    };
    if word.as_encoded_bytes().contains(&0) { Err(bad("it holds a NUL byte")) } else { Ok(word) }
}

pub(crate) fn path(value: &Value<'_>) -> PyResult<PathBuf> {
    let word = word(value)?;
    if word.is_empty() { Err(bad("a path cannot be empty")) } else { Ok(word.into()) }
}

fn name(value: &Value<'_>) -> PyResult<OsString> {
    let name = word(value)?;
    if name.is_empty() || name.as_encoded_bytes().contains(&b'=') {
        return Err(bad(format_args!("{name:?} is not a variable's name")));
    }
    Ok(name)
}

/// `None` withholds a variable.
pub(crate) fn variables(mapping: &Value<'_>) -> PyResult<BTreeMap<OsString, Option<OsString>>> {
    let pairs = mapping.call_method0("items").map_err(|_| wrong_type("a mapping", mapping))?;
    let variable = |pair: PyResult<Value<'_>>| {
        let (key, value): (Value<'_>, Value<'_>) = pair?.extract()?;
        Ok((name(&key)?, (!value.is_none()).then(|| word(&value)).transpose()?))
    };
    pairs.try_iter()?.map(variable).collect()
}

pub(crate) fn number(value: &Value<'_>, most: u64) -> PyResult<u64> {
    if !value.is_instance_of::<PyInt>() || value.is_instance_of::<PyBool>() {
        return Err(wrong_type("int", value));
    }
    let number = value.extract().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| bad(format_args!("{value} is not a number from 1 to {most}")))
}

fn port(value: &Value<'_>) -> PyResult<u16> {
    Ok(number(value, u16::MAX.into())? as u16)
}

/// Bytes, or a text such as `"64M"`.
pub(crate) fn size(value: &Value<'_>) -> PyResult<u64> {
    match value.extract::<String>() {
        Ok(text) => parse_size(&text).map_err(bad),
        Err(_) => number(value, i64::MAX as u64),
    }
}

/// Seconds, a `timedelta`, or a text such as `"500ms"`.
pub(crate) fn time(value: &Value<'_>) -> PyResult<Duration> {
    if let Ok(text) = value.extract::<String>() {
        return parse_duration(&text).map_err(bad);
    }
    let seconds = value.extract().or_else(|_| value.call_method0("total_seconds")?.extract());
    let seconds = seconds.ok().filter(|_| !value.is_instance_of::<PyBool>());
    let time = Duration::try_from_secs_f64(seconds.ok_or_else(|| wrong_type("seconds", value))?);
    time.ok()
        .filter(|time| !time.is_zero())
        .ok_or_else(|| bad(format_args!("{value} is not a time above zero")))
}
