//! The checkpoints of a workspace. Each method blocks, without the GIL.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::{bad, blame, raise};
use crate::policy::{items, path};
use crate::sandbox::json;

#[pyclass(frozen, module = "provebox._native")]
pub(crate) struct Checkpoints(pub(crate) provebox::checkpoint::Checkpoints);

/// The library takes no paths for all, which a list that has come out empty must not mean.
fn each(paths: &Bound<'_, PyAny>) -> PyResult<Vec<PathBuf>> {
    let each = match items(paths)? {
        _ if paths.is_none() => Ok(Vec::new()),
        items if items.is_empty() => Err(bad("it is empty; to take every path, leave it out")),
        items => items.iter().map(path).collect(),
    };
    each.map_err(|error| blame(paths.py(), "paths", error))
}

#[pymethods]
impl Checkpoints {
    fn list(&self, py: Python<'_>) -> PyResult<String> {
        Ok(json(&py.detach(|| self.0.list()).map_err(raise)?))
    }

    fn diff(&self, checkpoint: Option<String>, paths: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        let (py, paths, mut patch) = (paths.py(), each(paths)?, Vec::new());
        py.detach(|| self.0.diff(checkpoint.as_deref(), &paths, &mut patch)).map_err(raise)?;
        Ok(patch)
    }

    fn undo(
        &self,
        checkpoint: Option<String>,
        paths: &Bound<'_, PyAny>,
        force: bool,
    ) -> PyResult<String> {
        let (py, paths) = (paths.py(), each(paths)?);
        Ok(json(&py.detach(|| self.0.undo(checkpoint.as_deref(), &paths, force)).map_err(raise)?))
    }
}
