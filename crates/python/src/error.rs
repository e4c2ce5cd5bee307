//! From Rust's errors to Python's.

use std::io;
use std::path::Path;

use provebox::ErrorKind;
use pyo3::exceptions::{PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(provebox._errors, Error);
pyo3::import_exception!(provebox._errors, PolicyError);
pyo3::import_exception!(provebox._errors, RefusedError);

pub(crate) fn raise(error: provebox::Error) -> PyErr {
    match error.kind() {
        ErrorKind::Invalid => PolicyError::new_err(error.to_string()),
        ErrorKind::Refused => RefusedError::new_err(error.to_string()),
        _ => Error::new_err(error.to_string()),
    }
}

/// The `OSError` that `open` would raise for `path`. Python picks its subclass by the number.
pub(crate) fn raise_for(path: &Path, error: &io::Error) -> PyErr {
    let number = error.raw_os_error().unwrap_or(match error.kind() {
        io::ErrorKind::DirectoryNotEmpty => libc::ENOTEMPTY,
        io::ErrorKind::FileTooLarge => libc::EFBIG,
        io::ErrorKind::InvalidInput => libc::EINVAL,
        io::ErrorKind::PermissionDenied => libc::EACCES,
        io::ErrorKind::TimedOut => libc::ETIMEDOUT,
        _ => libc::EIO,
    });
    let text = error.to_string().replace(&format!(" (os error {number})"), "");
    PyOSError::new_err((number, text, path.as_os_str().to_owned()))
}

/// A `ValueError` with the library's words.
pub(crate) fn bad(problem: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(problem.to_string())
}

/// Has `error`, which came of the argument `name`, begin with that name.
pub(crate) fn blame(py: Python<'_>, name: &str, error: PyErr) -> PyErr {
    let message = format!("{name}: {}", error.value(py));
    match error.is_instance_of::<PyTypeError>(py) {
        true => PyTypeError::new_err(message),
        false => PolicyError::new_err(message),
    }
}
