//! Other tools' policies, as ours.
//!
//! The result never allows more than the original. A permission that provebox cannot express is
//! left out, and listed in the comment at the top; such a restriction is an error that names its
//! key. Where relative and absolute paths must be compared, the current directory stands for the
//! workspace.
#![forbid(unsafe_code)]

mod claude;
mod codex;
mod files;
mod hosts;
mod node;
mod srt;
#[cfg(all(test, unix))]
mod tests;

use std::path::Path;

use self::node::Node;
use provebox_core::Source;
use provebox_core::text::show;
use provebox_core::{Error, Host, PolicyText};

/// Reads the JSON settings of sandbox-runtime (`srt`).
pub fn srt(file: impl AsRef<Path>) -> Result<PolicyText, Error> {
    srt::import(&Source::read(file.as_ref())?, &Host::without_state())
}

/// Reads the sandbox settings in Codex's `config.toml`.
pub fn codex(file: impl AsRef<Path>) -> Result<PolicyText, Error> {
    codex::import(&Source::read(file.as_ref())?, &Host::without_state())
}

/// Reads the sandbox, and the rules on files and hosts, in Claude Code's `settings.json`.
pub fn claude_code(file: impl AsRef<Path>) -> Result<PolicyText, Error> {
    claude::import(&Source::read(file.as_ref())?, &Host::without_state())
}

/// The policy so far.
struct Output(PolicyText);

impl Output {
    fn new(tool: &str, source: &Source) -> Self {
        let mut text = PolicyText::empty();
        text.comment(&format!("Imported from {tool}'s {}.", show(&*source.name)));
        text.comment("Unlike there, the usual credentials are hidden, temp space is private, and");
        text.comment("variables pass only by name.");
        Output(text)
    }

    /// Adds `value` because of `from`, which an error then names.
    fn add(&mut self, key: &str, value: &str, from: &Node<'_>) -> Result<(), Error> {
        self.add_because(key, value, from, &from.key)
    }

    fn add_because(
        &mut self,
        key: &str,
        value: &str,
        from: &Node<'_>,
        why: &str,
    ) -> Result<(), Error> {
        self.0.add(key, value, why).map_err(|error| from.error(error))
    }

    /// Says that the permission `what` is not carried over.
    fn leave_out(&mut self, what: &Node<'_>, why: &str) {
        let value = what.value.as_str().map(|text| format!(" {}", show(text))).unwrap_or_default();
        // What no key asks for is the tool's own grant on the project.
        let key = if what.key.is_empty() { "the project" } else { &what.key };
        self.0.comment(&format!("Left out: {key}{value}: {why}."));
    }
}
