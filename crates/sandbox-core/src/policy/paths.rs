//! A policy's rules for files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Policy;
use crate::Flag;

/// A path as it was written.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(from = "super::packed::PackedPlace", into = "super::packed::PackedPlace")]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    /// The policy file that names it. A relative path then starts at the workspace, and a grant
    /// that does not exist is skipped.
    pub(crate) file: Option<Arc<Path>>,
}

impl Place {
    /// One from a flag or the builder.
    pub(crate) fn given(path: impl Into<PathBuf>) -> Self {
        Place { path: path.into(), file: None }
    }

    /// One from a policy file.
    pub(crate) fn written(path: impl Into<PathBuf>, file: &Arc<Path>) -> Self {
        Place { path: path.into(), file: Some(file.clone()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) struct PathRule {
    pub(crate) verb: Verb,
    pub(crate) form: Form,
    pub(crate) place: Place,
    /// How many steps of `extends` lie between the user and this rule. At one path, a nearer rule
    /// replaces a farther one.
    pub(crate) distance: u8,
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) enum Verb {
    /// Changes no access, but asks a backend that may show less than the default to show this.
    Show,
    Read,
    Write,
    Protect,
    Hide,
}

/// How a rule's path is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) enum Form {
    Literal,
    /// A directory that is made if it is missing.
    Made,
    Glob,
}

impl Verb {
    pub(crate) fn flag(self, form: Form) -> Flag {
        match (self, form) {
            (Verb::Show | Verb::Read, _) => Flag::Read,
            (Verb::Write, Form::Made) => Flag::Create,
            (Verb::Write, _) => Flag::Write,
            (Verb::Protect, Form::Glob) => Flag::ProtectGlob,
            (Verb::Protect, _) => Flag::Protect,
            (Verb::Hide, Form::Glob) => Flag::HideGlob,
            (Verb::Hide, _) => Flag::Hide,
        }
    }

    pub(crate) fn is_grant(self) -> bool {
        matches!(self, Verb::Show | Verb::Read | Verb::Write)
    }
}

impl Policy {
    /// Makes `path` readable. It neither gives write access nor takes it away.
    pub fn read(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Read, Form::Literal, path)
    }

    /// Makes a tree or one file readable and writable.
    pub fn write(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Write, Form::Literal, path)
    }

    /// Like [`write`](Policy::write), for a directory that is made before the run if it is missing.
    pub fn create(self, dir: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Write, Form::Made, dir)
    }

    /// Keeps `path` from being changed, moved or created, even inside a write grant. It never
    /// makes a hidden path readable.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Protect, Form::Literal, path)
    }

    /// Protects `path` and keeps its content from being read.
    pub fn hide(self, path: impl Into<PathBuf>) -> Self {
        self.rule(Verb::Hide, Form::Literal, path)
    }

    /// Protects what matches `pattern`, such as `**/*.lock`, when the run starts.
    pub fn protect_glob(self, pattern: impl Into<String>) -> Self {
        self.rule(Verb::Protect, Form::Glob, pattern.into())
    }

    /// Hides what matches `pattern`, such as `**/.env`, when the run starts.
    pub fn hide_glob(self, pattern: impl Into<String>) -> Self {
        self.rule(Verb::Hide, Form::Glob, pattern.into())
    }

    fn rule(mut self, verb: Verb, form: Form, path: impl Into<PathBuf>) -> Self {
        self.paths.push(PathRule { verb, form, place: Place::given(path), distance: 0 });
        self
    }
}
